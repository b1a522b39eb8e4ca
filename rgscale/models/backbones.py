"""Backbones: an image in, a flat vector out."""

from collections.abc import Callable
from typing import Any

from keras import layers

Tensor = Any


def paper(image: Tensor) -> Tensor:
    """Brand et al.'s five wide convolutions."""
    for filters, side, repeats in ((64, 14, 1), (128, 7, 2), (256, 7, 2)):
        for _ in range(repeats):
            image = layers.Conv2D(filters, side, padding="same", activation="relu")(image)
        image = layers.MaxPooling2D()(image)
    return layers.Flatten()(image)


def small(image: Tensor) -> Tensor:
    """The paper's plan in miniature. It keeps the flatten, so that orientation matters."""
    for filters in (8, 16, 32, 32):
        image = layers.ReLU()(_convolve(image, filters, stride=2))
    return layers.Flatten()(image)


def compact(image: Tensor) -> Tensor:
    """Strided convolutions and residual pairs, pooled over position."""
    image = layers.ReLU()(_convolve(image, 16, stride=2, side=5))
    for filters in (32, 64, 96):
        image = layers.ReLU()(_convolve(image, filters, stride=2))
        residual = _convolve(layers.ReLU()(_convolve(image, filters)), filters)
        image = layers.ReLU()(layers.Add()([image, residual]))
    pooled = [layers.GlobalAveragePooling2D()(image), layers.GlobalMaxPooling2D()(image)]
    return layers.Concatenate()(pooled)


def _convolve(image: Tensor, filters: int, stride: int = 1, side: int = 3) -> Tensor:
    image = layers.Conv2D(filters, side, stride, padding="same", use_bias=False)(image)
    # An epoch can be 15 steps, too few for the default momentum to settle before validation.
    return layers.BatchNormalization(momentum=0.9)(image)


BACKBONES: dict[str, Callable[[Tensor], Tensor]] = {
    "paper": paper,
    "small": small,
    "compact": compact,
}
