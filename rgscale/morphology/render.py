"""The network's input. Training and inference both come through `render`."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rgscale.core.rows import Rows
from rgscale.core.view import View
from rgscale.morphology.describe import MARGIN
from rgscale.morphology.resample import resample, square_grid
from rgscale.morphology.threshold import normalise

CLIP_SIGMA = 3
OWN_PEAK_BEAMS = 10  # Emission this far out starts to count as a neighbour's.
LOG_RANGE = 100


@dataclass(frozen=True)
class Pose:
    """One augmentation: radians, a zoom factor, a mirror, and a shift in beams."""

    angle: float = 0.0
    zoom: float = 1.0
    mirror: bool = False
    shift: tuple[float, float] = (0.0, 0.0)


def render(stamps: Rows, view: View, poses: list[Pose] | None = None) -> np.ndarray:
    """A batch of cutouts as the network sees it, shaped (n, *view.shape)."""
    grid, taper = _grid(view)
    count = len(stamps["rms"])
    images = np.empty((count, view.size**2), np.float32)
    for index, pose in enumerate(poses or [Pose()] * count):
        beam = float(stamps["beam_pixels"][index])
        cutout, floor = stamps["cutout"][index], -np.inf
        if view.scaling == "clipped":
            floor = np.fmax(CLIP_SIGMA * stamps["rms"][index], 0)
        else:
            cutout = _normalise_by_centre(cutout)
        angle = pose.angle + stamps["mask_angle"][index] * view.derotate
        shift = beam * pose.shift[0], beam * pose.shift[1]
        images[index] = resample(cutout, grid, angle, beam / pose.zoom, pose.mirror, shift, floor)
        if view.masked:
            step = float(stamps["step"][index])
            scale, shift = beam * step / pose.zoom, (shift[0] * step, shift[1] * step)
            inside = resample(stamps["mask"][index], grid, angle, scale, pose.mirror, shift)
            images[index] *= inside >= 0.5
    if view.scaling == "minmax":
        return images.reshape(count, *view.shape)
    peaks = images[np.arange(count), (images * taper).argmax(axis=1), None]
    linear = np.minimum(images / np.where(peaks > 0, peaks, 1), 1)
    logarithmic = np.log1p(LOG_RANGE * linear) / np.float32(np.log1p(LOG_RANGE))
    return np.stack([linear, logarithmic], axis=-1).reshape(count, *view.shape)


def _normalise_by_centre(cutout: np.ndarray) -> np.ndarray:
    """The paper's normalised square, with empty sky at its own level round it to turn into."""
    centre = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
    square = normalise(cutout[centre])
    padded = np.full_like(cutout, np.sort(square[::5, ::5], axis=None)[square.size // 50])
    padded[centre] = square
    return padded


@cache
def _grid(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Where the input's pixels lie, in beams, and the weight of each as the source's own peak."""
    unit = square_grid(view.size) / (view.size / 2)
    squared = np.minimum((unit**2).sum(axis=0), 1)
    grid = unit * (1 + (view.fovea - 1) * squared) / view.fovea * view.beams / 2
    taper = np.exp(-(grid**2).sum(axis=0) / (2 * OWN_PEAK_BEAMS**2))
    return grid.astype(np.float32), taper.astype(np.float32)
