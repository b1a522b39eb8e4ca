"""Connected components of a sparse set of pixels."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rgscale.core.jit import kernel


def label_pixels(pixels: np.ndarray, width: int, diagonal: bool = True) -> np.ndarray:
    """Number the components of `pixels`, which are ascending flat indices into rows of `width`.

    Components count from 0 in the order of their first pixel.
    """
    return _label(pixels, int(width), int(diagonal))


def in_chunks(labels: np.ndarray, size: int = 2**16) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of whole components with about `size` items, and those items. There is at least one.

    Measuring a field a chunk at a time keeps its temporary arrays small.
    """
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.append(0, np.bincount(labels)))
    cuts = np.unique(np.searchsorted(ends, np.append(np.arange(0, len(labels), size), len(labels))))
    for first, stop in pairwise(cuts.tolist() if len(labels) else [0, 0]):
        yield slice(first, stop), order[ends[first] : ends[stop]]


def keep_labels(labels: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which items belong to `wanted` components, and theirs numbered afresh."""
    kept = wanted[labels]
    return kept, (np.cumsum(wanted) - 1)[labels[kept]]


def label_pairs(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the groups that `pairs` link `count` items into, in the order of their first item."""
    return _label_pairs(count, np.ascontiguousarray(pairs, np.int64))


def spanning_pairs(count: int, pairs: np.ndarray) -> np.ndarray:
    """Which of `pairs` link items that the pairs before them left apart."""
    return _spanning(count, np.ascontiguousarray(pairs, np.int64))


def survivors(count: int, rivals: np.ndarray) -> np.ndarray:
    """Which items no surviving rival beats. `rivals` are (better, worse), best first."""
    kept = np.ones(count, bool)
    for better, worse in rivals.tolist():
        if kept[better]:
            kept[worse] = False
    return kept


@kernel
def _root(parent: np.ndarray, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def _unite(parent: np.ndarray, first: int, second: int) -> None:
    first, second = _root(parent, first), _root(parent, second)
    parent[max(first, second)] = min(first, second)


@kernel
def _number(parent: np.ndarray) -> np.ndarray:
    # A parent always precedes its child, so it already holds its final number.
    count = 0
    for item in range(len(parent)):
        if parent[item] == item:
            parent[item] = count
            count += 1
        else:
            parent[item] = parent[parent[item]]
    return parent


@kernel
def _label(pixels: np.ndarray, width: int, reach: int) -> np.ndarray:
    parent = np.arange(len(pixels))
    above = 0
    for item in range(len(pixels)):
        pixel = pixels[item]
        column = pixel % width
        if item > 0 and column > 0 and pixels[item - 1] == pixel - 1:
            _unite(parent, item, item - 1)
        first = pixel - width - min(reach, column)
        last = pixel - width + min(reach, width - 1 - column)
        while pixels[above] < first:
            above += 1
        other = above
        while pixels[other] <= last:
            _unite(parent, item, other)
            other += 1
    return _number(parent)


@kernel
def _label_pairs(count: int, pairs: np.ndarray) -> np.ndarray:
    parent = np.arange(count)
    for pair in range(len(pairs)):
        _unite(parent, pairs[pair, 0], pairs[pair, 1])
    return _number(parent)


@kernel
def _spanning(count: int, pairs: np.ndarray) -> np.ndarray:
    parent, needed = np.arange(count), np.empty(len(pairs), np.bool_)
    for pair in range(len(pairs)):
        needed[pair] = _root(parent, pairs[pair, 0]) != _root(parent, pairs[pair, 1])
        _unite(parent, pairs[pair, 0], pairs[pair, 1])
    return needed


@kernel
def brightest_of_each(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The index of each component's greatest value. Ties go to the first."""
    best = np.full(labels.max() + 1 if len(labels) else 0, -1)
    for item in range(len(labels)):
        label = labels[item]
        if best[label] < 0 or values[item] > values[best[label]]:
            best[label] = item
    return best
