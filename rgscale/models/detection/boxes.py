"""Boxes as tensors, whose last axis is left, top, right and bottom in pixels."""

import math

import numpy as np
from keras import ops

from rgscale.models.blocks import Tensor

ANCHOR_STRIDES = 3  # An anchor's side, in strides of its level.
_TINY = 1e-6


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def around(centre: Tensor, size: Tensor) -> Tensor:
    return ops.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def _shared_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    high = ops.minimum(first[..., 2:], second[..., 2:])
    shared = area(ops.relu(high - ops.maximum(first[..., :2], second[..., :2])))
    return shared, area(sides(first)) + area(sides(second)) - shared + _TINY


def _hull(first: Tensor, second: Tensor) -> Tensor:
    high = ops.maximum(first[..., 2:], second[..., 2:])
    return high - ops.minimum(first[..., :2], second[..., :2])


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    return shared / union


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    return shared / union + union / (area(_hull(first, second)) + _TINY) - 1


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap, apart = iou(first, second), ops.sum((centres(first) - centres(second)) ** 2, -1)
    one, other = (ops.arctan(s[..., 0] / (s[..., 1] + _TINY)) for s in map(sides, (first, second)))
    shape = 4 / math.pi**2 * (one - other) ** 2
    weight = ops.stop_gradient(shape / (1 - overlap + shape + _TINY))
    return overlap - apart / (ops.sum(_hull(first, second) ** 2, -1) + _TINY) - weight * shape


def moved(anchors: Tensor, deltas: Tensor) -> Tensor:
    size = sides(anchors)
    scale = ops.exp(ops.clip(deltas[..., 2:], -4, 4))
    return around(centres(anchors) + deltas[..., :2] * size, size * scale)


def anchor_grid(level: int, cells: int, scales: int) -> np.ndarray:
    """Three shapes at each of `scales` sizes, for each cell in row order."""
    stride = 2**level
    size = ANCHOR_STRIDES * stride * 2 ** (np.arange(scales) / scales)
    half = (size[:, None, None] * np.sqrt([[0.5, 2.0], [1.0, 1.0], [2.0, 0.5]]) / 2).reshape(-1, 2)
    middle = (np.indices((cells, cells))[::-1].reshape(2, -1).T[:, None] + 0.5) * stride
    return np.concatenate([middle - half, middle + half], -1).reshape(-1, 4).astype(np.float32)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """The rows `index` (batch, m) of `values` (batch, n, ...)."""
    offsets = ops.arange(ops.shape(values)[0], dtype="int32")[:, None] * values.shape[1]
    flat = ops.reshape(values, (-1, *values.shape[2:]))
    return ops.take(flat, ops.cast(index, "int32") + offsets, axis=0)


def best_apart(boxes: Tensor, scores: Tensor, count: int, most_iou: float) -> Tensor:
    """The best `count` boxes that no better one overlaps: suppression with fixed shapes."""
    scores, order = ops.top_k(scores, min(8 * count, scores.shape[1]))
    boxes = gather(boxes, order)
    better = np.triu(np.ones((order.shape[1],) * 2, np.float32), 1)
    overlap = ops.max(iou(boxes[:, :, None], boxes[:, None]) * better, axis=1)
    merit = scores - 1e3 * ops.cast(overlap > most_iou, "float32")
    return gather(order, ops.top_k(merit, count)[1])


def samplers(boxes: Tensor, cells: int, side: int) -> tuple[Tensor, Tensor]:
    """Matrices (..., side, cells) that interpolate a map's rows and columns across each box.

    The boxes are in cells of the map.
    """
    steps = (np.arange(side, dtype=np.float32) + 0.5) / side
    middles = np.arange(cells, dtype=np.float32) + 0.5
    rows, columns = (
        boxes[..., axis : axis + 1] + sides(boxes)[..., axis : axis + 1] * steps for axis in (1, 0)
    )
    down, across = (ops.relu(1 - ops.abs(at[..., None] - middles)) for at in (rows, columns))
    return down, across
