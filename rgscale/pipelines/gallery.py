"""The sources that a page shows, chosen in one pass over a catalogue of any length."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from rgscale.core.columns import COMPACT
from rgscale.core.rows import Rows, concatenate, count, rank_within, take

MOST_FIELDS, MOST_MARKS = 4, 3000
_MARKED = ("x", "y", "label", "source_id", "total_flux", "rms")


@dataclass
class Gallery:
    rows: Rows = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    marks: dict[str, Rows] = field(default_factory=dict)  # For the first few fields, by file.
    totals: Counter[str] = field(default_factory=Counter)


def choose(batches: Iterable[Rows], most: int) -> Gallery:
    gallery, rng = Gallery(), np.random.default_rng(0)
    for rows in batches:
        gallery.counts.update(rows["label"].tolist())
        rows = take(rows, np.isfinite(rows["x"]))
        for file in _fields(gallery, rows["file"]):
            own = take({name: rows[name] for name in _MARKED}, rows["file"] == file)
            gallery.totals[file] += count(own)
            own = concatenate([gallery.marks.get(file, take(own, slice(0))), own])
            order = np.lexsort((-own["total_flux"], np.isin(own["label"], [COMPACT, ""])))
            gallery.marks[file] = take(own, order[:MOST_MARKS])
        rows = take(rows | {"luck": rng.random(count(rows))}, rows["pictured"])
        pool = concatenate([gallery.rows or take(rows, slice(0)), rows])
        gallery.rows = take(pool, np.argsort(_priority(pool), kind="stable")[:most])
    return gallery


def _fields(gallery: Gallery, files: np.ndarray) -> list[str]:
    """An image with one row is a cutout, which the gallery shows anyway."""
    names = list(gallery.marks)
    if len(names) < MOST_FIELDS:
        names += [
            name for name, n in Counter(files.tolist()).items() if n > 1 and name not in names
        ]
    return names[:MOST_FIELDS]


def _priority(rows: Rows) -> np.ndarray:
    """Each row's best place within its class, in any of the orders that a person would look in."""
    chances = [
        values for name, values in rows.items() if name.startswith("p_") and name != "p_chance"
    ]
    costs = [-rows["total_flux"], rows["luck"]]
    costs += [-rows["novelty"], np.max(chances, axis=0)] if chances else []
    classes = np.unique(rows["label"], return_inverse=True)[1]
    return np.asarray(np.min([rank_within(classes, cost, rows["luck"]) for cost in costs], axis=0))
