"""Whose emission lies round each cutout's centre."""

import math

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.flags import DOUBTFUL_CHANCE
from rgscale.core.rows import Rows, runs
from rgscale.core.stamps import SOURCE_BEAMS
from rgscale.finding.sources import Sources

# In a sparse field, nearby emission may be a lobe that was not joined, so it is left in. It is
# taken for a neighbour once chance would put this many as near: points as bright, or any islands.
POINTS_BY_CHANCE, ISLANDS_BY_CHANCE = 0.1, 0.5


class Members:
    """The items of each group, to look up many times."""

    def __init__(self, labels: np.ndarray, groups: int) -> None:
        self._order, self._sizes = (
            np.argsort(labels, kind="stable"),
            np.bincount(labels, None, groups),
        )
        self._starts = np.cumsum(self._sizes) - self._sizes

    def of(self, groups: np.ndarray) -> np.ndarray:
        if len(groups) < 2:  # The usual case, and far quicker.
            start, size = (
                (self._starts[groups[0]], self._sizes[groups[0]]) if len(groups) else (0, 0)
            )
            return self._order[start : start + size]
        return self._order[runs(self._starts[groups], self._sizes[groups])]


class Marker:
    def __init__(self, sources: Sources, beam: PixelBeam) -> None:
        self._sources, self._beam, islands = sources, beam, sources.islands.table
        self._centres = np.column_stack([islands["x"], islands["y"]])
        self._tree = KDTree(self._centres)
        self._pixels = Members(sources.islands.pixels["island"], len(self._centres))
        self.islands = Members(islands["source"], len(sources.table["x"]))

    def mark(self, x: float, y: float, source: int) -> tuple[float, Rows]:
        """The source's reach in pixels, and the `x` and `y` that are its `own` or others'."""
        islands, pixels = self._sources.islands.table, self._sources.islands.pixels
        parts, width = self.islands.of(np.array([source] * (source >= 0), int)), self._beam.width
        if (
            islands["resolved"][parts].any()
            and self._sources.table["p_chance"][source] > DOUBTFUL_CHANCE
        ):
            # A doubtful point far off would swing the axis and shrink the view.
            parts = parts[islands["resolved"][parts]]
        mine = self._pixels.of(parts)
        reach = np.hypot(pixels["x"][mine] - x, pixels["y"][mine] - y).max(initial=0)
        radius = 1.7 * max(reach, SOURCE_BEAMS * width)
        near = np.array(self._tree.query_ball_point((x, y), radius, return_sorted=True), int)
        near = near[islands["source"][near] != source]
        area = math.pi * ((self._centres[near] - (x, y)) ** 2).sum(axis=1) / width**2
        density = islands["density"][near] * ~islands["sidelobe"][near]
        strangers = ~islands["resolved"][near] & (density * area > POINTS_BY_CHANCE)
        strangers |= density.max(initial=0) * area > ISLANDS_BY_CHANCE
        marked = np.concatenate(
            [mine, self._pixels.of(near[strangers | islands["sidelobe"][near]])]
        )
        own = np.arange(len(marked)) < len(mine)
        return reach, {"x": pixels["x"][marked], "y": pixels["y"][marked], "own": own}
