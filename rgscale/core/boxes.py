"""Boxes, whose last axis is left, top, right and bottom. Pixel n runs from n to n + 1."""

import numpy as np
from scipy.spatial import KDTree


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1))


def boxes_of(owners: np.ndarray, count: int) -> np.ndarray:
    """The box of each object in a map of one more than each pixel's. An absent one's is empty."""
    from scipy.ndimage import find_objects

    boxes = np.zeros((count, 4))
    for box, found in zip(boxes, find_objects(owners, count), strict=False):
        if found:
            box[:] = found[1].start, found[0].start, found[1].stop, found[0].stop
    return boxes


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    high = np.minimum(first[..., 2:], second[..., 2:])
    shared = np.maximum(high - np.maximum(first[..., :2], second[..., :2]), 0).prod(axis=-1)
    return np.asarray(shared / (box_areas(first) + box_areas(second) - shared + 1e-9))


def meeting(boxes: np.ndarray) -> np.ndarray:
    """The pairs of boxes that touch, by ascending first and then second member."""
    centres, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = 2 * halves.max(initial=0)
    pairs = KDTree(centres).query_pairs(reach, np.inf, output_type="ndarray")
    pairs = pairs[(abs(np.subtract(*centres[pairs.T])) <= halves[pairs].sum(axis=1)).all(axis=1)]
    return pairs[np.lexsort(pairs.T[::-1])]
