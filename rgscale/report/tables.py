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
        return _table(["network", "trials", *shown], rows)

    sections = ["# Results", "Means over trials, with 95% intervals.", means(HEADLINE)]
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
    about: str,
    classes: Sequence[str],
    counts: Mapping[str, int],
    confidence: Mapping[str, Any],
    curve: Sequence[tuple[str, float, float]],
    scores: Mapping[str, float],
    recipe: Mapping[str, Any],
) -> str:
    prior = ", ".join(
        f"{name} {share:.0%}" for name, share in zip(classes, confidence["prior"], strict=True)
    )
    covered = "beams of {:.3g} to {:.3g} arcsec".format(*confidence["beams"])
    if confidence["frequencies"]:
        covered += " at {:.0f} to {:.0f} MHz".format(*np.divide(confidence["frequencies"], 1e6))
    sections = [
        "# Model card",
        about.strip()
        or "The terms of its training images apply to it. FIRST's allow only scholarly, "
        "educational and private non-commercial use.",
        "## Confidence",
        f"Its probabilities assume this class prior: {_escaped(prior)}. They are calibrated by a "
        f"temperature of {confidence['temperature']:.2f}, fitted out of fold.",
        "Each network was scored on its validation galaxies, as they are, with noise added, and "
        "smoothed. The extended classes count equally. The error is over five equal-count bins.",
        _table(
            ["galaxies", "accuracy", "calibration error"],
            [[name, f"{accuracy:.1%}", f"{error:.3f}"] for name, accuracy, error in curve],
        ),
        f"In a field, a resolved source under {confidence['least_sigmas']:g} sigma or "
        f"{confidence['least_beams']:g} beams is `UNCLASSIFIABLE`: those are the lowest levels "
        "measured that keep half the skill over guessing. Images with other than "
        f"{covered} are `OUT_OF_DOMAIN`: that is the training range, widened by a fixed margin.",
        "## Test scores",
        "The mean over its networks, each alone and at full precision.",
        _table(["score", "value"], [[name, f"{value:.4f}"] for name, value in scores.items()]),
        "## Training",
        "Galaxies of the first network: "
        + ", ".join(f"{n} {split}" for split, n in counts.items())
        + ".",
        _table(["setting", "value"], [[k, str(v)] for k, v in recipe.items() if v is not None]),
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
