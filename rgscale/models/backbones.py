"""Backbones: an image in, a flat vector out."""

from collections.abc import Callable

from keras import layers

from rgscale.models.blocks import Tensor, convolve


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
        image = convolve(image, filters, stride=2)
    return layers.Flatten()(image)


def compact(image: Tensor) -> Tensor:
    """Strided convolutions and residual pairs, pooled over position."""
    image = convolve(image, 16, side=5, stride=2)
    for filters in (32, 64, 96):
        image = convolve(image, filters, stride=2)
        residual = convolve(convolve(image, filters), filters, activation=None)
        image = layers.ReLU()(layers.Add()([image, residual]))
    pooled = [layers.GlobalAveragePooling2D()(image), layers.GlobalMaxPooling2D()(image)]
    return layers.Concatenate()(pooled)


BACKBONES: dict[str, Callable[[Tensor], Tensor]] = {
    "paper": paper,
    "small": small,
    "compact": compact,
}
