"""Sortino et al.'s eight detectors, each a short composition of the kit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import keras
from keras import ops

from rgscale.models.architecture import FinderDesign
from rgscale.models.blocks import Tensor, convolve, join, pool
from rgscale.models.detection import backbones, boxes, heads, losses, matchers, necks, transformers
from rgscale.models.detection.heads import Guesses
from rgscale.models.detection.losses import Loss, stage_loss


class Detector(NamedTuple):
    answer: Tensor  # For each guess: its box, the chance of each class, and any mask.
    stages: dict[str, tuple[Guesses, Loss]]


def rcnn(image: Tensor, design: FinderDesign) -> Detector:
    width, hidden, regions, kept = (256, 1024, 512, 100) if design.published else (32, 128, 32, 16)
    pyramid = necks.feature_pyramid(backbones.resnet(image, design.resnet), width)
    shared = heads.tower(width, 1, separable=False)
    scanned = pyramid | ({6: pool(pyramid[5], 1)} if design.published else {})
    scanned = {level: shared(maps) for level, maps in scanned.items()}
    proposed = heads.dense_head(scanned, scanned, 1, scales=1, shared=True)
    chosen = heads.choose(proposed.boxes, proposed.logits[..., 0], regions, 0.7)
    refined = heads.region_head(pyramid, chosen, len(design.classes), hidden)
    fit = 1.0, losses.corner_error
    stages = {
        "proposals": (
            proposed,
            stage_loss(matchers.by_overlap(0.3, 0.6), (1, losses.any_object), fit),
        ),
        "regions": (
            refined,
            stage_loss(
                matchers.by_overlap(0.5, 0.5, False), (2, losses.class_or_background(0.5)), fit
            ),
        ),
    }
    answer = join(refined.boxes, ops.softmax(refined.logits)[..., 1:])
    if design.mask_side:
        answer = heads.choose(answer, ops.max(answer[..., 4:], axis=-1), kept, 0.5)
        found = answer[..., :4]
        drawn = heads.mask_head(pyramid, found, design.mask_side // 2, 4 if design.published else 2)
        stages["masks"] = Guesses(found, found, drawn), losses.mask_loss
        answer = join(answer, ops.sigmoid(drawn))
    return Detector(answer, stages)


def _yolo_head(pyramid: dict[int, Tensor], design: FinderDesign, activation: str) -> Guesses:
    widen = 2 if design.published else 1
    maps = {n: convolve(x, widen * x.shape[-1], 3, 1, activation) for n, x in pyramid.items()}
    return heads.dense_head(maps, maps, len(design.classes) + 1, scales=1, shared=False)


def _yolo_answer(guesses: Guesses) -> Tensor:
    chances = ops.sigmoid(guesses.logits)
    return join(guesses.boxes, chances[..., :1] * chances[..., 1:])


def _yolo_loss(matcher: matchers.Matcher, weight: float = 1) -> Loss:
    fit = losses.overlap_error(boxes.complete_iou)
    return stage_loss(matcher, (weight, losses.confidence_and_class), (2.5 * weight, fit))


def yolov4(image: Tensor, design: FinderDesign) -> Detector:
    plan, width = (
        ((32, (1, 2, 8, 8, 4), 1), 128) if design.published else ((8, (1, 1, 2, 1), 2), 32)
    )

    def block(x: Tensor, filters: int) -> Tensor:
        for side in (1, 3, 1, 3, 1) if design.published else (1, 3):
            x = convolve(x, filters << (design.published and side > 1), side, 1, "leaky_relu")
        return x

    pyramid = backbones.csp_darknet(image, *plan)
    pyramid, _ = necks.path_aggregation(pyramid, width, block, "leaky_relu")
    guesses = _yolo_head(pyramid, design, "leaky_relu")
    return Detector(_yolo_answer(guesses), {"cells": (guesses, _yolo_loss(matchers.by_cell))})


def yolov7(image: Tensor, design: FinderDesign) -> Detector:
    plan, width = ((16, 32), (0, 64, 96, 64), 1), 24
    if design.published:
        plan, width = ((32, 64, 64, 128), (256, 512, 1024, 1024), 2), 128  # type: ignore[assignment]
    pyramid = backbones.elan_net(image, *plan)
    pyramid, midway = necks.path_aggregation(pyramid, width, backbones.elan, "silu")
    lead = _yolo_head(pyramid, design, "silu")
    # The auxiliary head's labels are coarser, and come from the lead head's boxes.
    auxiliary = _yolo_head(midway, design, "silu")._replace(anchors=ops.stop_gradient(lead.boxes))
    stages = {
        "lead": (lead, _yolo_loss(matchers.by_transport)),
        "auxiliary": (auxiliary, _yolo_loss(matchers.by_overlap(0.6, 0.6), 0.25)),
    }
    return Detector(_yolo_answer(lead), stages)


def efficientdet(image: Tensor, design: FinderDesign, phi: int) -> Detector:
    """`phi` scales the backbone, the neck and the heads together."""
    wide, deep = {1: (1.0, 1.1), 2: (1.1, 1.2)}[phi]
    width, repeats, depth, top = 64 + 24 * phi, 3 + phi, 3, 7
    if not design.published:
        wide, deep, width, repeats, depth, top = 0.3 * wide, deep - 0.85, 16 + 8 * phi, phi, 1, 5
    pyramid = necks.bidirectional(backbones.efficientnet(image, wide, deep), width, repeats, top)
    towers = (heads.tower(width, depth, separable=True) for _ in range(2))
    for_boxes, for_classes = ({n: tower(x) for n, x in pyramid.items()} for tower in towers)
    guesses = heads.dense_head(for_boxes, for_classes, len(design.classes), scales=3, shared=True)
    loss = stage_loss(matchers.by_overlap(0.4, 0.5), (1, losses.focal), (1, losses.corner_error))
    return Detector(join(guesses.boxes, ops.sigmoid(guesses.logits)), {"anchors": (guesses, loss)})


def _set_prediction(vectors: list[Tensor], design: FinderDesign) -> Detector:
    guesses = heads.set_head(vectors, len(design.classes), design.crop)
    terms = (
        (1, losses.class_or_background(0.1)),
        (5, losses.corner_error),
        (2, losses.overlap_error(boxes.generalised_iou)),
    )
    loss = stage_loss(matchers.one_to_one, *terms)
    answer = join(guesses[-1].boxes, ops.softmax(guesses[-1].logits)[..., 1:])
    return Detector(answer, {f"layer{n}": (each, loss) for n, each in enumerate(guesses)})


def detr(image: Tensor, design: FinderDesign) -> Detector:
    level, sizes = (5, (256, 8, 2048, 6, 100)) if design.published else (4, (64, 4, 128, 2, 16))
    maps = backbones.resnet(image, design.resnet)[level]
    return _set_prediction(transformers.encoder_decoder(maps, transformers.Sizes(*sizes)), design)


def yolos(image: Tensor, design: FinderDesign) -> Detector:
    sizes = (192, 3, 768, 12, 100) if design.published else (72, 3, 144, 4, 16)
    return _set_prediction([transformers.encoder_only(image, transformers.Sizes(*sizes))], design)


DETECTORS: dict[str, Callable[[Tensor, FinderDesign], Detector]] = {
    "mask-rcnn": rcnn,
    "faster-rcnn": rcnn,
    "yolov4": yolov4,
    "yolov7": yolov7,
    "efficientdet-d1": partial(efficientdet, phi=1),
    "efficientdet-d2": partial(efficientdet, phi=2),
    "detr": detr,
    "yolos": yolos,
}


def build_detector(design: FinderDesign) -> tuple[keras.Model, dict[str, Loss]]:
    """The network, and the loss of each output but `answer`."""
    image = keras.Input(design.shape)
    answer, stages = DETECTORS[design.network](image, design)
    outputs = {name: join(*guesses) for name, (guesses, _) in stages.items()}
    network = keras.Model(image, {"answer": answer, **outputs})
    return network, {name: loss for name, (_, loss) in stages.items()}
