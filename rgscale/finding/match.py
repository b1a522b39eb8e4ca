"""Which source holds a given position."""

import numpy as np
from scipy.spatial import KDTree

from rgscale.finding.sources import Sources


def holders(sources: Sources, positions: np.ndarray, reach: float, beam_width: float) -> np.ndarray:
    """For each (x, y): the source with emission within `reach`, or whose gap it is in, or -1."""
    table, pixels = sources.table, sources.islands.pixels
    holder = np.full(len(positions), -1)
    joined = np.flatnonzero(table["n_components"] > 1)
    if len(joined):
        distance, nearest = _tree(table["x"][joined], table["y"][joined]).query(positions)
        between = distance < np.hypot(*table["span"][joined[nearest]].T) / 3
        holder[between] = joined[nearest[between]]
    distance, nearest = _tree(pixels["x"], pixels["y"]).query(positions, distance_upper_bound=reach)
    near = np.isfinite(distance) & ((holder < 0) | (distance < beam_width / 3))
    holder[near] = sources.islands.table["source"][pixels["island"][nearest[near]]]
    return holder


def has_company(sources: Sources, positions: np.ndarray, reach: float) -> np.ndarray:
    """Whether more than one source lies within `reach` of each (x, y)."""
    distances, _ = _tree(sources.table["x"], sources.table["y"]).query(positions, 2)
    return distances[:, 1] < reach


def _tree(x: np.ndarray, y: np.ndarray) -> KDTree:
    return KDTree(np.column_stack([x, y]), balanced_tree=False)
