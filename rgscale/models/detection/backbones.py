"""Backbones: an image in, a pyramid of feature maps out."""

import math
from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import layers, ops

from rgscale.models.blocks import Pyramid, Tensor, convolve, join, normalise, pool

# Blocks in each stage, the first stage's width, and whether the blocks are bottlenecks.
RESNETS = {
    "reduced": ((1, 2, 2, 1), 16, False),
    "resnet18": ((2, 2, 2, 2), 64, False),
    "resnet50": ((3, 4, 6, 3), 64, True),
    "resnet101": ((3, 4, 23, 3), 64, True),
}
_PUBLISHED = "resnet-"  # Before the name that a layer has in published weights.
# EfficientNet-B0's stages: expansion, width, blocks, stride and kernel.
_EFFICIENT = (
    *((1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)),
    *((6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)),
)


def resnet(image: Tensor, kind: str) -> Pyramid:
    """Padded and named as torchvision's is, so that weights published for that fit."""
    depths, width, bottleneck = RESNETS[kind]

    def step(x: Tensor, filters: int, side: int, stride: int, names: Sequence[str]) -> Tensor:
        uneven = stride > 1 and side > 1
        x = layers.ZeroPadding2D(side // 2)(x) if uneven else x
        padding, name = "valid" if uneven else "same", _PUBLISHED + names[0]
        x = layers.Conv2D(filters, side, stride, padding, use_bias=False, name=name)(x)
        return normalise(x, None, _PUBLISHED + names[1])

    x = ops.relu(step((image - 0.45) / 0.226, width, 7, 2, ("conv1", "bn1")))
    x, pyramid = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x)), {}
    for stage, depth in enumerate(depths):
        for block in range(depth):
            filters, at = width << stage, f"layer{stage + 1}.{block}."
            stride = 2 if stage and not block else 1
            plan = [(filters, 3, stride), (filters, 3, 1)]
            if bottleneck:
                plan = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
            y = x
            for n, sizes in enumerate(plan, 1):
                y = step(ops.relu(y) if n > 1 else y, *sizes, (f"{at}conv{n}", f"{at}bn{n}"))
            if x.shape != y.shape:
                x = step(x, y.shape[-1], 1, stride, (f"{at}downsample.0", f"{at}downsample.1"))
            x = ops.relu(x + y)
        pyramid[stage + 2] = x
    return pyramid


def load_resnet(network: keras.Model, weights: Mapping[str, np.ndarray]) -> None:
    """Start a network's ResNet from weights in torchvision's layout."""
    for layer in (layer for layer in network.layers if layer.name.startswith(_PUBLISHED)):
        name = layer.name.removeprefix(_PUBLISHED)
        if isinstance(layer, layers.Conv2D):
            kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
            if name == "conv1":  # A grey image is the same in all colours, and in all channels.
                channels = layer.kernel.shape[2]
                kernel = kernel.sum(axis=2, keepdims=True).repeat(channels, axis=2) / channels
            layer.set_weights([kernel])
        else:
            parts = "weight", "bias", "running_mean", "running_var"
            layer.set_weights([weights[f"{name}.{part}"] for part in parts])


def csp_darknet(image: Tensor, width: int, depths: Sequence[int], stem_stride: int) -> Pyramid:
    """Cross-stage partial stages: half of the maps go round each stack of residual blocks."""
    x, pyramid = convolve(image, width, 3, stem_stride, "mish"), {}
    for level, depth in enumerate(depths, stem_stride):
        half = width << (level - stem_stride)
        x = convolve(x, 2 * half, 3, 2, "mish")
        round_about, x = (convolve(x, half, 1, 1, "mish") for _ in range(2))
        for _ in range(depth):
            x = x + convolve(convolve(x, half, 1, 1, "mish"), half, 3, 1, "mish")
        pyramid[level] = x = convolve(join(x, round_about), 2 * half, 1, 1, "mish")
    return pyramid


def elan(x: Tensor, filters: int, pairs: int = 1) -> Tensor:
    """Efficient layer aggregation: short and long paths, all joined at the end."""
    inner = filters // (2 * pairs)
    paths = [convolve(x, inner, 1, 1, "silu") for _ in range(2)]
    for _ in range(2):
        paths.append(paths[-1])
        for _ in range(pairs):
            paths[-1] = convolve(paths[-1], inner, 3, 1, "silu")
    return convolve(join(*paths), filters, 1, 1, "silu")


def elan_net(image: Tensor, stem: Sequence[int], widths: Sequence[int], pairs: int) -> Pyramid:
    """`stem` ends at a quarter of the size. A width of 0 leaves that level without a block."""
    x, pyramid = image, {}
    for index, filters in enumerate(stem, 1):
        x = convolve(x, filters, 3, 1 if index % (len(stem) // 2) else 2, "silu")
    for level, filters in enumerate(widths, 2):
        if level > 2:
            half = max(x.shape[-1] // 2, filters // 4)
            strided = convolve(convolve(x, half, 1, 1, "silu"), half, 3, 2, "silu")
            x = join(convolve(pool(x), half, 1, 1, "silu"), strided)
        pyramid[level] = x = elan(x, filters, pairs) if filters else x
    return pyramid


def efficientnet(image: Tensor, width: float, depth: float) -> Pyramid:
    """Inverted bottlenecks with squeeze and excitation, scaled from B0."""

    def scaled(filters: int) -> int:
        return max(8, int(filters * width + 4) // 8 * 8)

    x, level, pyramid = convolve(image, scaled(32), 3, 2, "silu"), 1, {}
    for expansion, filters, blocks, stride, side in _EFFICIENT:
        level += stride - 1
        for block in range(math.ceil(blocks * depth)):
            y = convolve(x, expansion * x.shape[-1], 1, 1, "silu") if expansion > 1 else x
            y = layers.DepthwiseConv2D(side, 1 if block else stride, "same", use_bias=False)(y)
            y = normalise(y, "silu")
            squeezed = layers.Dense(x.shape[-1] // 4, "silu")(ops.mean(y, (1, 2), keepdims=True))
            y = y * layers.Dense(y.shape[-1], "sigmoid")(squeezed)
            y = convolve(y, scaled(filters), 1, 1, None)
            x = x + y if block else y
        pyramid[level] = x
    return pyramid
