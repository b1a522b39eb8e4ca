"""A run's summary, as Markdown."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from astropy.table import Table

from rgscale.core.columns import column_suffix
from rgscale.metrics.objects import ALL, MEAN, OBJECTS
from rgscale.report.markdown import escaped, table

HEADLINE = (
    *("accuracy", "macro_f1", "macro_f1_paper", "loss", "overfitting", "epochs"),
    *("map50", "map50_apart", "pixel_f1", "object_f1", "tight_f1"),
    *("parameters", "operations_a_pixel", "pixels_a_second", "seconds"),
)
COMPARED = ("macro_f1_paper", "map50", "object_f1", "epochs")
MEASURES = ("f1", "reliability", "completeness")


def summary_page(
    results: Table, summary: Table, scores: Table, baseline: str, classes: Sequence[str]
) -> str:
    compared = next((name for name in COMPARED if name in results.colnames), "")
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
        return table(["network", "trials", *shown], rows)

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
            f"## {compared} against {escaped(baseline)}",
            "A t test paired by seed, with Holm's correction. It measures seed noise on one split.",
            table(["network", "difference", "p"], rows),
        ]
    if classes and "accuracy" in summary["measure"]:
        for score in ("precision", "recall", "f1"):
            sections += [
                f"## {score}",
                means([f"{score}_{column_suffix(name)}" for name in classes]),
            ]
    return "\n\n".join(sections + (_finder_sections(scores) if len(scores) else [])) + "\n"


def _finder_sections(scores: Table) -> list[str]:
    """F1 by class at each level, and the classes' mean in each subset."""

    def pivot(rows: Table, across: str, measure: str = "f1") -> str:
        columns, networks = (list(dict.fromkeys(rows[n].tolist())) for n in (across, "network"))
        cells = {(row["network"], row[across]): f"{row[measure]:.3f}" for row in rows}
        lines = [[n, *(cells.get((n, column), "") for column in columns)] for n in networks]
        return table(["network", *columns], lines)

    whole, sections = scores[scores["subset"] == ALL], []
    for level, measure in product(dict.fromkeys(whole["level"].tolist()), MEASURES):
        sections += [
            f"## {measure}, {level}",
            pivot(whole[whole["level"] == level], "class", measure),
        ]
    parts = scores[(scores["level"] == OBJECTS) & (scores["class"] == MEAN)]
    return [*sections, f"## f1, {OBJECTS}, by subset", pivot(parts, "subset")]


def _with_interval(mean: float, half: float, sign: str = "") -> str:
    digits = 0 if abs(mean) >= 100 else 1 if abs(mean) >= 3 else 3
    return f"{mean:{sign}.{digits}f}" + f" ± {half:.{digits}f}" * bool(np.isfinite(half))
