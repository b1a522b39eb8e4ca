"""Brand et al.'s principal axis and four features."""

import math

import numpy as np

from rgscale.core.components import brightest_of_each, label_pixels
from rgscale.morphology.threshold import Regime, drop_small, quantile

NO_FEATURES = (math.nan,) * 4


def principal_angle(pixels: np.ndarray, width: int) -> float:
    """The first principal axis of the pixels' coordinates, in radians from +x towards +y."""
    if not len(pixels):
        return 0.0
    y, x = np.divmod(pixels, width)
    dy, dx = y - y.sum() / len(y), x - x.sum() / len(x)
    return math.atan2(2 * (dx * dy).sum(), (dx * dx - dy * dy).sum()) / 2


def paper_features(image: np.ndarray, mask: np.ndarray, regime: Regime) -> tuple[float, ...]:
    """`bent`, `fr_ratio`, `n_cores` and `core_fraction`; NaN if the mask leaves no galaxy."""
    width = image.shape[1]
    flat = image.ravel()
    galaxy = mask[flat[mask] > 0]
    if not len(galaxy):
        return NO_FEATURES
    values = flat[galaxy]
    ordered = np.sort(values)
    spread = values.std()
    fraction = 0.80 if spread > 0.2 else 0.93 if spread > 0.13 else 0.98
    cores = galaxy[values > quantile(ordered, fraction)]
    body = mask
    if regime == "diversity":
        body = drop_small(galaxy[values >= quantile(ordered, 0.5)], width, 10)
    if not len(body):
        return NO_FEATURES
    length, breadth = _spans(body, width)
    n_cores, distance = _core_distance(cores, flat[cores], width)
    bent = 14 < breadth < 54 and 0.5 < length / breadth < 6.7
    fr_ratio = round(distance / length, 2) if length else 0.0
    return float(bent), fr_ratio, float(n_cores), len(cores) / len(galaxy)


def _spans(pixels: np.ndarray, width: int) -> tuple[float, float]:
    angle = principal_angle(pixels, width)
    cos, sin = math.cos(angle), math.sin(angle)
    y, x = np.divmod(pixels, width)
    return float(np.ptp(x * cos + y * sin)), float(np.ptp(y * cos - x * sin))


def _core_distance(cores: np.ndarray, values: np.ndarray, width: int) -> tuple[int, int]:
    """The number of cores, and the mean distance from each one's peak to the nearest other."""
    if not len(cores):
        return 0, 0
    labels = label_pixels(cores, width)
    y, x = np.divmod(cores, width)
    if labels.max() == 0:
        return 1, round(int(max(np.ptp(y), np.ptp(x))) / 3)
    peaks = brightest_of_each(labels, values)
    y, x = y[peaks], x[peaks]
    distances = np.hypot(y[:, None] - y, x[:, None] - x)
    np.fill_diagonal(distances, np.inf)
    return len(peaks), round(float(distances.min(axis=1).mean()))
