"""One source in several overlapping fields: which rows are it, and which shows it best."""

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.components import label_pairs, survivors
from rgscale.core.flags import Flag
from rgscale.core.rows import Rows, best_of_each

ROOM_BEAMS = 3


def flaws(rows: Rows, points: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, ...]:
    """Costs that rank each group's rows, the weightiest first. `points` are in arcsec.

    A field that has no room for the group's largest sighting may be showing one lobe of it.
    """
    size = np.nan_to_num(rows["size"])
    largest = best_of_each(group, -size, rows["field"])[np.unique(group, return_inverse=True)[1]]
    reach = np.linalg.norm(points - points[largest], axis=1) + size[largest] / 2
    cramped = ~(rows["margin"] >= reach + ROOM_BEAMS * rows["beam_major"])
    flagged = (rows["flags"] & flag.value for flag in (Flag.OUTSIDE, Flag.NO_EMISSION, Flag.EDGE))
    return *flagged, cramped, -size * cramped, rows["rms"], rows["field"]


def first_sightings(rows: Rows, points: np.ndarray, islands: Rows) -> np.ndarray:
    """Which rows to keep. Each island has its `row`, its `point` and its `reach`.

    Rows of different fields are one source if any of their islands coincide.
    """
    row, point = islands["row"], islands["point"]
    beam = rows["beam_major"][row]
    near = KDTree(point).query_ball_point(point, np.maximum(beam, islands["reach"]))
    first = np.repeat(np.arange(len(near)), [len(found) for found in near])
    second = np.array([island for found in near for island in found], int)
    same = np.linalg.norm(point[first] - point[second], axis=1) <= beam[first]
    # Further off, it may be a piece of a wide island, but a point there is another source.
    same |= islands["reach"][second] > 0
    same &= rows["field"][row[first]] != rows["field"][row[second]]
    pairs = np.column_stack([row[first], row[second]])[same]
    rank = np.argsort(np.lexsort(flaws(rows, points, label_pairs(len(points), pairs))[::-1]))
    pairs = np.where((rank[pairs[:, 0]] < rank[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    return survivors(len(points), pairs[np.argsort(rank[pairs[:, 0]], kind="stable")])
