"""The third stage: boxes of pixels to cutouts, features and class probabilities."""

import math
from collections.abc import Sequence

import numpy as np

from rgscale.core.region import Region
from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT
from rgscale.io.images import Image
from rgscale.models.saved import Model
from rgscale.morphology.describe import cutout_step, describe
from rgscale.morphology.render import render


def cut_out(images: Sequence[Image], boxes: Rows, derotate: bool) -> Rows:
    """The batch of cutouts, with features, of each box from its own image."""
    widths = np.array([image.pixel_beam.width for image in images])
    steps = np.array([cutout_step(width) for width in widths], np.int32)
    cutouts = np.empty((len(images), CUTOUT, CUTOUT), np.float32)
    native = []
    for index, (image, step) in enumerate(zip(images, steps.tolist(), strict=True)):
        centre = boxes["x"][index], boxes["y"][index], boxes["background"][index]
        cutouts[index] = _box(image, *centre, step)
        native.append(cutouts[index] if step == 1 else _box(image, *centre, 1))
    stamps = {"cutout": cutouts, "step": steps, "beam_pixels": widths / steps, "rms": boxes["rms"]}
    return stamps | describe(native, len(native), derotate)


def probabilities(model: Model, stamps: Rows) -> np.ndarray:
    return model.probabilities(render(stamps, model.architecture.view))


def _box(image: Image, x: float, y: float, background: float, step: int) -> np.ndarray:
    top, left = (math.floor(centre - (CUTOUT - 1) / 2 * step + 0.5) for centre in (y, x))
    box = image.pixels.read(Region(top, top + CUTOUT * step, left, left + CUTOUT * step), step)
    box[np.isinf(box)] = np.nan
    return box - background
