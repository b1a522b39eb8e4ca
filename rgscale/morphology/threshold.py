"""Brand et al.'s normalisation and three-regime threshold.

Masks are kept as ascending flat pixel indices, since they cover a few per cent of a cutout.
"""

from typing import Literal

import numpy as np

from rgscale.core.components import label_pixels
from rgscale.core.jit import kernel

Regime = Literal["static", "quantile", "diversity"]
WINDOW = 9


def normalise(image: np.ndarray) -> np.ndarray:
    """Scale min-max to [0, 1]. Missing pixels count as empty sky, and a flat image gives zeros."""
    image = np.ascontiguousarray(image, np.float32)
    low, high = image.min(), image.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        return normalise(np.where(np.isfinite(image), image, 0))
    return (image - low) / (high - low) if high > low else np.zeros_like(image)


def paper_mask(image: np.ndarray) -> tuple[np.ndarray, Regime]:
    """The mask of a normalised image, and the regime that made it."""
    width = image.shape[1]
    flat = image.ravel()
    bins, crowded_bins = _digitize(flat)
    if crowded_bins <= 14:
        return drop_small(np.flatnonzero(flat > 0.1), width, 5), "static"
    if crowded_bins < 17 or flat.std() < 0.035:
        ordered = np.sort(flat)
        seeds = drop_small(np.flatnonzero(flat > quantile(ordered, 0.985)), width, 10)
        grown = _grow(seeds, np.flatnonzero(flat >= quantile(ordered, 0.98)), width)
        return drop_small(grown, width, 5), "quantile"
    diversity = count_distinct(bins.reshape(image.shape)).ravel()
    ordered = np.sort(diversity)
    seeds = drop_small(np.flatnonzero(diversity >= quantile(ordered, 0.985)), width, 10)
    grown = _grow(seeds, np.flatnonzero(diversity >= quantile(ordered, 0.96)), width)
    return fill_holes(drop_small(grown, width, 110), width), "diversity"


def quantile(ordered: np.ndarray, fraction: float) -> np.float64:
    """NumPy's linear quantile of values that are already sorted, without its overhead."""
    position = fraction * (len(ordered) - 1)
    below = int(position)
    low, high = float(ordered[below]), float(ordered[min(below + 1, len(ordered) - 1)])
    return np.float64(low + (high - low) * (position - below))


def drop_small(pixels: np.ndarray, width: int, most: int) -> np.ndarray:
    """Remove components of `most` pixels or fewer, unless the whole mask is smaller than that."""
    if len(pixels) < most:
        return pixels
    labels = label_pixels(pixels, width)
    return pixels[np.bincount(labels)[labels] > most]


def _grow(seeds: np.ndarray, floor: np.ndarray, width: int) -> np.ndarray:
    labels = label_pixels(floor, width)
    seeded = np.zeros(len(floor), bool)
    seeded[labels[np.searchsorted(floor, seeds)]] = True
    return floor[seeded[labels]]


def fill_holes(pixels: np.ndarray, width: int) -> np.ndarray:
    """Add the background that has no four-connected way out."""
    if not len(pixels):
        return pixels
    y, x = np.divmod(pixels, width)
    top, left = y[0] - 1, x.min() - 1
    outside = np.ones((y[-1] - top + 2, x.max() - left + 2), bool)
    outside[y - top, x - left] = False
    background = np.flatnonzero(outside)
    holes = background[label_pixels(background, outside.shape[1], diagonal=False) > 0]
    y, x = np.divmod(holes, outside.shape[1])
    return np.sort(np.concatenate([pixels, (y + top) * width + x + left]))


@kernel
def _digitize(flat: np.ndarray) -> tuple[np.ndarray, int]:
    """Each pixel's bin of 256, and how many bins but the last hold over 100 pixels."""
    bins = np.empty(len(flat), np.uint8)
    for pixel in range(len(flat)):
        bins[pixel] = np.int32(np.float64(flat[pixel]) * 255)
    filled = np.zeros(256, np.int32)
    for pixel in range(len(flat)):
        filled[bins[pixel]] += 1
    crowded = 0
    for index in range(255):
        crowded += filled[index] > 100
    return bins, crowded


@kernel
def count_distinct(bins: np.ndarray) -> np.ndarray:
    """The number of distinct bytes in each pixel's 9 x 9 window, and 0 on the border.

    A window's bytes are a 256-bit set, built 64 bits at a time by or-ing threes of threes.
    """
    height, width = bins.shape
    flat = bins.ravel()
    counts = np.zeros((height, width), np.int32)
    sets, merged = np.empty(len(flat), np.uint64), np.zeros(len(flat), np.uint64)
    half = WINDOW // 2
    for word in range(4):
        for pixel in range(len(flat)):
            sets[pixel] = np.uint64(flat[pixel] >> 6 == word) << np.uint64(flat[pixel] & 63)
        for gap in (1, 3, width, 3 * width):
            second, third = sets[gap:], sets[2 * gap :]
            for pixel in range(len(third)):
                merged[pixel] = sets[pixel] | second[pixel] | third[pixel]
            sets, merged = merged, sets
        for y in range(height - 2 * half):
            row, windows = counts[y + half, half:], sets[y * width :]
            for x in range(width - 2 * half):
                row[x] += _count_bits(windows[x])
    return counts


@kernel
def _count_bits(bits: np.uint64) -> np.uint64:
    # LLVM turns this idiom into one instruction.
    pairs = np.uint64(0x3333333333333333)
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)
