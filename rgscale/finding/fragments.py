"""The first stage: one tile's noise, and its fragments of islands."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, label_pixels
from rgscale.core.jit import kernel
from rgscale.core.region import Plane, Reader, Region
from rgscale.core.rows import Rows, take
from rgscale.core.settings import Settings
from rgscale.finding.fit import fit_beam
from rgscale.finding.noise import PADDING_RUN, Mesh, blank_padding


class Fragments(NamedTuple):
    """`index` in both tables is a flat index into the whole field."""

    pixels: Rows  # index, value, rms, edge
    peaks: Rows  # index, background, amplitude, dx, dy
    troughs: Rows  # index, value and rms of the negated image's fragments
    searched: Rows  # area in pixels, and the noise on a lattice over it


@dataclass(frozen=True)
class Finder:
    """A field's pixels, and how to search them."""

    image: Plane
    beam: PixelBeam
    settings: Settings
    read_noise: Reader | None = None
    zero_padded: bool = True

    @property
    def mesh(self) -> Mesh:
        return Mesh.over(self.image.shape, self.beam.width, self.settings.noise_box)

    def surroundings(self, region: Region) -> tuple[np.ndarray, Region]:
        """The pixels that a region's noise depends on, with padding blanked, and their region."""
        reach = self.mesh.reach(region)
        wider = reach._replace(left=reach.left - PADDING_RUN, right=reach.right + PADDING_RUN)
        pixels = self.image.read(wider)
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

    def noise_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The background and the noise at positions in the image. The noise is NaN without data."""
        rows, columns = (np.floor(values + 0.5).astype(int) for values in (y, x))
        side = max(self.mesh.cell) * 4
        blocks = rows // side * self.image.shape[1] + columns // side
        result = np.zeros((2, len(x)), np.float32)
        for block in np.unique(blocks):
            here = blocks == block
            row, column = rows[here], columns[here]
            region = Region(row.min(), row.max() + 1, column.min(), column.max() + 1)
            pixels, outer = self.surroundings(region)
            background, rms = self.noise(pixels, region)
            at = row - region.top, column - region.left
            blank = np.isnan(pixels[row - outer.top, column - outer.left])
            result[0, here] = 0 if background is None else background[at]
            result[1, here] = np.where(blank, np.nan, rms[at])
        return result

    def fragments(self, region: Region) -> Fragments:
        """The bright pixels of each fragment that holds a seed, or may meet one in another tile."""
        pixels, outer = self.surroundings(region)
        background, rms = self.noise(pixels, region)
        inner = region.within(outer)
        values, corner = pixels, (inner.top, inner.left)
        if background is not None:
            values, corner = pixels[inner.slices] - background, (0, 0)
        found, labels, area = self._bright(values, corner, rms, region, 1)
        y, x = np.divmod(found["index"], self.image.shape[1])
        peak = brightest_of_each(labels, found["value"])
        level = np.zeros(len(peak), np.float32)
        if background is not None:
            level = background[y[peak] - region.top, x[peak] - region.left]
        y, x = y - outer.top, x - outer.left
        amplitude, dx, dy = fit_beam(pixels, y[peak], x[peak], level, self.beam)
        peaks = {"index": found["index"][peak], "background": level, "amplitude": amplitude}
        stride = max(1, min(self.mesh.cell) // 3)
        lattice = np.s_[-region.top % stride :: stride, -region.left % stride :: stride]
        noise = rms[lattice][np.isfinite(rms[lattice] + pixels[inner.slices][lattice])]
        return Fragments(
            found | {"edge": _beside_blank(pixels, y, x)},
            peaks | {"dx": dx, "dy": dy},
            self._bright(values, corner, rms, region, -1)[0],
            {"area": np.array([area]), "noise": noise},
        )

    def _bright(
        self,
        values: np.ndarray,
        corner: tuple[int, int],
        rms: np.ndarray,
        region: Region,
        sign: int,
    ) -> tuple[Rows, np.ndarray, int]:
        """The wanted fragments' pixels in `sign` times the image, their fragments, and the area."""
        height, width = region.shape
        bright, area = _above(
            values, *corner, rms, np.float32(sign), np.float32(self.settings.grow_sigma)
        )
        y, x = np.divmod(bright, width)
        found = {
            "index": (y + region.top) * self.image.shape[1] + x + region.left,
            "value": sign * values[y + corner[0], x + corner[1]],
            "rms": rms[y, x],
        }
        on_seam = (y == 0) | (y == height - 1) | (x == 0) | (x == width - 1)
        labels = label_pixels(bright, width)
        wanted = np.bincount(labels, on_seam | is_seed(found, self.settings)) > 0
        kept = wanted[labels]
        return take(found, kept), (np.cumsum(wanted) - 1)[labels[kept]], area


def is_seed(pixels: Rows, settings: Settings) -> np.ndarray:
    return pixels["value"] > np.float32(settings.seed_sigma) * pixels["rms"]


@kernel
def _above(
    values: np.ndarray, top: int, left: int, rms: np.ndarray, sign: np.float32, sigmas: np.float32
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
                margin = sign * run[x] - sigmas * limits[x]
                hits = np.int32(hits + (margin > 0))
                tested = np.int32(tested + (margin == margin))
            area += int(tested)
            for x in range(len(limits) if hits else 0):
                if sign * run[x] - sigmas * limits[x] > 0:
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
