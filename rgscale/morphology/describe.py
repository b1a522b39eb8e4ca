"""From the pixels round a source to its mask, derotated image and features."""

import math
from collections.abc import Sequence

import numpy as np

from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT, FEATURES, PAPER_SIDE
from rgscale.morphology.features import paper_features, principal_angle
from rgscale.morphology.resample import resample, square_grid, turning
from rgscale.morphology.threshold import Regime, normalise, paper_mask

MARGIN = (CUTOUT - PAPER_SIDE) // 2
CENTRE = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


def describe(
    boxes: Sequence[np.ndarray], own: Sequence[np.ndarray] | None = None, derotate: bool = True
) -> Rows:
    """The masks, angles and features of boxes of CUTOUT x CUTOUT pixels.

    `own` marks each box's own emission. Without it, the paper's threshold makes the mask.
    """
    count = len(boxes)
    masks = np.zeros((count, PAPER_SIDE * PAPER_SIDE), bool)
    derotated = np.empty((count if derotate else 0, PAPER_SIDE * PAPER_SIDE), np.float32)
    angles, mirrors = np.empty(count), np.zeros(count, bool)
    features = np.empty((len(FEATURES), count), np.float32)
    regime: Regime = "static"
    for index, box in enumerate(boxes):
        if own is None:
            image = normalise(box[CENTRE])
            mask, regime = paper_mask(image)
            angles[index] = principal_angle(mask, PAPER_SIDE)
        else:
            image = normalise(np.where(own[index][CENTRE], box[CENTRE], 0))
            mask = np.flatnonzero(own[index][CENTRE])
            angles[index], mirrors[index] = canonical_pose(box, own[index])
        masks[index, mask] = True
        features[:, index] = paper_features(image, mask, regime)
        if derotate:
            turn = turning(angles[index], mirrors[index])
            derotated[index] = resample(box, square_grid(PAPER_SIDE), turn)
    square = (-1, PAPER_SIDE, PAPER_SIDE)
    described = {"mask": masks.reshape(square), "mask_angle": angles, "mask_mirror": mirrors}
    if derotate:
        described["derotated"] = derotated.reshape(square)
    return described | dict(zip(FEATURES, features, strict=True))


def canonical_pose(box: np.ndarray, own: np.ndarray) -> tuple[float, bool]:
    """The turn and mirroring that put the long axis on x, the flux to +x, and the ends to +y."""
    pixels = np.flatnonzero(own & np.isfinite(box))
    if not len(pixels):
        return 0.0, False
    angle = principal_angle(pixels, CUTOUT)
    y, x = np.divmod(pixels, CUTOUT)
    place = (x - x.mean() + 1j * (y - y.mean())) * np.exp(-1j * angle)
    half_turn = (place.real * box.ravel()[pixels]).sum() < 0
    ends_down = (place.real**2 * place.imag).sum() < 0
    return angle + math.pi * half_turn, bool(ends_down != half_turn)
