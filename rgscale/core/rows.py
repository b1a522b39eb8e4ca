"""Tables as plain dictionaries of equal-length arrays, which is how tasks hand them on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

Rows = dict[str, np.ndarray]
Item = TypeVar("Item")


def count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, index: Any) -> Rows:
    return {name: values[index] for name, values in rows.items()}


def as_records(rows: Rows) -> np.ndarray:
    layout = [(name, values.dtype, values.shape[1:]) for name, values in rows.items()]
    records = np.empty(count(rows), layout)
    for name, values in rows.items():
        records[name] = values
    return records


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices from each start for its length, one run after another."""
    ends = np.cumsum(lengths)
    return np.asarray(np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum()), int)


def concatenate(tables: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}


def take_or_blank(rows: Rows, index: np.ndarray) -> Rows:
    """Like `take`, but a negative index gives a blank row: NaN, zero, false or empty text."""
    found = index >= 0
    result = {}
    for name, values in rows.items():
        result[name] = np.zeros((len(index), *values.shape[1:]), values.dtype)
        if values.dtype.kind == "f":
            result[name][:] = np.nan
        result[name][found] = values[index[found]]
    return result


def best_of_each(group: np.ndarray, *costs: np.ndarray) -> np.ndarray:
    """The index of each group's least costly member, by ascending group. Ties go to the first."""
    order = np.lexsort((*reversed(costs), group))
    return order[np.unique(group[order], return_index=True)[1]]


def rank_within(group: np.ndarray, *costs: np.ndarray) -> np.ndarray:
    """How many of its group come before each item, by cost and then by place."""
    order = np.lexsort((*reversed(costs), group))
    ordered, ranks = group[order], np.empty(len(group), np.int32)
    ranks[order] = np.arange(len(group)) - np.searchsorted(ordered, ordered)
    return ranks


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def rebatched(batches: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Batches of `size` rows, and then one of what is left, which may be none."""
    held: list[Rows] = []
    for rows in batches:
        held.append(rows)
        if sum(map(count, held)) >= size:
            rows = concatenate(held)
            whole = count(rows) // size * size
            yield from (take(rows, slice(start, start + size)) for start in range(0, whole, size))
            held = [take(rows, slice(whole, None))]
    yield concatenate(held)
