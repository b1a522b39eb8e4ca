"""Which islands are parts of one galaxy."""

import math

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.components import label_pairs
from rgscale.finding.islands import Islands

REACH_BEAMS = (4.6, 10.0, 16.7)  # For a pair with no, one and two resolved islands.
CHANCE_SHARE = 0.3
# A small image is usually centred on a source, so it says nothing of how crowded the sky is.
LEAST_SIDE_BEAMS = 200


def join_islands(islands: Islands, beam: PixelBeam) -> np.ndarray:
    """Each island's source.

    Each kind of pair is joined out to its reach, or only as far as chance would explain under
    CHANCE_SHARE of the pairs joined. So a crowded field joins less than a sparse one.
    """
    resolved = islands.table["resolved"].astype(int)
    centres = np.column_stack([islands.table["x"], islands.table["y"]]) / beam.width
    pairs = KDTree(centres).query_pairs(max(REACH_BEAMS), output_type="ndarray")
    distances = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
    kinds = resolved[pairs].sum(axis=1)
    area = max(islands.area / beam.width**2, LEAST_SIDE_BEAMS**2)
    extended = int(resolved.sum())
    points = len(resolved) - extended
    possible = math.comb(points, 2), points * extended, math.comb(extended, 2)
    joined = np.zeros(len(pairs), bool)
    for kind, reach in enumerate(REACH_BEAMS):
        near = np.sort(distances[(kinds == kind) & (distances <= reach)])
        by_chance = possible[kind] * math.pi * near**2 / area
        limit = near[by_chance <= CHANCE_SHARE * np.arange(1, len(near) + 1)].max(initial=-1)
        joined |= (kinds == kind) & (distances <= limit)
    return label_pairs(len(resolved), pairs[joined])
