"""What each stage of a detector is trained on.

The truth is (batch, objects, 5 + MASK_SIDE**2): a box, a label or -1, and a mask across the box.
"""

import math
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import ops

from rgscale.core.scenes import MASK_SIDE
from rgscale.models.blocks import Tensor
from rgscale.models.detection import boxes
from rgscale.models.detection.heads import Guesses
from rgscale.models.detection.matchers import Match, Matcher, Truth, by_overlap, one_to_one

Loss = Callable[[Tensor, Tensor], Tensor]
# From the guesses, the object that each is matched to, and the match, to one number.
Term = Callable[[Guesses, Truth, Match], Tensor]


def stage_loss(matcher: Matcher, *terms: tuple[float, Term]) -> Loss:
    def loss(targets: Tensor, packed: Tensor) -> Tensor:
        truth = _truth(targets)
        match = matcher(Guesses.unpacked(ops.stop_gradient(packed)), truth)
        wanted = Truth(*(boxes.gather(values, match.index) for values in truth))
        return sum(weight * term(Guesses.unpacked(packed), wanted, match) for weight, term in terms)

    # Compiled, its many small operations fuse. The Hungarian match calls SciPy, so it cannot be.
    return tf.function(loss, jit_compile=matcher is not one_to_one, autograph=False)


def corner_error(guesses: Guesses, wanted: Truth, match: Match) -> Tensor:
    size = ops.tile(boxes.sides(guesses.anchors), (1, 1, 2)) + 1
    return _mean(ops.sum(ops.abs(guesses.boxes - wanted.boxes) / size, -1), match.positive)


def overlap_error(overlap: Callable[[Tensor, Tensor], Tensor]) -> Term:
    return lambda guesses, wanted, match: _mean(
        1 - overlap(guesses.boxes, wanted.boxes), match.positive
    )


def any_object(guesses: Guesses, _: Truth, match: Match) -> Tensor:
    """A proposal's. It weighs negatives as sampling them would, but the harder ones more."""
    errors = ops.binary_crossentropy(match.positive, guesses.logits[..., 0], from_logits=True)
    hardness = ops.stop_gradient(ops.sigmoid(guesses.logits[..., 0])) + 0.01
    return _mean(errors, match.positive) + _mean(errors, match.negative * hardness)


def class_or_background(background_weight: float) -> Term:
    def term(guesses: Guesses, wanted: Truth, match: Match) -> Tensor:
        labels = (wanted.labels + 1) * ops.cast(match.positive, "int32")
        errors = ops.sparse_categorical_crossentropy(labels, guesses.logits, from_logits=True)
        return _mean(errors, match.positive + background_weight * match.negative)

    return term


def focal(guesses: Guesses, wanted: Truth, match: Match) -> Tensor:
    classes = guesses.logits.shape[-1]
    targets = ops.one_hot(ops.maximum(wanted.labels, 0), classes) * match.positive[..., None]
    errors = keras.losses.binary_focal_crossentropy(
        targets, guesses.logits, apply_class_balancing=True, gamma=1.5, from_logits=True
    )
    return classes * _mean(errors * (match.positive + match.negative), 1, match.positive)


def confidence_and_class(guesses: Guesses, wanted: Truth, match: Match) -> Tensor:
    """YOLO's: the first logit learns the box's IoU, and the others, weighed double, its class."""
    overlap = ops.stop_gradient(boxes.iou(guesses.boxes, wanted.boxes)) * match.positive
    sure = ops.binary_crossentropy(overlap, guesses.logits[..., 0], from_logits=True)
    targets = ops.one_hot(ops.maximum(wanted.labels, 0), guesses.logits.shape[-1] - 1)
    named = ops.binary_crossentropy(targets, guesses.logits[..., 1:], from_logits=True)
    counted = sure * (match.positive + match.negative) + 2 * ops.sum(named, -1) * match.positive
    return _mean(counted, 1, match.positive)


def mask_loss(targets: Tensor, packed: Tensor) -> Tensor:
    guesses, truth = Guesses.unpacked(packed), _truth(targets)
    match = by_overlap(0.5, 0.5, rescue=False)(guesses, truth)
    wanted = boxes.gather(targets, match.index)
    corner, size = (ops.tile(v, (1, 1, 2)) for v in (wanted[..., :2], boxes.sides(wanted[..., :4])))
    within = (guesses.anchors - corner) / (size + 1e-6) * MASK_SIDE
    down, across = boxes.samplers(within, MASK_SIDE, math.isqrt(guesses.logits.shape[-1]))
    masks = ops.reshape(wanted[..., 5:], (-1, wanted.shape[1], MASK_SIDE, MASK_SIDE))
    masks = ops.matmul(ops.matmul(down, masks), ops.transpose(across, (0, 1, 3, 2)))
    masks = ops.reshape(masks, (-1, *guesses.logits.shape[1:]))
    errors = ops.binary_crossentropy(masks, guesses.logits, from_logits=True)
    return _mean(ops.mean(errors, -1), match.positive)


def _truth(targets: Tensor) -> Truth:
    return Truth(targets[..., :4], ops.cast(targets[..., 4], "int32"))


def _mean(values: Tensor, weights: Tensor, over: Tensor = None) -> Tensor:
    return ops.sum(values * weights) / ops.maximum(ops.sum(weights if over is None else over), 1)
