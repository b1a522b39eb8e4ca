"""How likely neighbours are by chance. Lengths are in beams."""

import math

import numpy as np
from scipy.spatial import KDTree

LOCAL_BEAMS = 150
# Every density starts from one source in this area, which is FIRST's. A small image is usually
# centred on a source, and would otherwise look crowded.
PRIOR_AREA = 5000
OWN_PARTS, COUNTS_SLOPE = 3, 0.7
CHANCE_SHARE = 0.4


def density_as_bright(
    centres: np.ndarray, sigmas: np.ndarray, flux: np.ndarray, area: float
) -> np.ndarray:
    """Round each island, the number in a square beam that are at least as bright.

    `sigmas` is the flux over the noise.
    """
    nearby = KDTree(centres).query_ball_point(centres, LOCAL_BEAMS, return_length=True)
    local = nearby / (min(math.pi * LOCAL_BEAMS**2, area) + PRIOR_AREA)
    # The few brightest in a small image are one galaxy's parts, and say nothing of the sky.
    as_bright = np.maximum(len(flux) - np.searchsorted(np.sort(flux), flux) - OWN_PARTS, 0)
    as_bright = as_bright + np.maximum(sigmas / 5, 1) ** -COUNTS_SLOPE
    return np.maximum(local, len(flux) / (area + PRIOR_AREA)) * as_bright / max(len(flux), 1)


def chance_of_point_pairs(distances: np.ndarray, points: int, area: float) -> np.ndarray:
    """The share that chance explains, among the pairs out to each one's distance or beyond.

    Two points show no shape, so only their excess over chance can say that they are related.
    """
    order = np.argsort(distances, kind="stable")
    expected = points**2 / 2 * math.pi * distances[order] ** 2 / (area + PRIOR_AREA)
    shares = np.empty(len(order))
    shares[order] = np.minimum.accumulate((expected / np.arange(1, len(order) + 1))[::-1])[::-1]
    return np.minimum(shares, 1)
