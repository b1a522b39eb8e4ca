"""The first stage: one tile's noise, and its fragments of islands."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, keep_labels, label_pixels
from rgscale.core.jit import kernel
from rgscale.core.region import Blank, Plane, Reader, Region, crop
from rgscale.core.rows import Rows, take
from rgscale.core.settings import Settings
from rgscale.finding.fit import fit_beam
from rgscale.finding.learned import Learned
from rgscale.finding.noise import PADDING_RUN, Mesh, blank_padding

LEAST_MARKED_SIGMA = 1  # Fluxes weight positions, so a marked pixel must be above the noise.


class Fragments(NamedTuple):
    """`index` in both tables is a flat index into the whole field."""

    pixels: Rows  # index, value, rms, edge, and any segmenter's `label`
    peaks: Rows  # index, background, amplitude, dx, dy
    troughs: Rows  # index, value and rms of the negated image's fragments
    searched: Rows  # area in pixels, and on a lattice over it the noise and the (x, y) of blanks
    detections: Rows  # A detector's, if there is one.


@dataclass(frozen=True)
class Finder:
    """A field's pixels, and how to search them."""

    image: Plane
    beam: PixelBeam
    settings: Settings
    read_noise: Reader | None = None
    learned: Learned | None = None
    clipped: bool = False

    def clipped_at(self, faintest: float) -> "Finder":
        """For a picture with no noise to measure, whose emission is whatever is not zero."""
        return replace(
            self,
            settings=Settings(seed_sigma=3, grow_sigma=3),
            read_noise=lambda region: np.full(region.shape, faintest / 3.01, np.float32),
            clipped=True,
        )

    @property
    def mesh(self) -> Mesh:
        return Mesh.over(self.image.shape, self.beam.width, self.settings.noise_box)

    @property
    def segments(self) -> bool:
        return bool(self.learned and self.learned.task == "segmenter")

    def seed_sigma(self, sign: int) -> float:
        """A segmenter has its own, but does not look at the negated image."""
        if self.learned and self.segments and sign > 0:
            return self.learned.least_peak
        return self.settings.seed_sigma

    def surroundings(self, region: Region) -> tuple[np.ndarray, Region]:
        """The pixels that a region's noise depends on, with padding blanked, and their region."""
        reach = self.mesh.reach(region)
        wider = reach._replace(left=reach.left - PADDING_RUN, right=reach.right + PADDING_RUN)
        pixels = self.image.read(wider)
        if not self.clipped:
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
        order = np.argsort(blocks, kind="stable")
        for here in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if len(x) else []:
            row, column = rows[here], columns[here]
            region = Region(row.min(), row.max() + 1, column.min(), column.max() + 1)
            pixels, outer = self.surroundings(region)
            background, rms = self.noise(pixels, region)
            at = row - region.top, column - region.left
            blank = np.isnan(pixels[row - outer.top, column - outer.left])
            result[0, here] = 0 if background is None else background[at]
            result[1, here] = np.where(blank, np.nan, rms[at])
        return result

    def sigmas(self, region: Region) -> np.ndarray:
        """A region of the image, above its background and in units of its noise."""
        pixels, outer = self.surroundings(region)
        background, rms = self.noise(pixels, region)
        return (
            pixels[region.within(outer).slices] - (0 if background is None else background)
        ) / rms

    def fragments(self, region: Region) -> Fragments:
        """The bright pixels of each fragment that holds a seed, or may meet one in another tile."""
        pixels, outer = self.surroundings(region)
        background, rms = self.noise(pixels, region)
        inner = region.within(outer)
        values, corner = pixels, (inner.top, inner.left)
        if background is not None:
            values, corner = pixels[inner.slices] - background, (0, 0)
        marked, detections = self._consult(region)
        found, labels, area = self._bright(values, corner, rms, region, 1, marked)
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
        has_data = np.isfinite(rms[lattice] + pixels[inner.slices][lattice])
        blanks = np.argwhere(~has_data) * stride + (
            region.top + lattice[0].start,
            region.left + lattice[1].start,
        )
        return Fragments(
            found | {"edge": _beside_blank(pixels, y, x)},
            peaks | {"dx": dx, "dy": dy},
            self._bright(values, corner, rms, region, -1)[0],
            {"area": np.array([area]), "noise": rms[lattice][has_data], "blanks": blanks[:, ::-1]},
            detections,
        )

    def nothing(self) -> Fragments:
        """No fragments, and no area searched."""
        blank = Finder(Blank(self.image.shape), self.beam, self.settings, None, self.learned)
        return blank.fragments(Region(0, 1, 0, 1))

    def _consult(self, region: Region) -> tuple[np.ndarray | None, Rows]:
        """A segmenter's map of the region, or a detector's boxes."""
        if not self.learned:
            return None, {}
        shape = self.image.shape
        outer = region.grown(self.learned.crop).overlap(Region.whole(shape))
        sigmas = self.sigmas(outer)

        def read(window: Region) -> np.ndarray:
            return crop(sigmas, window.within(outer))

        if self.segments:
            return self.learned.segment(read, shape, region), {}
        found = self.learned.detect(read, shape, region)
        return None, take(found, found["score"] >= self.learned.least_score)

    def _bright(
        self,
        values: np.ndarray,
        corner: tuple[int, int],
        rms: np.ndarray,
        region: Region,
        sign: int,
        marked: np.ndarray | None = None,
    ) -> tuple[Rows, np.ndarray, int]:
        """The wanted fragments' pixels in `sign` times the image, their fragments, and the area."""
        height, width = region.shape
        floor = self.settings.grow_sigma if marked is None else LEAST_MARKED_SIGMA
        bright, area = _above(values, *corner, rms, np.float32(sign), np.float32(floor))
        if marked is not None:
            bright = bright[marked.ravel()[bright] > 0]
        y, x = np.divmod(bright, width)
        found = {
            "index": (y + region.top) * self.image.shape[1] + x + region.left,
            "value": sign * values[y + corner[0], x + corner[1]],
            "rms": rms[y, x],
        }
        if marked is not None:
            found["label"] = marked[y, x].astype(np.int16) - 1
        on_seam = (y == 0) | (y == height - 1) | (x == 0) | (x == width - 1)
        labels = label_pixels(bright, width)
        wanted = np.bincount(labels, on_seam | is_seed(found, self.seed_sigma(sign))) > 0
        kept, labels = keep_labels(labels, wanted)
        return take(found, kept), labels, area


def is_seed(pixels: Rows, sigmas: float) -> np.ndarray:
    return pixels["value"] > np.float32(sigmas) * pixels["rms"]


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
