"""The windows that a learned finder looks through. They depend only on the field's shape."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage

from rgscale.core.region import Region
from rgscale.core.scenes import CLIP_SIGMA

MARGIN = 0.15  # Of a window, on each side: context, which its neighbour answers for.
CHANNELS = {"zscale": 1, "noise": 2, "picture": 1, "peaks": 3}  # Of each scaling.


def windows(shape: tuple[int, ...], crop: int, region: Region) -> Iterator[tuple[Region, Region]]:
    """Each window whose core meets the region, and that core. The cores tile the field."""
    spans = (_spans(side, crop, part) for side, part in zip(shape, region.slices, strict=True))
    for (top, *rows), (left, *columns) in product(*spans):
        yield Region(top, top + crop, left, left + crop), Region(*rows, *columns)


def _spans(side: int, crop: int, part: slice) -> list[list[int]]:
    spare = max(side - crop, 0)
    starts = np.linspace(0, spare, math.ceil(spare / (crop * (1 - 2 * MARGIN))) + 1).astype(int)
    edges = np.concatenate([[0], (starts[1:] + starts[:-1] + crop) // 2, [side]])
    spans = np.column_stack([starts, edges[:-1], edges[1:]])
    return spans[(edges[1:] > part.start) & (edges[:-1] < part.stop)].tolist()


def scaled(window: np.ndarray, scaling: str, is_picture: bool) -> np.ndarray:
    """The network's input, from pixels in units of the noise, or from an 8-bit picture."""
    if is_picture or scaling in ("picture", "peaks"):
        picture = (np.nan_to_num(window) / 255 if is_picture else _as_picture(window))[..., None]
        if scaling == "peaks":  # A logarithmic stretch flattens the peaks that tell classes apart.
            fourth = np.square(np.square(picture))
            return np.concatenate([picture, fourth, np.square(np.square(fourth))], axis=-1)
        return np.repeat(picture, CHANNELS[scaling], axis=-1)
    if scaling == "noise":
        window = np.nan_to_num(window)
        return np.stack([np.clip(window, -6, 8) / 3, np.arcsinh(window / 5) / 2], axis=-1)
    return _zscale(window)[..., None]


def _zscale(window: np.ndarray) -> np.ndarray:
    """Missing pixels get the minimum, but take no part in setting the limits."""
    from astropy.visualization import ZScaleInterval

    if not np.isfinite(window).any():
        return np.zeros_like(window)
    low, high = map(np.float32, ZScaleInterval().get_limits(window))
    return np.nan_to_num(np.clip((window - low) / max(high - low, np.float32(1e-6)), 0, 1))


def _as_picture(window: np.ndarray) -> np.ndarray:
    """Clipped, with each island stretched by itself, as RadioGalaxyNET's pictures are."""
    islands, count = ndimage.label(window > CLIP_SIGMA, np.ones((3, 3)))
    logs = np.log(np.fmax(window / CLIP_SIGMA, 1))
    peaks = np.full(count + 1, 1e-6, np.float32)
    np.maximum.at(peaks, islands.ravel(), logs.ravel())
    return np.asarray(logs / peaks[islands])
