"""A source's extent and shape, from its pixels about its centre."""

import numpy as np

from rgscale.core.components import brightest_of_each
from rgscale.core.jit import kernel
from rgscale.core.rows import Rows

_ANGLES = np.arange(24) * np.pi / 24  # The widest of these spans is within 0.3% of the largest.
_AXES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
LEAST_SHAPE_BEAMS = 2


def longest_span(source: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each source's longest axis as a unit step, and its least and greatest reach along that."""
    low, high = _reaches(source, dx, dy, source.max(initial=-1) + 1, _AXES)
    best = np.arange(len(low)), (high - low).argmax(axis=1)
    return _AXES.T[best[1]], low[best] - 0.5, high[best] + 0.5


def measure_shape(
    source: np.ndarray, along: np.ndarray, across: np.ndarray, value: np.ndarray, length: np.ndarray
) -> Rows:
    """`along` runs from the middle of the longest span, and `length` has the beam taken out."""

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(source, weight * values) / np.bincount(source, weight))[source]

    # The ridge is a parabola, with weights that let faint tails count beside bright knots.
    weight = np.sqrt(value.astype(float))
    u = along - mean(along)
    curve = u * u - mean(u * u)
    curve -= u * mean(curve * u) / (mean(u * u) + 1e-9)
    # Two bare lobes cannot show a curve, and the second term then holds it near zero.
    curvature = mean(curve * across) / (mean(curve * curve) + 0.02 * mean(u * u) ** 2 + 1e-9)
    each = np.zeros(len(length))
    each[source] = curvature
    half = 2 * source + (along > 0)
    flux = np.bincount(half, value, 2 * len(length)).reshape(-1, 2)
    spot = np.zeros(2 * len(length), complex)
    brightest = brightest_of_each(half, value)
    spot[: len(brightest)] = (along + 1j * across)[brightest]
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "bending_angle": np.degrees(2 * np.arctan(abs(each) * length / 2)),
            "hotspot_ratio": np.minimum(abs(spot[::2] - spot[1::2]) / length, 1),
            "lobe_flux_ratio": flux.max(axis=1) / flux.min(axis=1),
        }


@kernel
def _reaches(
    source: np.ndarray, dx: np.ndarray, dy: np.ndarray, count: int, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full((count, axes.shape[1]), np.inf), np.full((count, axes.shape[1]), -np.inf)
    for pixel in range(len(source)):
        least, most = low[source[pixel]], high[source[pixel]]
        for axis in range(len(least)):
            along = dx[pixel] * axes[0, axis] + dy[pixel] * axes[1, axis]
            least[axis], most[axis] = min(least[axis], along), max(most[axis], along)
    return low, high
