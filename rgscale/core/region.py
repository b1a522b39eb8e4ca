"""Rectangles of pixels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np


class Region(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Region":
        return cls(0, shape[0], 0, shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlap(self, other: "Region") -> "Region":
        (top, _, left, _), (_, bottom, _, right) = map(max, self, other), map(min, self, other)
        return Region(top, bottom, left, right)

    def grown(self, pixels: int) -> "Region":
        return Region(
            self.top - pixels, self.bottom + pixels, self.left - pixels, self.right + pixels
        )

    def within(self, outer: "Region") -> "Region":
        """The same pixels, counted from the corner of `outer`."""
        y, x = outer.top, outer.left
        return Region(self.top - y, self.bottom - y, self.left - x, self.right - x)


# Gives a region's pixels as a new float32 array, with NaN beyond the image.
Reader = Callable[[Region], np.ndarray]


class Plane(Protocol):
    """An image. Both methods give float32, with NaN beyond its edges."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, region: Region) -> np.ndarray: ...

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The pixels nearest some positions."""
        ...


class Blank(NamedTuple):
    """A plane with no data."""

    shape: tuple[int, int]

    def read(self, region: Region) -> np.ndarray:
        return np.full(region.shape, np.nan, np.float32)

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full(x.shape, np.nan, np.float32)


def tiles(shape: tuple[int, ...], side: int) -> Iterator[Region]:
    for top in range(0, shape[0], side):
        for left in range(0, shape[1], side):
            yield Region(top, min(top + side, shape[0]), left, min(left + side, shape[1]))


def crop(
    pixels: np.ndarray, region: Region, step: int = 1, out: np.ndarray | None = None
) -> np.ndarray:
    """Every `step`th pixel of a region as float32, with NaN where it overhangs the array."""
    result = (
        np.empty([-(-side // step) for side in region.shape], np.float32) if out is None else out
    )
    skip_y, skip_x = max(0, -(region.top // step)), max(0, -(region.left // step))
    inside = pixels[
        region.top + skip_y * step : max(region.bottom, 0) : step,
        region.left + skip_x * step : max(region.right, 0) : step,
    ]
    if inside.shape != result.shape:
        result[:] = np.nan
    result[skip_y : skip_y + inside.shape[0], skip_x : skip_x + inside.shape[1]] = inside
    return result
