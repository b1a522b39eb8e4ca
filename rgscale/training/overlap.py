"""Images that show the same sky, told from the patterns of their peaks alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from rgscale.core.components import brightest_of_each
from rgscale.core.scenes import Scene

LEAST_VOTES = 5  # One chance triangle gives three.
# Of the peaks where they overlap, lit in both. Any two bright sources' sidelobes also give votes.
LEAST_SHARE = 0.4
SEED_SIGMA = 5


def overlapping(scenes: Sequence[Scene], others: Sequence[Scene]) -> np.ndarray:
    """Which scenes share sky with any of `others`, on the same grid of pixels."""
    seen = defaultdict(list)
    for index, other in enumerate(others):
        for pattern, place in _patterns(other):
            seen[pattern].append((index, place))
    shared = []
    for scene in scenes:
        patterns = list(_patterns(scene))
        votes = Counter(
            (index, place - there)
            for pattern, place in patterns
            for index, there in seen.get(pattern, ())
        )
        places = np.array([place for _, place in patterns])
        shared.append(
            any(
                _share_lit(places - shift, others[index]) >= LEAST_SHARE
                for (index, shift), count in votes.items()
                if count >= LEAST_VOTES
            )
        )
    return np.array(shared)


def _share_lit(places: np.ndarray, scene: Scene) -> float:
    x, y, (height, width) = places.real.astype(int), places.imag.astype(int), scene.image.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return float(np.mean(scene.image[y[inside], x[inside]] > scene.floor))


def _patterns(scene: Scene) -> Iterator[tuple[tuple[complex, ...], complex]]:
    """Each peak's steps to its two nearest, and its own place."""
    islands = ndimage.label(scene.image > (0 if scene.is_picture else SEED_SIGMA))[0].ravel()
    lit = np.flatnonzero(islands)
    peaks = lit[brightest_of_each(islands[lit] - 1, scene.image.ravel()[lit].astype(np.float32))]
    if len(peaks) > 2:
        y, x = np.divmod(peaks, scene.image.shape[1])
        places, points = x + 1j * y, np.column_stack([x, y])
        steps = places[KDTree(points).query(points, [2, 3])[1]] - places[:, None]
        yield from zip(map(tuple, steps.tolist()), places.tolist(), strict=True)
