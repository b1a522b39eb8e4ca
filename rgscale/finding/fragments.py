"""The first stage: one tile's noise, and its fragments of islands."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, label_pixels
from rgscale.core.jit import kernel
from rgscale.core.region import Reader, Region
from rgscale.core.rows import Rows, take
from rgscale.core.settings import Settings
from rgscale.finding.fit import fit_beam
from rgscale.finding.noise import PADDING_RUN, Mesh, blank_padding


class Fragments(NamedTuple):
    """`index` in both tables is a flat index into the whole field."""

    pixels: Rows  # index, value, rms, edge
    peaks: Rows  # index, background, amplitude, dx, dy
    searched: Rows  # area, in pixels


@dataclass(frozen=True)
class Finder:
    """A field's pixels, and how to search them."""

    read: Reader
    shape: tuple[int, int]
    beam: PixelBeam
    settings: Settings
    read_noise: Reader | None = None
    zero_padded: bool = True

    @property
    def mesh(self) -> Mesh:
        return Mesh.over(self.shape, self.beam.width, self.settings.noise_box)

    def surroundings(self, region: Region) -> tuple[np.ndarray, Region]:
        """The pixels that a region's noise depends on, with padding blanked, and their region."""
        reach = self.mesh.reach(region)
        wider = reach._replace(left=reach.left - PADDING_RUN, right=reach.right + PADDING_RUN)
        pixels = self.read(wider)
        if self.zero_padded:
            blank_padding(pixels)
        return pixels, wider

    def noise(self, pixels: np.ndarray, region: Region) -> tuple[np.ndarray | None, np.ndarray]:
        """A region's background, unless that is zero, and its noise, from its surroundings."""
        mesh, background = self.mesh, None
        if self.settings.background == "local" or not self.read_noise:
            levels, spreads = mesh.estimate(pixels[:, PADDING_RUN:-PADDING_RUN])
        if self.settings.background == "local":
            background = mesh.expand(levels, region)
        if not self.read_noise:
            return background, mesh.expand(spreads, region)
        given = self.read_noise(region)
        return background, np.where(given > 0, given, np.float32(np.nan))

    def noise_at(self, x: float, y: float) -> tuple[float, float]:
        """The background and noise at one position. The noise is NaN where there are no data."""
        row, column = int(y + 0.5), int(x + 0.5)
        point = Region(row, row + 1, column, column + 1)
        pixels, outer = self.surroundings(point)
        background, rms = self.noise(pixels, point)
        blank = np.isnan(pixels[point.within(outer).slices].item())
        return 0.0 if background is None else background.item(), np.nan if blank else rms.item()

    def fragments(self, region: Region) -> Fragments:
        """The bright pixels of each fragment that holds a seed, or may meet one in another tile."""
        pixels, outer = self.surroundings(region)
        background, rms = self.noise(pixels, region)
        inner = region.within(outer)
        height, width = region.shape
        values, corner = pixels, (inner.top, inner.left)
        if background is not None:
            values, corner = pixels[inner.slices] - background, (0, 0)
        bright, area = _above(values, *corner, rms, np.float32(self.settings.grow_sigma))
        y, x = np.divmod(bright, width)
        found = {
            "index": (y + region.top) * self.shape[1] + x + region.left,
            "value": values[y + corner[0], x + corner[1]],
            "rms": rms[y, x],
        }
        labels = label_pixels(bright, width)
        on_seam = (y == 0) | (y == height - 1) | (x == 0) | (x == width - 1)
        wanted = np.bincount(labels, on_seam | is_seed(found, self.settings)) > 0
        peak = brightest_of_each(labels, found["value"])[wanted]
        level = np.zeros(len(peak), np.float32)
        if background is not None:
            level = background[y[peak], x[peak]]
        y, x = y + inner.top, x + inner.left
        amplitude, dx, dy = fit_beam(pixels, y[peak], x[peak], level, self.beam)
        peaks = {"index": found["index"][peak], "background": level, "amplitude": amplitude}
        kept = wanted[labels]
        found = take(found, kept) | {"edge": _beside_blank(pixels, y[kept], x[kept])}
        return Fragments(found, peaks | {"dx": dx, "dy": dy}, {"area": np.array([area])})


def is_seed(pixels: Rows, settings: Settings) -> np.ndarray:
    return pixels["value"] > np.float32(settings.seed_sigma) * pixels["rms"]


@kernel
def _above(
    values: np.ndarray, top: int, left: int, rms: np.ndarray, sigmas: np.float32
) -> tuple[np.ndarray, int]:
    """Flat indices into `rms` of the bright pixels, and how many pixels could be tested."""
    height, width = rms.shape
    bright = np.empty(rms.size, np.int64)  # Only the pages that get written cost memory.
    count = area = 0
    for y in range(height):
        row, noise = values[top + y, left:], rms[y]
        for start in range(0, width, 128):
            run, limits = row[start:], noise[start : start + 128]
            hits = tested = np.int32(0)
            for x in range(len(limits)):  # This loop vectorises, and most runs end with it.
                margin = run[x] - sigmas * limits[x]
                hits = np.int32(hits + (margin > 0))
                tested = np.int32(tested + (margin == margin))
            area += int(tested)
            for x in range(len(limits) if hits else 0):
                if run[x] - sigmas * limits[x] > 0:
                    bright[count] = y * width + start + x
                    count += 1
    return bright[:count].copy(), area


@kernel
def _beside_blank(pixels: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    beside = np.empty(len(y), np.bool_)
    for pixel in range(len(y)):
        row, column = y[pixel], x[pixel]
        beside[pixel] = not 0 < row < len(pixels) - 1 or np.isnan(
            pixels[row - 1, column]
            + pixels[row + 1, column]
            + pixels[row, column - 1]
            + pixels[row, column + 1]
        )
    return beside
