"""The third stage: boxes of pixels to cutouts, masks and features."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgscale.core.region import Region
from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT, PAPER_SIDE, SOURCE_BEAMS
from rgscale.io.images import Image
from rgscale.io.pixels import Pixels
from rgscale.morphology.describe import describe

MOST_AVERAGED = 4


class Box(NamedTuple):
    """Where to cut out, the noise and background there, and what `Marker.mark` says of it."""

    image: Image
    x: float
    y: float
    rms: float
    background: float
    reach: float
    marks: Rows


def cut_out(boxes: Sequence[Box], threshold: str, derotate: bool) -> Rows:
    """The batch of cutouts, with features."""
    images, reaches = [box.image for box in boxes], np.array([box.reach for box in boxes])
    beams = [image.pixel_beam for image in images]
    widths = np.array([beam.width for beam in beams])
    fine = np.maximum(1, (widths / 3 + 0.35).astype(np.int32))  # 2 to 5 pixels a beam.
    steps = np.maximum(fine, np.ceil(reaches / (PAPER_SIDE / 2)).astype(np.int32))
    cutouts = np.empty((len(images), CUTOUT, CUTOUT), np.float32)
    own, neighbours = np.zeros((2, *cutouts.shape), bool)
    rows = round(np.ptp([box.y for box in boxes]) + CUTOUT * steps.max())
    shared = images[0].pixels.held(rows) if images[0] is images[-1] else None
    native, centres = [], np.empty((2, len(images)))
    for index, (box, step) in enumerate(zip(boxes, steps.tolist(), strict=True)):
        marked, pixels = box.marks, shared or box.image.pixels
        averaged = min(-(-step // fine[index]), MOST_AVERAGED)
        cutouts[index], (top, left) = _read(pixels, box, step, averaged)
        centres[:, index] = (box.x - left) / step, (box.y - top) / step
        y, x = (marked["y"] - top + step // 2) // step, (marked["x"] - left + step // 2) // step
        inside = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < CUTOUT)
        for target, wanted in ((own, marked["own"]), (neighbours, ~marked["own"])):
            target[index, y[inside & wanted], x[inside & wanted]] = True
        if threshold == "paper":
            native.append(cutouts[index] if step == 1 else _read(pixels, box, 1, 1)[0])
    stamps = {
        "cutout": cutouts,
        "neighbours": neighbours & ~own,
        "step": steps,
        "centre_x": centres[0] - (CUTOUT - 1) / 2,
        "centre_y": centres[1] - (CUTOUT - 1) / 2,
        "beam_pixels": widths / steps,
        "beam_ratio": np.array([beam.ratio for beam in beams]),
        "beam_angle": np.array([beam.angle for beam in beams]),
        "zoom": 1 / np.maximum(reaches / (SOURCE_BEAMS * widths), 1),
        "rms": np.array([box.rms for box in boxes], np.float32),
    }
    if threshold == "paper":
        return stamps | {"mask_scale": steps} | describe(native, None, derotate)
    return (
        stamps | {"mask_scale": np.ones_like(steps)} | describe(list(cutouts), list(own), derotate)
    )


def _read(pixels: Pixels, box: Box, step: int, averaged: int) -> tuple[np.ndarray, tuple[int, int]]:
    """A cutout and its first pixel. A giant's step skips whole beams, so it averages round each."""
    top, left = (math.floor(at - (CUTOUT - 1) / 2 * step + 0.5) for at in (box.y, box.x))
    middle = (averaged - 1) / 2
    offsets = [round((n - middle) * step / averaged + 0.01) for n in range(averaged)]
    corners = ((top + down, left + across) for down in offsets for across in offsets)
    total, *others = (
        pixels.read(Region(y, y + CUTOUT * step, x, x + CUTOUT * step), step) for y, x in corners
    )
    if others:
        total = sum(others, total) / np.float32(averaged**2)
    total[np.isinf(total)] = np.nan
    total -= np.float32(box.background)
    return total, (top, left)
