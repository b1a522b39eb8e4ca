"""A run's summary and a model's card, as Markdown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.core.columns import column_suffix

HEADLINE = ("accuracy", "macro_f1", "macro_f1_paper", "loss", "overfitting", "epochs", "seconds")


def summary_page(results: Table, summary: Table, baseline: str, classes: Sequence[str]) -> str:
    compared = "macro_f1_paper" if classes else "epochs"
    by_network: dict[str, list[str]] = {}
    for network, status in results.iterrows("network", "status"):
        by_network.setdefault(network, []).append(status)
    cells = {(row["network"], row["measure"]): row for row in summary}

    def means(measures: Sequence[str]) -> str:
        shown = [name for name in measures if name in summary["measure"]]
        rows = []
        for network, statuses in by_network.items():
            failed = statuses.count("failed")
            seeds = f"{len(statuses) - failed}" + f" ({failed} FAILED)" * bool(failed)
            own = (cells.get((network, name)) for name in shown)
            rows.append(
                [
                    network,
                    seeds,
                    *(_with_interval(r["mean"], r["interval"]) if r else "" for r in own),
                ]
            )
        return _table(["network", "seeds", *shown], rows)

    sections = ["# Results", "Means over seeds, with 95% intervals.", means(HEADLINE)]
    gains = [row for (_, name), row in cells.items() if name == compared and np.isfinite(row["p"])]
    if gains:
        rows = [
            [
                row["network"],
                _with_interval(row["gain"], row["gain_interval"], "+"),
                f"{row['p_holm']:.2g}",
            ]
            for row in gains
        ]
        sections += [
            f"## {compared} against {_escaped(baseline)}",
            "A t test paired by seed, with Holm's correction. It measures seed noise on one split.",
            _table(["network", "difference", "p"], rows),
        ]
    if classes and "accuracy" in summary["measure"]:
        for score in ("precision", "recall", "f1"):
            sections += [
                f"## {score}",
                means([f"{score}_{column_suffix(name)}" for name in classes]),
            ]
    return "\n\n".join(sections) + "\n"


def model_card(
    classes: Sequence[str],
    recipe: Mapping[str, Any],
    seed: int,
    counts: Mapping[str, int],
    scores: Mapping[str, Any],
    about: str,
) -> str:
    galaxies = ", ".join(f"{count} {split}" for split, count in counts.items() if count)
    kept = ("accuracy", "macro_f1", "recall", "validation_")
    scored = [[name, f"{value:.4f}"] for name, value in scores.items() if name.startswith(kept)]
    settings = [
        [name, str(value)] for name, value in {**recipe, "seed": seed}.items() if value is not None
    ]
    sections = [
        "# Model card",
        about.strip()
        or "The terms of its training images apply to it. FIRST's allow only scholarly, "
        "educational and private non-commercial use.",
        f"Classes: {_escaped(', '.join(classes))}. Galaxies: {galaxies}. Its probabilities are not "
        "calibrated.",
        "## Scores",
        "Of the full-precision network, on the test galaxies unless named otherwise.",
        _table(["score", "value"], scored),
        "## Training",
        _table(["setting", "value"], settings),
    ]
    return "\n\n".join(sections) + "\n"


def _with_interval(mean: float, half: float, sign: str = "") -> str:
    digits = 0 if abs(mean) >= 100 else 1 if abs(mean) >= 3 else 3
    return f"{mean:{sign}.{digits}f}" + f" ± {half:.{digits}f}" * bool(np.isfinite(half))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_escaped, line)) + " |" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))
