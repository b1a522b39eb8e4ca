"""The transformers of DETR and YOLOS: a picture in, a vector for each possible object out."""

from typing import NamedTuple

import numpy as np
from keras import initializers, layers, ops

from rgscale.models.blocks import Tensor


class Sizes(NamedTuple):
    width: int
    heads: int
    hidden: int
    depth: int
    queries: int


class _Tokens(layers.Layer):
    """Learned vectors, the same for every image of a batch."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.tokens = self.add_weight(
            (1, sizes.queries, sizes.width), initializers.RandomNormal(stddev=1)
        )

    def call(self, batch: Tensor) -> Tensor:
        return self.tokens + 0 * batch[:, :1, :1]


def _sequence(maps: Tensor) -> tuple[Tensor, np.ndarray]:
    """A map's cells in a row, and sinusoids that say where each lay."""
    side, width = maps.shape[1], maps.shape[-1]
    rates = np.pi / 2 * side ** np.linspace(0, 1, width // 4)
    phases = (np.indices((side, side)).reshape(2, -1).T[..., None] + 0.5) / side * rates
    places = np.concatenate([np.sin(phases), np.cos(phases)], -1).reshape(1, side**2, width)
    return layers.Reshape((side**2, width))(maps), places.astype(np.float32)


def _layer(x: Tensor, place: Tensor, sizes: Sizes, memory: tuple[Tensor, ...] = ()) -> Tensor:
    """Normalised before each step, which needs no long warm-up."""

    def attend(query: Tensor, value: Tensor, key: Tensor) -> Tensor:
        return layers.MultiHeadAttention(sizes.heads, sizes.width // sizes.heads)(query, value, key)

    y = layers.LayerNormalization()(x)
    x = x + attend(y + place, y, y + place)
    if memory:
        x = x + attend(layers.LayerNormalization()(x) + place, *memory)
    y = layers.Dense(sizes.hidden, "gelu")(layers.LayerNormalization()(x))
    return x + layers.Dense(sizes.width)(y)


def encoder_decoder(maps: Tensor, sizes: Sizes) -> list[Tensor]:
    """The object queries after each decoder layer."""
    x, places = _sequence(layers.Conv2D(sizes.width, 1)(maps))
    for _ in range(sizes.depth):
        x = _layer(x, places, sizes)
    x = layers.LayerNormalization()(x) + places
    queries = [_Tokens(sizes)(x)]
    for _ in range(sizes.depth):
        queries.append(_layer(queries[-1], queries[0], sizes, (x, x)))
    return queries[1:]


def encoder_only(image: Tensor, sizes: Sizes) -> Tensor:
    """Detection tokens, after attending together with the image's 16-pixel patches."""
    patches, places = _sequence(layers.Conv2D(sizes.width, 16, 16)(image))
    x = ops.concatenate([_Tokens(sizes)(patches), patches + places], axis=1)
    for _ in range(sizes.depth):
        x = _layer(x, 0.0, sizes)
    return x[:, : sizes.queries]
