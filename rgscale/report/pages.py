"""Self-contained HTML pages. Jinja and Markdown both escape whatever users wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from markdown_it import MarkdownIt

from rgscale.core.columns import CLASSES, colour_of, probability_name
from rgscale.core.flags import Flag
from rgscale.core.places import digest
from rgscale.core.rows import Rows
from rgscale.report.pictures import data_address

_TEMPLATES = Environment(loader=PackageLoader("rgscale.report"), autoescape=True)
_SHOWN = ("source_id", "name", "file", "ra", "dec", "label", "novelty", "total_flux", "size")


def sources_page(
    title: str,
    counts: Mapping[str, int],
    rows: Rows,
    drawings: Sequence[dict[str, Any] | None],
    fields: Sequence[dict[str, Any]],
    given_labels: bool,
) -> str:
    """`rows` are those of the gallery, each with its drawing. A store's labels were given."""
    named = {probability_name(label): label for label in (*CLASSES, *counts) if label}
    chances = {
        named.get(n, n[2:]): v for n, v in rows.items() if n.startswith("p_") and n != "p_chance"
    }
    classes = list(
        dict.fromkeys([*(c for c in CLASSES if c in counts or c in chances), *chances, *counts])
    )
    classes = [label for label in classes if label] or list(CLASSES)
    sources = [
        {name: _plain(rows[name][n]) for name in _SHOWN if name in rows}
        | {
            "chances": {label: _plain(values[n]) for label, values in chances.items()},
            "flags": [flag.name for flag in Flag(int(rows["flags"][n]))],
            "drawing": drawn,
        }
        for n, drawn in enumerate(drawings)
    ]
    colours = [[label, colour_of(label), counts.get(label, 0)] for label in (*classes, "")]
    data = {
        "key": digest(title, rows["source_id"].tolist()),
        "classes": colours,
        "sources": sources,
    }
    return _TEMPLATES.get_template("sources.html").render(
        title=title,
        total=sum(counts.values()),
        data=data | {"fields": fields, "origin": "given" if given_labels else "model"},
    )


def run_page(title: str, texts: Sequence[str], figures: Sequence[Path]) -> str:
    markdown = MarkdownIt("js-default").disable(["image", "link"])
    return _TEMPLATES.get_template("run.html").render(
        title=title,
        texts=[markdown.render(text) for text in texts],
        figures={path.stem.replace("_", " "): data_address(path.read_bytes()) for path in figures},
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating):
        return (
            float(f"{value:.10g}" if value.itemsize > 4 else f"{value:.4g}")
            if np.isfinite(value)
            else None
        )
    return str(value)
