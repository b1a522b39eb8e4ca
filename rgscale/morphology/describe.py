"""From the pixels round a source to its cutout, mask, derotated image and features."""

from collections.abc import Iterable

import numpy as np

from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT, FEATURES, PAPER_SIDE
from rgscale.morphology.features import paper_features, principal_angle
from rgscale.morphology.resample import resample, square_grid
from rgscale.morphology.threshold import normalise, paper_mask

MARGIN = (CUTOUT - PAPER_SIDE) // 2


def cutout_step(beam_pixels: float) -> int:
    """Image pixels to a cutout pixel, so that a cutout spans over 42 beams on any survey."""
    return max(1, int(beam_pixels / 3 + 0.35))


def describe(boxes: Iterable[np.ndarray], count: int, derotate: bool = True) -> Rows:
    """The paper's mask, angle and features of `count` boxes of CUTOUT x CUTOUT image pixels."""
    masks = np.zeros((count, PAPER_SIDE * PAPER_SIDE), bool)
    derotated = np.empty((count if derotate else 0, PAPER_SIDE * PAPER_SIDE), np.float32)
    angles, features = np.empty(count), np.empty((len(FEATURES), count), np.float32)
    for index, box in enumerate(boxes):
        image = normalise(box[MARGIN:-MARGIN, MARGIN:-MARGIN])
        mask, regime = paper_mask(image)
        masks[index, mask] = True
        angles[index] = principal_angle(mask, PAPER_SIDE)
        features[:, index] = paper_features(image, mask, regime)
        if derotate:
            derotated[index] = resample(box, square_grid(PAPER_SIDE), angles[index])
    square = (-1, PAPER_SIDE, PAPER_SIDE)
    described = {"mask": masks.reshape(square), "mask_angle": angles}
    if derotate:
        described["derotated"] = derotated.reshape(square)
    return described | dict(zip(FEATURES, features, strict=True))
