"""Which source holds a given position."""

import numpy as np
from scipy.spatial import KDTree

from rgscale.finding.sources import Sources


class Matcher:
    def __init__(self, sources: Sources) -> None:
        self._sources, table, pixels = sources, sources.table, sources.islands.pixels
        self._joined = np.flatnonzero(table["n_components"] > 1)
        self._centres, self._pixels = _tree(table["x"], table["y"]), _tree(pixels["x"], pixels["y"])
        self._gaps = _tree(table["x"][self._joined], table["y"][self._joined])

    def holders(self, positions: np.ndarray, reach: float, beam_width: float) -> np.ndarray:
        """For each (x, y): the source with emission in `reach`, or whose gap it is in, or -1."""
        table, islands = self._sources
        holder = np.full(len(positions), -1)
        if len(self._joined):
            distance, nearest = self._gaps.query(positions)
            between = distance < np.hypot(*table["span"][self._joined[nearest]].T) / 3
            holder[between] = self._joined[nearest[between]]
        distance, nearest = self._pixels.query(positions, distance_upper_bound=reach)
        near = np.isfinite(distance) & ((holder < 0) | (distance < beam_width / 3))
        holder[near] = islands.table["source"][islands.pixels["island"][nearest[near]]]
        return holder

    def has_company(self, positions: np.ndarray, reach: float) -> np.ndarray:
        """Whether more than one source lies within `reach` of each (x, y)."""
        return np.asarray(self._centres.query(positions, 2)[0][:, 1] < reach)


def _tree(x: np.ndarray, y: np.ndarray) -> KDTree:
    return KDTree(np.column_stack([x, y]), balanced_tree=False)
