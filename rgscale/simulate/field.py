"""A field's pixels, painted a strip at a time so that any size fits in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import correlate1d

from rgscale.core.beam import FWHM_SIGMAS, PixelBeam, north_up
from rgscale.core.jit import kernel
from rgscale.core.rows import Rows
from rgscale.simulate.population import point_blobs
from rgscale.simulate.surveys import SURVEYS, Survey

STRIP_PIXELS = 2**22
BLOB_SIGMAS = 5.5
SIDELOBE_BEAMS = 30
NOISE_SWING = 0.15


@dataclass(frozen=True)
class Field:
    survey: Survey
    side: int
    seed: int

    def rms(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The noise swells between pointings, which lie about 300 beams apart."""
        wave = 2 * math.pi * self.survey.pixel / (300 * self.survey.beam.major)
        across, down = np.sin(wave * x + self.seed), np.cos(0.8 * wave * y + self.seed)
        return np.asarray(self.survey.noise * (1 + NOISE_SWING * (across + down)), np.float32)

    @property
    def beam(self) -> PixelBeam:
        return self.survey.beam.in_pixels(north_up(self.survey.pixel))

    def strips(self, blobs: Rows) -> Iterator[np.ndarray]:
        top = 0
        for strip in unit_noise(self.side, self.beam.width / FWHM_SIGMAS, self.seed):
            strip *= self.rms(np.arange(self.side), np.arange(top, top + len(strip))[:, None])
            add_blobs(strip, top, blobs, self.beam)
            self.add_sidelobes(strip, top, blobs)
            top += len(strip)
            yield strip

    def add_sidelobes(self, strip: np.ndarray, top: int, blobs: Rows) -> None:
        survey, seen = self.survey, _through_beam(blobs, self.beam)
        dazzling = seen[seen[:, 2] * survey.sidelobe > survey.noise / 2]
        _add_sidelobes(strip, top, dazzling, self.beam.width, survey.sidelobe, survey.spokes)


def add_blobs(strip: np.ndarray, top: int, blobs: Rows, beam: PixelBeam) -> None:
    """Paint onto rows of an image that start at `top`."""
    _add_gaussians(strip, top, _through_beam(blobs, beam))


def _through_beam(blobs: Rows, beam: PixelBeam) -> np.ndarray:
    """Rows of x, y, peak and the covariance's xx, xy and yy."""
    xx, yy = beam.xx + blobs["sigma"] ** 2, beam.yy + blobs["sigma"] ** 2
    peaks = blobs["flux"] * np.sqrt(beam.determinant / (xx * yy - beam.xy**2))
    return np.column_stack([blobs["x"], blobs["y"], peaks, xx, np.full(len(xx), beam.xy), yy])


def unit_noise(side: int, sigma: float, seed: int) -> Iterator[np.ndarray]:
    """Strips of an interferometer's noise, whose autocorrelation is the beam itself."""
    half = math.ceil(3 * sigma)
    taps = np.exp(-((np.arange(-half, half + 1) / sigma) ** 2))
    taps /= np.linalg.norm(taps)
    rng = np.random.default_rng([seed, 1])
    white = rng.standard_normal((2 * half, side + 2 * half), np.float32)
    rows = max(1, STRIP_PIXELS // side)
    for top in range(0, side, rows):
        fresh = rng.standard_normal((min(rows, side - top), white.shape[1]), np.float32)
        white = np.concatenate([white[-2 * half :], fresh])
        smooth = correlate1d(white, taps, 0)[half:-half]
        yield correlate1d(smooth, taps, 1)[:, half:-half].copy()


def patch_of_sky(
    side: int, width: float, density: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Unit noise, and apart from it `density` points a square beam above 5, with EMU's counts."""
    rng, sigma = np.random.default_rng(seed), width / FWHM_SIGMAS
    count = rng.poisson(density * (side / width) ** 2)
    peaks = 5 * rng.uniform(0.005, 1, count) ** (-1 / SURVEYS["askap"].slope)
    points = np.zeros((side, side), np.float32)
    x, y = rng.uniform(0, side, (2, count))
    add_blobs(points, 0, point_blobs(x, y, peaks), PixelBeam(sigma**2, 0, sigma**2))
    return np.concatenate(list(unit_noise(side, sigma, seed))), points


@kernel
def _span(centre: float, reach: float, size: int) -> range:
    return range(max(0, int(centre - reach)), min(size, int(centre + reach) + 2))


@kernel
def _add_gaussians(strip: np.ndarray, top: int, gaussians: np.ndarray) -> None:
    for x0, y0, peak, xx, xy, yy in gaussians:
        for y in _span(y0 - top, BLOB_SIGMAS * math.sqrt(yy), strip.shape[0]):
            for x in _span(x0, BLOB_SIGMAS * math.sqrt(xx), strip.shape[1]):
                dx, dy = x - x0, y + top - y0
                squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
                strip[y, x] += peak * math.exp(-squared / 2)


@kernel
def _add_sidelobes(
    strip: np.ndarray, top: int, blobs: np.ndarray, width: float, level: float, spokes: bool
) -> None:
    for blob in blobs:
        x0, y0, peak = blob[0], blob[1] - top, blob[2]
        for y in _span(y0, SIDELOBE_BEAMS * width, strip.shape[0]):
            for x in _span(x0, SIDELOBE_BEAMS * width, strip.shape[1]):
                beams, turn = math.hypot(x - x0, y - y0) / width, math.atan2(y - y0, x - x0)
                envelope = min(beams / 4, 1) ** 4 * max(1 - beams / SIDELOBE_BEAMS, 0) ** 2
                if spokes:
                    envelope *= math.exp(-((beams * math.cos(3 * turn) / 3) ** 2) * 2)
                else:
                    envelope *= 0.65 + 0.35 * math.cos(4 * turn + x0)
                strip[y, x] += level * peak * envelope * math.cos(2 * math.pi * beams / 4)
