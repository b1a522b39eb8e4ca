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


def turning(angle: float, mirror: bool = False) -> np.ndarray:
    """The matrix that lays a grid's x axis along `angle`, after flipping its y if mirrored."""
    cos, sin, hand = math.cos(angle), math.sin(angle), -1 if mirror else 1
    return np.array([[cos, -sin * hand], [sin, cos * hand]])


def resample(
    image: np.ndarray,
    grid: np.ndarray,
    matrix: np.ndarray,
    shift: np.ndarray | float = 0.0,
    floor: float = -math.inf,
) -> np.ndarray:
    """Sample `image` bilinearly at `matrix @ grid + shift` from its centre.

    Pixels that are missing, outside the image, or not above `floor` count as zero.
    """
    affine = np.empty((2, 3), np.float32)
    affine[:, :2], affine[:, 2] = matrix, (np.array(image.shape[::-1]) - 1) / 2 + shift
    return _sample(np.ascontiguousarray(image, np.float32), grid, affine.ravel(), np.float32(floor))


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
