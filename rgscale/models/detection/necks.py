"""Necks: they mix the levels of a pyramid."""

from collections.abc import Callable

from keras import layers, ops

from rgscale.models.blocks import Pyramid, Tensor, convolve, join, normalise, pool, resized


def feature_pyramid(pyramid: Pyramid, width: int) -> Pyramid:
    """Coarse maps are added to finer ones, from the top down."""
    summed: Pyramid = {}
    for level in sorted(pyramid, reverse=True):
        summed[level] = convolve(pyramid[level], width, 1, 1, None)
        if level + 1 in summed:
            summed[level] = summed[level] + resized(summed[level + 1], summed[level])
    return {level: convolve(summed[level], width, 3, 1, None) for level in sorted(summed)}


def path_aggregation(
    pyramid: Pyramid, width: int, block: Callable[[Tensor, int], Tensor], activation: str
) -> tuple[Pyramid, Pyramid]:
    """Spatial pyramid pooling, then down the levels and up again. Returns both passes."""
    top = convolve(pyramid[5], 4 * width, 1, 1, activation)
    down = {5: block(join(top, *(pool(top, side, 1) for side in (5, 9, 13))), 4 * width)}
    for level in (4, 3):
        filters = width << (level - 3)
        own, above = (
            convolve(x, filters, 1, 1, activation) for x in (pyramid[level], down[level + 1])
        )
        down[level] = block(join(own, resized(above, own)), filters)
    up = {3: down[3]}
    for level in (4, 5):
        filters = width << (level - 3)
        below = convolve(up[level - 1], filters, 3, 2, activation)
        up[level] = block(join(below, down[level]), filters)
    return up, dict(sorted(down.items()))


class _Fusion(layers.Layer):
    """A weighted mean, with learned weights kept positive."""

    def build(self, shapes: list[tuple[int, ...]]) -> None:
        self.shares = self.add_weight((len(shapes),), "ones")

    def call(self, maps: list[Tensor]) -> Tensor:
        shares = ops.relu(self.shares)
        shares = shares / (ops.sum(shares) + 1e-4)
        return sum(shares[index] * values for index, values in enumerate(maps))


def bidirectional(pyramid: Pyramid, width: int, repeats: int, top: int) -> Pyramid:
    """BiFPN, on levels 3 to `top`."""

    def fuse(*maps: Tensor) -> Tensor:
        fused = ops.silu(_Fusion()(list(maps)))
        return normalise(layers.SeparableConv2D(width, 3, padding="same")(fused), None)

    maps = {level: convolve(pyramid[level], width, 1, 1, None) for level in (3, 4, 5)}
    for level in range(6, top + 1):
        maps[level] = pool(maps[level - 1], 3)
    for _ in range(repeats):
        down = {top: maps[top]}
        for level in range(top - 1, 2, -1):
            down[level] = fuse(maps[level], resized(down[level + 1], maps[level]))
        maps[3] = down[3]
        for level in range(4, top + 1):
            between = [down[level]] * (level < top)
            maps[level] = fuse(maps[level], *between, pool(maps[level - 1], 3))
    return maps
