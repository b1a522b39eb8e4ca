"""A detector's boxes, as rows: `box` (left, top, right, bottom), `label`, `score` and `mask`.

A mask is a row of chances across its box. Without masks it has no columns.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.boxes import box_areas, box_iou, meeting
from rgscale.core.components import label_pairs, survivors
from rgscale.core.rows import Rows, best_of_each, concatenate, count, take

SAME_OBJECT_IOU, RIVAL_IOU = 0.5, 0.3


def distinct(found: Rows) -> Rows:
    """Best first, without those that repeat a better one of their class."""
    found = take(found, np.lexsort((*found["box"].T, found["label"], -found["score"])))
    pairs = meeting(found["box"])
    same = found["label"][pairs[:, 0]] == found["label"][pairs[:, 1]]
    repeats = same & (box_iou(*found["box"][pairs.T]) > SAME_OBJECT_IOU)
    return take(found, survivors(len(found["score"]), pairs[repeats]))


def agreed(views: Sequence[Rows]) -> Rows:
    """The detections of several views of one window, with boxes and scores averaged.

    A view that misses an object scores it as zero.
    """
    every = concatenate(views)
    found = distinct(every)
    same = found["label"][:, None] == every["label"]
    alike = same & (box_iou(found["box"][:, None], every["box"]) > SAME_OBJECT_IOU)
    votes = alike * every["score"]
    by_view = np.split(votes, np.cumsum([count(view) for view in views])[:-1], axis=1)
    score = np.mean([own.max(axis=1, initial=0) for own in by_view], axis=0)
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-9)
    box = np.einsum("ij,jk", shares, every["box"])  # BLAS's last bits would vary by processor.
    return found | {"box": box, "score": score}


def merged(found: Rows, least_score: float) -> Rows:
    """The paper's rule: touching detections of one class are merged, and of rivals the best is
    kept. `found` is best first. Boxes alone touch too easily to be rivals, so those must overlap.
    """
    found = take(found, found["score"] >= least_score)
    pairs = meeting(found["box"])
    same = found["label"][pairs[:, 0]] == found["label"][pairs[:, 1]]
    if found["mask"].shape[1]:
        touching = np.array([_masks_touch(take(found, pair)) for pair in pairs], bool)
    else:
        touching = same | (box_iou(*found["box"][pairs.T]) > RIVAL_IOU)
    kept = survivors(len(found["score"]), pairs[touching & ~same])
    groups = label_pairs(len(kept), pairs[touching & same & kept[pairs].all(axis=1)])
    best = best_of_each(groups, -found["score"])
    boxes = found["box"][best]
    np.minimum.at(boxes[:, :2], groups, found["box"][:, :2])
    np.maximum.at(boxes[:, 2:], groups, found["box"][:, 2:])
    whole = {"box": boxes, "label": found["label"][best], "score": found["score"][best]}
    return take(whole, kept[best])


def holding(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The smallest box round each point, or -1."""
    holder, tree = np.full(len(points), -1), KDTree(points)
    for index in np.argsort(-box_areas(boxes), kind="stable"):
        low, high = boxes[index, :2], boxes[index, 2:]
        near = np.array(tree.query_ball_point((low + high) / 2, max(high - low) / 2, np.inf), int)
        holder[near[((points[near] >= low) & (points[near] <= high)).all(axis=1)]] = index
    return holder


def _masks_touch(two: Rows) -> bool:
    side, points = math.isqrt(two["mask"].shape[1]), []
    cells = (two["box"][:, 2:] - two["box"][:, :2]) / side
    for box, cell, mask in zip(two["box"], cells, two["mask"], strict=True):
        points.append(box[:2] + (np.argwhere(mask.reshape(side, side) > 0.5)[:, ::-1] + 0.5) * cell)
    gaps = KDTree(points[0]).query(points[1], p=np.inf)[0]
    return bool(gaps.min(initial=np.inf) <= cells.max(axis=1).mean() + 0.5)
