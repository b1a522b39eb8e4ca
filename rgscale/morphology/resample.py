"""Turning, mirroring and scaling a cutout about its centre."""

import math
from functools import cache

import numpy as np

from rgscale.core.jit import kernel


@cache
def square_grid(side: int) -> np.ndarray:
    """The x and y of a square's pixels from its centre, shaped (2, side * side)."""
    y, x = np.indices((side, side), np.float32).reshape(2, -1) - np.float32((side - 1) / 2)
    return np.stack([x, y])


def resample(
    image: np.ndarray,
    grid: np.ndarray,
    angle: float,
    scale: float = 1.0,
    mirror: bool = False,
    shift: tuple[float, float] = (0.0, 0.0),
    floor: float = -math.inf,
) -> np.ndarray:
    """Sample `image` bilinearly on `grid`, whose x axis is laid along `angle`.

    Pixels that are missing, outside the image, or not above `floor` count as zero.
    """
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    hand = -1 if mirror else 1
    y, x = ((side - 1) / 2 for side in image.shape)
    affine = np.array([cos, -sin * hand, x + shift[0], sin, cos * hand, y + shift[1]], np.float32)
    return _sample(np.ascontiguousarray(image, np.float32), grid, affine, np.float32(floor))


@kernel
def _sample(
    image: np.ndarray, grid: np.ndarray, affine: np.ndarray, floor: np.float32
) -> np.ndarray:
    height, width = image.shape
    zero = np.float32(0)
    # A clipped copy with a border of zeros leaves the sampling loop without branches.
    padded = np.zeros((height + 3, width + 3), np.float32)
    for y in range(height):
        source, target = image[y], padded[y + 1, 1:]
        for x in range(width):
            target[x] = source[x] if source[x] > floor else zero
    flat, stride = padded.ravel(), np.uint32(width + 3)
    xx, xy, x0, yx, yy, y0 = affine[0], affine[1], affine[2], affine[3], affine[4], affine[5]
    one, right, bottom = np.float32(1), np.float32(width + 1), np.float32(height + 1)
    result = np.empty(grid.shape[1], np.float32)
    for point in range(len(result)):
        u = min(max(xx * grid[0, point] + xy * grid[1, point] + x0 + one, zero), right)
        v = min(max(yx * grid[0, point] + yy * grid[1, point] + y0 + one, zero), bottom)
        column, row = np.uint32(u), np.uint32(v)
        across, down = u - np.float32(column), v - np.float32(row)
        upper = np.uint64(row * stride + column)
        lower = upper + stride
        first = flat[upper] + across * (flat[upper + np.uint64(1)] - flat[upper])
        second = flat[lower] + across * (flat[lower + np.uint64(1)] - flat[lower])
        result[point] = first + down * (second - first)
    return result
