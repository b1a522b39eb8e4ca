"""An image's pixels, read a region at a time."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgscale.core.places import file_system, is_remote
from rgscale.core.region import Region, crop

STRIP_BYTES = 2**22
CACHED_STRIPS = 64


class Stored(NamedTuple):
    path: Path
    dtype: str
    offset: int
    version: object = None  # Tells a replaced object from the one that was cached.


@dataclass(frozen=True)
class Pixels:
    """Raw values in a file or in memory, and how they become Jy/beam."""

    raw: Stored | np.ndarray
    shape: tuple[int, int]
    scale: float = 1.0
    zero: float = 0.0
    blank: int | None = None

    def read(self, region: Region, step: int = 1) -> np.ndarray:
        values = np.empty([-(-side // step) for side in region.shape], np.float32)
        rows = max(self._mapped_rows // step, 1)
        for row in range(0, len(values), rows):
            top = region.top + row * step
            band = region._replace(top=top, bottom=min(top + rows * step, region.bottom))
            crop(self._array(), band, step, values[row : row + rows])
        return self._in_janskys(values)

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        column, row = np.rint(x).astype(int).ravel(), np.rint(y).astype(int).ravel()
        inside = (column >= 0) & (row >= 0) & (row < self.shape[0]) & (column < self.shape[1])
        values, wanted = np.full(len(row), np.nan, np.float32), np.flatnonzero(inside)
        height = self._mapped_rows
        strips = (row[wanted] // height).astype(np.uint16)
        order = np.argsort(strips, kind="stable")
        numbers, starts = np.unique(strips[order], return_index=True)
        for number, here in zip(
            numbers.tolist(), np.split(wanted[order], starts[1:]), strict=False
        ):
            top = number * height
            values[here] = self._array()[top : top + height, :][row[here] - top, column[here]]
        values[np.isinf(values)] = np.nan
        return self._in_janskys(values.reshape(x.shape))

    def held(self, rows: int) -> "Pixels":
        """For many reads within a few rows, which then share one mapping of the file."""
        local = isinstance(self.raw, Stored) and not is_remote(self.raw.path)
        few = rows < 2 * self._mapped_rows
        return replace(self, raw=np.asarray(self._array())) if local and few else self

    @property
    def _mapped_rows(self) -> int:
        """A mapping brings in whole rows, so only this many are mapped at a time."""
        return 4 * _strip_rows(self.shape[1])

    def _array(self) -> Any:
        if not isinstance(self.raw, Stored):
            return self.raw
        if is_remote(self.raw.path):
            return _Remote(self.raw, self.shape)
        # Mapped afresh, so that the pages of a large field do not pile up in this process.
        return np.memmap(str(self.raw.path), self.raw.dtype, "r", self.raw.offset, self.shape)

    def _in_janskys(self, values: np.ndarray) -> np.ndarray:
        if self.blank is not None:
            values[values == np.float32(self.blank)] = np.nan
        if (self.scale, self.zero) != (1, 0):
            values = (values * np.float64(self.scale) + self.zero).astype(np.float32)
        return values


class _Remote(NamedTuple):
    """Slices like an array, from byte ranges that each hold a strip of whole rows."""

    stored: Stored
    shape: tuple[int, int]

    def __getitem__(self, where: Any) -> Any:
        rows, height = np.arange(*where[0].indices(self.shape[0])), _strip_rows(self.shape[1])
        parts = [np.empty((0, self.shape[1]), self.stored.dtype)[:, where[1]]]
        for strip in np.unique(rows // height).tolist():
            own = rows[rows // height == strip] - strip * height
            parts.append(_fetch(self.stored, self.shape, strip)[own, where[1]])
        return np.concatenate(parts)


def _strip_rows(width: int) -> int:
    return max(1, STRIP_BYTES // 4 // width)


@lru_cache(maxsize=CACHED_STRIPS)
def _fetch(stored: Stored, shape: tuple[int, int], strip: int) -> np.ndarray:
    height, row_bytes = _strip_rows(shape[1]), shape[1] * np.dtype(stored.dtype).itemsize
    ends = (
        min(row, shape[0]) * row_bytes + stored.offset
        for row in (strip * height, (strip + 1) * height)
    )
    content = file_system(stored.path).cat_file(str(stored.path), *[None, *ends])
    return np.frombuffer(content, stored.dtype).reshape(-1, shape[1])
