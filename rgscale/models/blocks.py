"""The small pieces that every network is built from."""

import math
from typing import Any

from keras import initializers, layers, ops

Tensor = Any
Pyramid = dict[int, Tensor]  # Feature maps by level: level n has a stride of 2**n.

RARE = initializers.Constant(-math.log(99))  # Starts a sigmoid at one in a hundred.


def convolve(
    image: Tensor, filters: int, side: int = 3, stride: int = 1, activation: str | None = "relu"
) -> Tensor:
    image = layers.Conv2D(filters, side, stride, padding="same", use_bias=False)(image)
    return normalise(image, activation)


def normalise(image: Tensor, activation: str | None, name: str | None = None) -> Tensor:
    # An epoch can be 15 steps, too few for the default momentum to settle before validation.
    image = layers.BatchNormalization(momentum=0.9, name=name)(image)
    return layers.Activation(activation)(image) if activation else image


def pool(image: Tensor, side: int = 2, stride: int = 2) -> Tensor:
    return layers.MaxPooling2D(side, stride, padding="same")(image)


def join(*tensors: Tensor) -> Tensor:
    return ops.concatenate(tensors, axis=-1)


def resized(image: Tensor, like: Tensor, interpolation: str = "nearest") -> Tensor:
    return ops.image.resize(image, like.shape[1:3], interpolation)


def up_convolve(image: Tensor, filters: int, like: Tensor, side: int = 2) -> Tensor:
    """Double the size, less the row and column that pooling an odd side added."""
    image = layers.Conv2DTranspose(filters, side, 2, padding="same")(image)
    return image[:, : like.shape[1], : like.shape[2]]
