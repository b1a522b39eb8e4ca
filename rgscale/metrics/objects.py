"""Reliability, completeness and F1 of a finder, on pixels and on objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rgscale.core.rows import Rows, concatenate, take

ANY, MEAN, ALL = "any", "mean", "all"
PIXELS, PAPER_PIXELS, OBJECTS, TIGHT = "pixels", "pixels, paper's count", "IoU 0.5", "IoU 0.9"
SIGMA_BINS = (0, 10, 30, 100, np.inf)
LEAST_PIXELS = 4
_FIELDS = ("level", "subset", "class", "count", "reliability", "completeness", "f1")


class Tally(NamedTuple):
    """One image. Each object has `label` (-1 when classes are ignored), `sigmas`, and the `iou`
    of its match.
    """

    true: Rows
    found: Rows
    pixels: np.ndarray | None = None  # Counts by true and found class, background first.


def tally_masks(true: np.ndarray, found: np.ndarray, sigmas: np.ndarray, classes: int) -> Tally:
    """The maps hold one more than each pixel's class. An object is an island of one class."""
    where = np.flatnonzero(true | found)
    side, values = classes + 2, sigmas.ravel()[where].astype(float)
    pixels = np.bincount(true.ravel()[where] * np.int64(side) + found.ravel()[where], None, side**2)
    both: list[list[Rows]] = [[], []]
    for label in range(-1, classes):
        masks = (each > 0 if label < 0 else each == label + 1 for each in (true, found))
        ids = [ndimage.label(mask, np.ones((3, 3)))[0].ravel()[where] for mask in masks]
        areas = [np.bincount(each, minlength=1) for each in ids]
        pairs, shared = np.unique(
            np.array(ids)[:, (ids[0] > 0) & (ids[1] > 0)], axis=1, return_counts=True
        )
        overlap = shared / (areas[0][pairs[0]] + areas[1][pairs[1]] - shared)
        for objects, own, area, paired in zip(both, ids, areas, pairs, strict=True):
            best, peak = np.zeros(len(area)), np.full(len(area), np.nan)
            np.maximum.at(best, paired, overlap)
            np.fmax.at(peak, own, values)
            rows = {"label": np.full(len(area), label), "sigmas": peak, "iou": best}
            # A speck is no object, on either side, unless it is matched.
            counted = ((area >= LEAST_PIXELS) | (best >= 0.5)) & (np.arange(len(area)) > 0)
            objects.append(take(rows, counted))
    return Tally(concatenate(both[0]), concatenate(both[1]), pixels.reshape(side, side))


def tally_boxes(true: Rows, found: Rows, overlaps: np.ndarray) -> Tally:
    """`found` is best first, and `overlaps` has a row for each. Both have `label` and `sigmas`."""
    both: list[list[Rows]] = [[], []]
    for by_class in (True, False):
        left = overlaps * (found["label"][:, None] == true["label"] if by_class else 1)
        of_true, of_found = np.zeros(left.shape[1]), np.zeros(len(left))
        for index in np.flatnonzero(left.max(axis=1, initial=0) >= 0.5):
            if left[index, (match := left[index].argmax())] >= 0.5:
                of_true[match] = of_found[index] = left[index, match]
                left[:, match] = 0
        for objects, rows, iou in zip(both, (true, found), (of_true, of_found), strict=True):
            labels = rows["label"] if by_class else np.full(len(iou), -1)
            objects.append({"label": labels, "sigmas": rows["sigmas"], "iou": iou})
    return Tally(concatenate(both[0]), concatenate(both[1]))


def score_table(
    tallies: Sequence[Tally], telescopes: Sequence[str], classes: Sequence[str]
) -> Rows:
    """A row for each level, subset and class."""
    rows = list(_scores(tallies, ALL, classes, by_sigmas=True))
    for telescope in sorted(set(telescopes) - {""}):
        own = [tally for tally, name in zip(tallies, telescopes, strict=True) if name == telescope]
        rows += _scores(own, telescope, classes, by_sigmas=False)
    return dict(zip(_FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))


def pick(scores: Rows, level: str, label: str, subset: str = ALL, measure: str = "f1") -> float:
    at = (scores["level"] == level) & (scores["class"] == label) & (scores["subset"] == subset)
    return float(scores[measure][at][0]) if at.any() else np.nan


def _scores(
    tallies: Sequence[Tally], subset: str, classes: Sequence[str], by_sigmas: bool
) -> Iterator[tuple]:
    true, found = concatenate([t.true for t in tallies]), concatenate([t.found for t in tallies])
    if tallies[0].pixels is None:
        yield from _rows(TIGHT, subset, classes, _object_counts(true, found, classes, 0.9))
    else:
        matrix = np.sum(np.array([tally.pixels for tally in tallies]), axis=0)
        hits = np.append(matrix.diagonal()[1:-1], matrix[1:, 1:].sum())
        trues = np.append(matrix.sum(axis=1)[1:-1], matrix[1:].sum())
        founds = np.append(matrix.sum(axis=0)[1:-1], matrix[:, 1:].sum())
        yield from _rows(PIXELS, subset, classes, np.array([hits, trues, hits, founds]))
        # The paper charges every wrong pixel to its true class, and calls only blanks misses.
        missed = np.append(matrix[1:-1, 0], matrix[1:, 0].sum())
        yield from _rows(
            PAPER_PIXELS, subset, classes, np.array([hits, hits + missed, hits, trues])
        )
    yield from _rows(OBJECTS, subset, classes, _object_counts(true, found, classes, 0.5))
    for low, high in zip(SIGMA_BINS, SIGMA_BINS[1:] if by_sigmas else (), strict=False):
        own = [take(t, (t["sigmas"] >= low) & (t["sigmas"] < high)) for t in (true, found)]
        name = f"over {low} sigma" if high == np.inf else f"{low} to {high} sigma"
        yield from _rows(OBJECTS, name, classes, _object_counts(own[0], own[1], classes, 0.5))


def _object_counts(true: Rows, found: Rows, classes: Sequence[str], least: float) -> np.ndarray:
    slots = len(classes) + 1
    return np.array(
        [
            np.bincount(rows["label"] % slots, weights, slots)
            for rows in (true, found)
            for weights in (rows["iou"] >= least, None)
        ]
    )


def _rows(level: str, subset: str, classes: Sequence[str], counts: np.ndarray) -> Iterator[tuple]:
    """`counts` has the true ones that were found, all true, the found that are true, all found."""
    completeness, reliability = counts[::2] / np.maximum(counts[1::2], 1)
    f1 = 2 * reliability * completeness / np.maximum(reliability + completeness, 1e-12)
    scores, present = np.array([reliability, completeness, f1]).T, counts[1] > 0
    for index in np.flatnonzero(present | (subset == ALL)):
        yield level, subset, [*classes, ANY][index], int(counts[1, index]), *scores[index]
    if present[:-1].any():
        yield (
            level,
            subset,
            MEAN,
            int(counts[1, :-1].sum()),
            *scores[:-1][present[:-1]].mean(axis=0),
        )
