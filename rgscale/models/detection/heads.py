"""Heads: from features to guesses at boxes and their classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import initializers, layers, ops

from rgscale.models.blocks import RARE, Pyramid, Tensor, normalise
from rgscale.models.detection import boxes

_SMALL = initializers.RandomNormal(stddev=0.01)


class Guesses(NamedTuple):
    """Each is (batch, guesses, ...). An anchor is the box that a guess started from."""

    anchors: Tensor
    boxes: Tensor
    logits: Tensor

    @classmethod
    def unpacked(cls, packed: Tensor) -> "Guesses":
        return cls(packed[..., :4], packed[..., 4:8], packed[..., 8:])


class Apply(layers.Layer):
    """A function of tensors as one layer, so that it sees the batch's real size."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def call(self, tensors: list[Tensor]) -> Tensor:
        return self.function(*tensors)


def tower(width: int, depth: int, separable: bool) -> Callable[[Tensor], Tensor]:
    """Convolutions that all levels share. Each level is normalised apart."""
    kind = layers.SeparableConv2D if separable else layers.Conv2D
    steps = [kind(width, 3, padding="same") for _ in range(depth)]

    def run(x: Tensor) -> Tensor:
        for step in steps:
            x = normalise(step(x), "silu")
        return x

    return run


def dense_head(
    for_boxes: Pyramid, for_classes: Pyramid, logits: int, scales: int, shared: bool
) -> Guesses:
    """A guess for each anchor of each cell. The levels have `shared` weights, or their own."""
    anchors, answers, last = [], [], None
    for level, maps in for_boxes.items():
        if not (shared and last):
            last = [
                layers.Conv2D(3 * scales * n, 1, kernel_initializer=_SMALL, bias_initializer=bias)
                for n, bias in ((4, "zeros"), (logits, RARE))
            ]
        anchors.append(boxes.anchor_grid(level, maps.shape[1], scales))
        both = last[0](maps), last[1](for_classes[level])
        answers.append([layers.Reshape((len(anchors[-1]), -1))(answer) for answer in both])
    deltas, scores = (ops.concatenate(parts, axis=1) for parts in zip(*answers, strict=True))
    placed = ops.stop_gradient(0 * deltas) + np.concatenate(anchors)
    return Guesses(placed, boxes.moved(placed, deltas), scores)


def choose(guesses: Tensor, scores: Tensor, count: int, most_iou: float) -> Tensor:
    """The rows of `guesses`, which start with a box, that are best and lie apart."""

    def best(guesses: Tensor, scores: Tensor) -> Tensor:
        return boxes.gather(guesses, boxes.best_apart(guesses[..., :4], scores, count, most_iou))

    return Apply(best)([ops.stop_gradient(guesses), ops.stop_gradient(scores)])


def align_regions(pyramid: Pyramid, regions: Tensor, side: int) -> Tensor:
    """RoIAlign: (batch, regions, side, side, width), each from the level that suits its size."""
    first, last = min(pyramid), max(pyramid)

    def sample(regions: Tensor, *levels: Tensor) -> Tensor:
        count, size = regions.shape[1], ops.sqrt(boxes.area(boxes.sides(regions)) + 1)
        suited = ops.clip(ops.round(ops.log2(size / 7)), first, last)
        total = 0
        for level, maps in enumerate(levels, first):
            cells, width = maps.shape[2:]
            down, across = boxes.samplers(regions / 2**level, cells, side)
            down = down * ops.cast(suited == level, "float32")[..., None, None]
            flat = ops.reshape(maps, (-1, cells, cells * width))
            rows = ops.matmul(ops.reshape(down, (-1, count * side, cells)), flat)
            rows = ops.transpose(ops.reshape(rows, (-1, side, cells, width)), (0, 2, 1, 3))
            rows = ops.reshape(rows, (-1, cells, side * width))
            total = total + ops.matmul(ops.reshape(across, (-1, side, cells)), rows)
        return ops.transpose(ops.reshape(total, (-1, count, side, side, width)), (0, 1, 3, 2, 4))

    return Apply(sample)([regions, *pyramid.values()])


def region_head(pyramid: Pyramid, regions: Tensor, classes: int, width: int) -> Guesses:
    """Each proposed region refined, and classed with background first."""
    x = layers.Reshape((regions.shape[1], -1))(align_regions(pyramid, regions, 7))
    for _ in range(2):
        x = layers.Dense(width, "relu")(x)
    deltas, logits = (layers.Dense(n, kernel_initializer=_SMALL)(x) for n in (4, classes + 1))
    return Guesses(regions, boxes.moved(regions, 0.2 * deltas), logits)


def mask_head(pyramid: Pyramid, regions: Tensor, side: int, depth: int) -> Tensor:
    """The logits of a mask across each region, twice `side` across, in a row."""
    aligned = align_regions(pyramid, regions, side)
    count, width = aligned.shape[1], aligned.shape[-1]
    x = ops.reshape(aligned, (-1, side, side, width))
    for _ in range(depth):
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
    x = layers.Conv2D(1, 1)(layers.Conv2DTranspose(width, 2, 2, activation="relu")(x))
    return ops.reshape(x, (-1, count, 4 * side**2))


def set_head(vectors: Sequence[Tensor], classes: int, crop: int) -> list[Guesses]:
    """A box and a class, with background first, straight from each vector."""
    width = vectors[0].shape[-1]
    steady, name = layers.LayerNormalization(), layers.Dense(classes + 1)
    steps = [layers.Dense(width, "relu"), layers.Dense(width, "relu")]
    last = layers.Dense(4, kernel_initializer=_SMALL)
    guesses = []
    for x in map(steady, vectors):
        raw = last(steps[1](steps[0](x)))
        placed = boxes.around(ops.sigmoid(raw[..., :2]), ops.sigmoid(raw[..., 2:] - 1.5)) * crop
        whole = ops.stop_gradient(0 * raw) + np.array([0, 0, crop, crop], np.float32)
        guesses.append(Guesses(whole, placed, name(x)))
    return guesses
