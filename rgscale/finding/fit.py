"""A least-squares fit of the beam at a peak. It reads pixels below the threshold too."""

import math

import numpy as np

from rgscale.core.beam import FWHM_SIGMAS, PixelBeam
from rgscale.core.jit import kernel

STEPS = 4


def fit_beam(
    pixels: np.ndarray, y: np.ndarray, x: np.ndarray, background: np.ndarray, beam: PixelBeam
) -> np.ndarray:
    """Each peak's amplitude and its x and y from the given pixel, shaped (3, n)."""
    half = math.ceil(FWHM_SIGMAS * math.sqrt(max(beam.xx, beam.yy)))
    dy, dx = np.indices((2 * half + 1, 2 * half + 1)).reshape(2, -1) - half
    near = (beam.response(dx, dy) > 1 / 17) | (np.maximum(abs(dx), abs(dy)) <= 1)
    return _fit(pixels, y, x, background, dy[near], dx[near], beam.inverse, beam.width / 2)


@kernel
def _fit(
    pixels: np.ndarray,
    peak_y: np.ndarray,
    peak_x: np.ndarray,
    background: np.ndarray,
    near_y: np.ndarray,
    near_x: np.ndarray,
    inverse: tuple[float, float, float],
    farthest: float,
) -> np.ndarray:
    height, width = pixels.shape
    xx, xy, yy = inverse
    result = np.zeros((3, len(peak_y)))
    for peak in range(len(peak_y)):
        amplitude, x0, y0 = 0.0, 0.0, 0.0
        for _ in range(STEPS):
            # Sums of products of the value (v), the beam (b) and its slopes (p, q).
            vb = bb = vp = vq = bp = bq = pp = pq = qq = 0.0
            for point in range(len(near_y)):
                y, x = peak_y[peak] + near_y[point], peak_x[peak] + near_x[point]
                if not (0 <= y < height and 0 <= x < width) or np.isnan(pixels[y, x]):
                    continue
                dx, dy = near_x[point] - x0, near_y[point] - y0
                p, q = xx * dx + xy * dy, xy * dx + yy * dy
                v, b = pixels[y, x] - background[peak], math.exp(-(p * dx + q * dy) / 2)
                p, q = p * b, q * b
                vb, bb, vp, vq = vb + v * b, bb + b * b, vp + v * p, vq + v * q
                bp, bq, pp, pq, qq = bp + b * p, bq + b * q, pp + p * p, pq + p * q, qq + q * q
            amplitude = vb / bb
            curvature = amplitude * (pp * qq - pq * pq)
            if not curvature > 0:
                break
            pull_x, pull_y = vp - amplitude * bp, vq - amplitude * bq
            x0 = min(max(x0 + (qq * pull_x - pq * pull_y) / curvature, -farthest), farthest)
            y0 = min(max(y0 + (pp * pull_y - pq * pull_x) / curvature, -farthest), farthest)
        result[0, peak], result[1, peak], result[2, peak] = amplitude, x0, y0
    return result
