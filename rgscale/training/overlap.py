"""Images that show the same sky, told from the patterns of their peaks alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from rgscale.core.components import brightest_of_each
from rgscale.core.scenes import Scene

LEAST_VOTES = 5  # One chance triangle gives three.
SEED_SIGMA = 5


def overlapping(scenes: Sequence[Scene], others: Sequence[Scene]) -> np.ndarray:
    """Which scenes share sky with any of `others`, on the same grid of pixels."""
    seen = defaultdict(list)
    for index, other in enumerate(others):
        for pattern, place in _patterns(other):
            seen[pattern].append((index, place))
    shared = []
    for scene in scenes:
        votes = Counter(
            (index, place - there)
            for pattern, place in _patterns(scene)
            for index, there in seen.get(pattern, ())
        )
        shared.append(max(votes.values(), default=0) >= LEAST_VOTES)
    return np.array(shared)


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
