"""Matchers: which true object, if any, each guess should learn to find."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops
from scipy.optimize import linear_sum_assignment

from rgscale.models.blocks import Tensor
from rgscale.models.detection import boxes
from rgscale.models.detection.heads import Guesses


class Truth(NamedTuple):
    """Each is (batch, objects, ...). Padding has the label -1."""

    boxes: Tensor
    labels: Tensor


class Match(NamedTuple):
    """Each is (batch, guesses). A guess that is neither positive nor negative is left alone."""

    index: Tensor
    positive: Tensor
    negative: Tensor


Matcher = Callable[[Guesses, Truth], Match]


def by_overlap(low: float, high: float, rescue: bool = True) -> Matcher:
    """By the anchor's IoU. With `rescue`, every object also gets its best anchor."""

    def match(guesses: Guesses, truth: Truth) -> Match:
        overlap = _each_pair(boxes.iou, guesses.anchors, truth)
        eligible = overlap >= high
        if rescue:
            eligible |= (overlap >= ops.max(overlap, axis=1, keepdims=True)) & (overlap > 0)
        return _best(eligible, overlap, truth, ops.max(overlap, axis=2) < low)

    return match


def by_cell(guesses: Guesses, truth: Truth) -> Match:
    """YOLO's: the anchors of a like shape, in the cell that holds the object's centre."""
    size, true_size = boxes.sides(guesses.anchors)[:, :, None], boxes.sides(truth.boxes)[:, None]
    shared = boxes.area(ops.minimum(size, true_size))
    likeness = shared / (boxes.area(size) + boxes.area(true_size) - shared)
    likeness = ops.where(_cells_away(guesses, truth) <= 0.5, likeness, 0)
    least = ops.clip(ops.max(likeness, axis=1, keepdims=True), 1e-6, 0.213)
    wide_of_all = ops.max(_each_pair(boxes.iou, guesses.boxes, truth), axis=2) < 0.7
    return _best(likeness >= least, likeness, truth, wide_of_all)


def by_transport(guesses: Guesses, truth: Truth) -> Match:
    """SimOTA: each object takes its best nearby guesses, and more of them the better they are."""
    near = _cells_away(guesses, truth) <= 1.5
    overlap = ops.where(near, _each_pair(boxes.iou, guesses.boxes, truth), 0)
    chances = ops.sigmoid(guesses.logits[..., :1]) * ops.sigmoid(guesses.logits[..., 1:])
    merit = 0.5 * ops.log(_of_true_class(chances, truth) + 1e-8) + 3 * ops.log(overlap + 1e-8)
    best_overlaps, best_merits = (
        ops.top_k(ops.transpose(values, (0, 2, 1)), 10)[0] for values in (overlap, merit)
    )
    count = ops.cast(ops.clip(ops.sum(best_overlaps, axis=2, keepdims=True), 1, 10), "int32")
    least = ops.transpose(ops.take_along_axis(best_merits, count - 1, axis=2), (0, 2, 1))
    return _best((merit >= least) & (overlap > 0), merit, truth, True)


def one_to_one(guesses: Guesses, truth: Truth) -> Match:
    """The Hungarian assignment, on the same terms as the loss."""
    import tensorflow as tf  # Keras has no way of its own to call SciPy within a training step.

    crop = guesses.anchors[:, :, None, 2]
    merit = _of_true_class(ops.softmax(guesses.logits)[..., 1:], truth)
    merit += 2 * _each_pair(boxes.generalised_iou, guesses.boxes, truth)
    merit -= 5 * _each_pair(lambda a, b: ops.sum(ops.abs(a - b), -1), guesses.boxes, truth) / crop
    chosen = tf.numpy_function(_assign, [merit, truth.labels >= 0], tf.bool, stateful=False)
    return _best(tf.ensure_shape(chosen, merit.shape), merit, truth, True)


def _assign(merits: np.ndarray, real: np.ndarray) -> np.ndarray:
    chosen = np.zeros(merits.shape, bool)
    for image, merit in enumerate(np.nan_to_num(merits)):
        objects = np.flatnonzero(real[image])
        guess, taken = linear_sum_assignment(merit[:, objects], maximize=True)
        chosen[image, guess, objects[taken]] = True
    return chosen


def _each_pair(measure: Callable[..., Tensor], guessed: Tensor, truth: Truth) -> Tensor:
    return measure(guessed[:, :, None], truth.boxes[:, None])


def _of_true_class(chances: Tensor, truth: Truth) -> Tensor:
    wanted = ops.one_hot(ops.maximum(truth.labels, 0), chances.shape[-1])
    return ops.matmul(chances, ops.transpose(wanted, (0, 2, 1)))


def _cells_away(guesses: Guesses, truth: Truth) -> Tensor:
    strides = ops.sqrt(boxes.area(boxes.sides(guesses.anchors))) / boxes.ANCHOR_STRIDES
    steps = boxes.centres(guesses.anchors)[:, :, None] - boxes.centres(truth.boxes)[:, None]
    return ops.max(ops.abs(steps), axis=-1) / strides[..., None] - 1e-4


def _best(eligible: Tensor, merit: Tensor, truth: Truth, may_be_negative: Tensor) -> Match:
    eligible &= (truth.labels >= 0)[:, None]
    positive = ops.any(eligible, axis=2)
    negative = ops.logical_and(ops.logical_not(positive), may_be_negative)
    index = ops.argmax(ops.where(eligible, merit, -1e9), axis=2)
    return Match(index, ops.cast(positive, "float32"), ops.cast(negative, "float32"))
