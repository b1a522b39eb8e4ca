"""Whose emission lies round each cutout's centre."""

import math

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.flags import DOUBTFUL_CHANCE
from rgscale.core.rows import Rows
from rgscale.core.stamps import SOURCE_BEAMS
from rgscale.finding.sources import Sources

# In a sparse field, nearby emission may be a lobe that was not joined, so it is left in. It is
# taken for a neighbour once chance would put this many as near: points as bright, or any islands.
POINTS_BY_CHANCE, ISLANDS_BY_CHANCE = 0.1, 0.5


def mark_boxes(sources: Sources, boxes: Rows, beam: PixelBeam) -> tuple[np.ndarray, Rows]:
    """How far each box's own source reaches in pixels, and the pixels that are its or others'.

    The marks are `box`, `x`, `y` and `own`, by ascending box.
    """
    islands, pixels = sources.islands.table, sources.islands.pixels
    centres = np.column_stack([islands["x"], islands["y"]])
    tree = KDTree(centres)
    of_island = _members(pixels["island"], len(centres))
    of_source = _members(islands["source"], len(sources.table["x"]))
    reaches, chosen, own = np.zeros(len(boxes["x"])), [], []
    for box, (x, y, source) in enumerate(zip(boxes["x"], boxes["y"], boxes["source"], strict=True)):
        parts = of_source[source] if source >= 0 else np.empty(0, int)
        if islands["resolved"][parts].any() and sources.table["p_chance"][source] > DOUBTFUL_CHANCE:
            # A doubtful point far off would swing the axis and shrink the view.
            parts = parts[islands["resolved"][parts]]
        mine = _joined(of_island, parts)
        reaches[box] = np.hypot(pixels["x"][mine] - x, pixels["y"][mine] - y).max(initial=0)
        radius = 1.7 * max(reaches[box], SOURCE_BEAMS * beam.width)
        near = np.array(tree.query_ball_point((x, y), radius, return_sorted=True), int)
        near = near[islands["source"][near] != source]
        area = math.pi * ((centres[near] - (x, y)) ** 2).sum(axis=1) / beam.width**2
        density = islands["density"][near] * ~islands["sidelobe"][near]
        strangers = ~islands["resolved"][near] & (density * area > POINTS_BY_CHANCE)
        strangers |= density.max(initial=0) * area > ISLANDS_BY_CHANCE
        others = _joined(of_island, near[strangers | islands["sidelobe"][near]])
        chosen.append(np.concatenate([mine, others]))
        own.append(np.arange(len(chosen[-1])) < len(mine))
    marked = np.concatenate([np.empty(0, int), *chosen])
    return reaches, {
        "box": np.repeat(np.arange(len(chosen), dtype=np.int32), [len(each) for each in chosen]),
        "x": pixels["x"][marked].astype(np.int32),
        "y": pixels["y"][marked].astype(np.int32),
        "own": np.concatenate([np.empty(0, bool), *own]),
    }


def _members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(1, count)))


def _joined(members: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
    return np.concatenate([np.empty(0, int), *(members[group] for group in groups)])
