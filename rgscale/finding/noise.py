"""A robust local noise map, on a mesh anchored to the field so that tiling cannot change it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rgscale.core.jit import kernel
from rgscale.core.region import Region

HALO_CELLS = 2  # One to interpolate towards, and one more for its median.
LEAST_SAMPLES = 24
CLIP_SIGMA = 3.0
CLIPPED_SPREAD = 0.9848  # Where repeated clipping at 3 sigma leaves a unit Gaussian's spread.
PADDING_RUN = 6


@dataclass(frozen=True)
class Mesh:
    shape: tuple[int, int]
    cell: tuple[int, int]
    stride: int  # Pixels within a beam are correlated, so sampling them all gains nothing.

    @classmethod
    def over(cls, shape: tuple[int, int], beam_width: float, box_beams: float) -> "Mesh":
        """Cells of about `box_beams`, stretched so that no sliver is left at the field's edge."""
        stride = max(1, min(round(beam_width * 0.7), min(shape) // 16))
        height, width = (
            math.ceil(side / max(1, round(side / (box_beams * beam_width))) / stride) * stride
            for side in shape
        )
        return cls(shape, (height, width), stride)

    def reach(self, region: Region) -> Region:
        """The whole cells that the noise in `region` depends on."""
        edges = []
        for span, cell, side in zip(region.slices, self.cell, self.shape, strict=True):
            first = max(span.start // cell - HALO_CELLS, 0)
            last = min((span.stop - 1) // cell + HALO_CELLS, (side - 1) // cell)
            edges += [first * cell, (last + 1) * cell]
        return Region(*edges)

    def estimate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The background and noise of each cell of a reach; NaN where there are too few data."""
        rows, columns = pixels.shape[0] // self.cell[0], pixels.shape[1] // self.cell[1]
        cells = pixels.reshape(rows, self.cell[0], columns, self.cell[1]).swapaxes(1, 2)
        samples = cells[..., :: self.stride, :: self.stride].copy().reshape(rows * columns, -1)
        samples.sort()
        background, noise = _clipped_statistics(samples).reshape(2, rows, columns)
        return _median_of_neighbours(background), _median_of_neighbours(noise)

    def expand(self, cells: np.ndarray, region: Region) -> np.ndarray:
        """Interpolate the cells of `reach(region)` bilinearly to the region's pixels."""
        reach = self.reach(region)
        row, down = self._between(0, region.top, region.bottom)
        column, across = self._between(1, region.left, region.right)
        row, column = row - reach.top // self.cell[0], column - reach.left // self.cell[1]
        cells = np.pad(cells, (0, 1), "edge")
        lines = cells[:, column] + across * (cells[:, column + 1] - cells[:, column])
        return _blend_lines(np.ascontiguousarray(lines), row, down)

    def _between(self, axis: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel, the cell centre before it and the fraction of the way to the next."""
        last = (self.shape[axis] - 1) // self.cell[axis]
        position = np.clip((np.arange(start, stop) + 0.5) / self.cell[axis] - 0.5, 0, last)
        return position.astype(np.int64), (position % 1).astype(np.float32)


def _median_of_neighbours(cells: np.ndarray) -> np.ndarray:
    """A 3 x 3 median that skips NaN. It keeps a large galaxy from raising its own noise."""
    windows = sliding_window_view(np.pad(cells, 1, constant_values=np.nan), (3, 3))
    ordered = np.sort(windows.reshape(*cells.shape, 9))
    known = np.isfinite(ordered).sum(axis=-1, keepdims=True)
    middles = np.concatenate([(known - 1) // 2, known // 2], axis=-1)
    return np.take_along_axis(ordered, middles, axis=-1).mean(axis=-1)


@kernel
def blank_padding(pixels: np.ndarray) -> None:
    """Turn infinities, and runs of exact zeros, into NaN. A lone zero is a real value."""
    for y in range(len(pixels)):
        row = pixels[y]
        suspects = 0
        for x in range(len(row)):
            suspects += (row[x] == 0) | (abs(row[x]) == np.inf)
        run = 0
        for x in range(len(row) if suspects else 0):
            run = run + 1 if row[x] == 0 else 0
            if run >= PADDING_RUN:
                row[x - PADDING_RUN + 1 : x + 1] = np.nan
            elif abs(row[x]) == np.inf:
                row[x] = np.nan


@kernel
def _clipped_statistics(samples: np.ndarray) -> np.ndarray:
    """The clipped median and spread of each row of sorted samples, in which NaN comes last."""
    result = np.full((2, len(samples)), np.nan, np.float32)
    for cell in range(len(samples)):
        known = samples[cell, : np.searchsorted(samples[cell], np.float32(np.inf))]
        count = len(known)
        if count < LEAST_SAMPLES:
            continue
        # Sources are positive, so the lower half gives the safer first guess.
        centre = np.float64(known[count // 2])
        spread = centre - known[int(0.1587 * count)]
        for _ in range(4):
            low = np.searchsorted(known, centre - CLIP_SIGMA * spread)
            kept = known[low : np.searchsorted(known, centre + CLIP_SIGMA * spread, "right")]
            centre, squares = np.float64(kept[len(kept) // 2]), 0.0
            for sample in range(len(kept)):
                squares += (kept[sample] - centre) ** 2
            spread = math.sqrt(squares / len(kept))
        if spread > 0:
            result[0, cell], result[1, cell] = centre, spread / CLIPPED_SPREAD
    return result


@kernel
def _blend_lines(lines: np.ndarray, row: np.ndarray, down: np.ndarray) -> np.ndarray:
    result = np.empty((len(row), lines.shape[1]), np.float32)
    for y in range(len(row)):
        upper, lower, target, fraction = lines[row[y]], lines[row[y] + 1], result[y], down[y]
        for x in range(len(target)):
            target[x] = upper[x] + fraction * (lower[x] - upper[x])
    return result
