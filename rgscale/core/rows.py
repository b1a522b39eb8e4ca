"""Tables as plain dictionaries of equal-length arrays, which is how tasks hand them on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Rows = dict[str, np.ndarray]


def count(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, index: Any) -> Rows:
    return {name: values[index] for name, values in rows.items()}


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
