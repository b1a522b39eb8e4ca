"""Sortino et al.'s six segmenters. Each gives its logits, and then those of any side outputs."""

from collections.abc import Callable

import keras
from keras import initializers, layers, ops

from rgscale.models.architecture import FinderDesign
from rgscale.models.blocks import Tensor, convolve, join, normalise, pool, resized, up_convolve

DEPTH = 4
Head = Callable[[Tensor], Tensor]


def _block(image: Tensor, filters: int) -> Tensor:
    return convolve(convolve(image, filters), filters)


def _encode(image: Tensor, width: int) -> list[Tensor]:
    levels = [_block(image, width)]
    for level in range(1, DEPTH + 1):
        levels.append(_block(pool(levels[-1]), width << level))
    return levels


def _rise(below: Tensor, beside: list[Tensor], skip: bool = True) -> Tensor:
    filters = beside[0].shape[-1]
    risen = up_convolve(below, filters, beside[0])
    return _block(join(*beside, risen) if skip else risen, filters)


def _decode(levels: list[Tensor], skip: bool) -> list[Tensor]:
    """Each stage, the finest first."""
    stages = [levels[-1]]
    for level in reversed(levels[:-1]):
        stages.insert(0, _rise(stages[0], [level], skip))
    return stages[:-1]


def encoder_decoder(image: Tensor, width: int, head: Head) -> list[Tensor]:
    return [head(_decode(_encode(image, width), skip=False)[0])]


def unet(image: Tensor, width: int, head: Head) -> list[Tensor]:
    return [head(_decode(_encode(image, width), skip=True)[0])]


def unet_deep(image: Tensor, width: int, head: Head) -> list[Tensor]:
    """Every stage of the decoder answers for the mask at its own size."""
    return [head(stage) for stage in _decode(_encode(image, width), skip=True)]


def unet_nested(image: Tensor, width: int, head: Head) -> list[Tensor]:
    """U-Net++: dense blocks along each skip, and every block of the top one answers."""
    rows = [[level] for level in _encode(image, width)]
    for column in range(DEPTH):
        for level in range(DEPTH - column):
            rows[level].append(_rise(rows[level + 1][column], rows[level]))
    return [head(node) for node in reversed(rows[0][1:])]


def tiramisu(image: Tensor, width: int, head: Head) -> list[Tensor]:
    """A U of dense blocks. Only a block's new maps go up, or their number would explode."""
    growth, depth = max(width // 4, 4), 4 if width >= 32 else 2

    def dense(stack: Tensor, growth: int) -> tuple[Tensor, Tensor]:
        new = []
        for _ in range(depth):
            new.append(layers.Conv2D(growth, 3, padding="same")(normalise(stack, "relu")))
            stack = join(stack, new[-1])
        return stack, join(*new)

    # A narrow network has too few maps to spend them evenly, so its coarse levels get more.
    growths = [min(growth << level, max(growth, 16)) for level in range(DEPTH + 1)]
    stack, skips = layers.Conv2D(max(3 * width // 4, 1), 3, padding="same")(image), []
    for level in range(DEPTH):
        skips.append(dense(stack, growths[level])[0])
        stack = pool(layers.Conv2D(skips[-1].shape[-1], 1)(normalise(skips[-1], "relu")))
    _, new = dense(stack, growths[DEPTH])
    for level, skip in reversed(list(enumerate(skips))):
        stack, new = dense(join(up_convolve(new, new.shape[-1], skip, 3), skip), growths[level])
    return [head(stack)]


def panknet(image: Tensor, width: int, head: Head) -> list[Tensor]:
    """Each level has a decoder of its own, and their answers are summed."""
    levels, answers = _encode(image, width), []
    for level in range(1, DEPTH + 1):
        decoded = levels[level]
        for above in reversed(range(level)):
            decoded = convolve(decoded, width << above)
            decoded = resized(decoded, levels[above], "bilinear")
        answers.append(head(convolve(decoded, width)))
    return [layers.Add()(answers), *answers]


SEGMENTERS = {
    "encoder-decoder": encoder_decoder,
    "unet": unet,
    "unet-deep": unet_deep,
    "unet++": unet_nested,
    "tiramisu": tiramisu,
    "panknet": panknet,
}


def build_segmenter(design: FinderDesign) -> keras.Model:
    """`answer` is the chance of background and of each class. The other outputs are logits."""
    mostly_sky = initializers.Constant([3.0] + [0.0] * len(design.classes))

    def head(features: Tensor) -> Tensor:
        return layers.Conv2D(len(design.classes) + 1, 1, bias_initializer=mostly_sky)(features)

    image = keras.Input(design.shape)
    main, *sides = SEGMENTERS[design.network](image, design.width, head)
    named = {f"side{number}": side for number, side in enumerate(sides)}
    return keras.Model(image, {"answer": ops.softmax(main), "main": main, **named})
