"""The network's input. Training and inference both come through `render`."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rgscale.core.rows import Rows, take
from rgscale.core.view import View
from rgscale.morphology.describe import CENTRE
from rgscale.morphology.resample import resample, square_grid, turning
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
        stamp = take({name: stamps[name] for name in view.needs}, index)
        beam = float(stamp["beam_pixels"])
        matrix = turning(pose.angle, pose.mirror) * (beam / pose.zoom)
        if view.derotate:
            matrix = turning(float(stamp["mask_angle"]), bool(stamp["mask_mirror"])) @ matrix
        if view.scaling == "clipped":
            cutout = np.where(stamp["neighbours"], 0, stamp["cutout"])
            floor = np.fmax(CLIP_SIGMA * stamp["rms"], 0)
            matrix = _beam_shape(stamp) @ matrix / stamp["zoom"]
        else:
            cutout, floor = _normalise_by_centre(stamp["cutout"]), -np.inf
        shift = beam * np.array(pose.shift) + (stamp["centre_x"], stamp["centre_y"])
        images[index] = resample(cutout, grid, matrix, shift, floor)
        if view.masked:
            scale = stamp["mask_scale"]
            images[index] *= resample(stamp["mask"], grid, scale * matrix, scale * shift) >= 0.5
    if view.scaling == "minmax":
        return images.reshape(count, *view.shape)
    peaks = images[np.arange(count), (images * taper).argmax(axis=1), None]
    linear = np.minimum(images / np.where(peaks > 0, peaks, 1), 1)
    logarithmic = np.log1p(LOG_RANGE * linear) / np.float32(np.log1p(LOG_RANGE))
    return np.stack([linear, logarithmic], axis=-1).reshape(count, *view.shape)


def _beam_shape(stamp: Rows) -> np.ndarray:
    """Takes a circle to the beam's ellipse, so that the network always sees a round beam."""
    axes, stretch = turning(float(stamp["beam_angle"])), float(stamp["beam_ratio"]) ** 0.5
    return (axes * (stretch, 1 / stretch)) @ axes.T


def _normalise_by_centre(cutout: np.ndarray) -> np.ndarray:
    """The paper's normalised square, with empty sky at its own level round it to turn into."""
    square = normalise(cutout[CENTRE])
    padded = np.full_like(cutout, np.sort(square[::5, ::5], axis=None)[square.size // 50])
    padded[CENTRE] = square
    return padded


@cache
def _grid(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Where the input's pixels lie, in beams, and the weight of each as the source's own peak."""
    unit = square_grid(view.size) / (view.size / 2)
    squared = np.minimum((unit**2).sum(axis=0), 1)
    grid = unit * (1 + (view.fovea - 1) * squared) / view.fovea * view.beams / 2
    taper = np.exp(-(grid**2).sum(axis=0) / (2 * OWN_PEAK_BEAMS**2))
    return grid.astype(np.float32), taper.astype(np.float32)
