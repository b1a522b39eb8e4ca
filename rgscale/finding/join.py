"""Which islands are parts of one galaxy."""

import math

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.components import label_pairs
from rgscale.finding.islands import Islands

REACH_BEAMS = (4.6, 10.0, 16.7)  # For a pair with no, one and two resolved islands.
CHANCE_SHARE = 0.4
# A small image is usually centred on a source, so it says nothing of how crowded the sky is.
LEAST_SIDE_BEAMS = 200


def join_islands(islands: Islands, beam: PixelBeam) -> np.ndarray:
    """Each island's source."""
    resolved = islands.table["resolved"].astype(int)
    centres = np.column_stack([islands.table["x"], islands.table["y"]]) / beam.width
    pairs = KDTree(centres).query_pairs(max(REACH_BEAMS), output_type="ndarray")
    distances = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
    kinds = resolved[pairs].sum(axis=1)
    joined = np.zeros(len(pairs), bool)
    for kind, reach in enumerate(REACH_BEAMS):
        near = (kinds == kind) & (distances <= reach)
        joined[near] = are_related(distances[near], kind, islands, beam)
    return label_pairs(len(resolved), pairs[joined])


def are_related(distances: np.ndarray, kind: int, islands: Islands, beam: PixelBeam) -> np.ndarray:
    """Take pairs, in beams, out to where chance would explain CHANCE_SHARE of those taken.

    So a crowded field joins less than a sparse one. `kind` counts a pair's resolved islands.
    """
    extended = int(islands.table["resolved"].sum())
    points = len(islands.table["resolved"]) - extended
    possible = (math.comb(points, 2), points * extended, math.comb(extended, 2))[kind]
    area = max(islands.area / beam.width**2, LEAST_SIDE_BEAMS**2)
    ordered = np.sort(distances)
    by_chance = possible * math.pi * ordered**2 / area
    limit = ordered[by_chance <= CHANCE_SHARE * np.arange(1, len(ordered) + 1)].max(initial=-1)
    return distances <= limit
