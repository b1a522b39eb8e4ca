"""A source's picture for a page, from its image or from a store."""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from rgscale.core.beam import FWHM_SIGMAS, Beam, PixelBeam
from rgscale.core.flags import Flag
from rgscale.core.region import Region
from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT, PAPER_SIDE
from rgscale.io.images import Image
from rgscale.morphology.resample import turning
from rgscale.report.pictures import Picture

MOST_SIDE, LEAST_BEAMS, ROOM = 120, 20, 1.5
GROW_SIGMA, SEED_SIGMA = 3, 4.5  # A step may skip the peak that made it 5.


def from_image(image: Image, row: Rows, islands: np.ndarray) -> Picture:
    """The mask is the emission at `islands`, which are (x, y)."""
    side = _side(row, image.sky.pixel)
    step = math.ceil(side / MOST_SIDE)
    side = math.ceil(side / step)
    left, top = (round(float(row[axis]) - (side - 1) / 2 * step) for axis in "xy")
    pixels = image.pixels.read(Region(top, top + side * step, left, left + side * step), step)
    noise = np.nan_to_num(row["rms"])
    labels = ndimage.label(pixels > GROW_SIGMA * noise, np.ones((3, 3)))[0]
    labels[~np.isin(labels, labels[pixels > min(SEED_SIGMA * noise, 0.9 * np.nanmax(pixels))])] = 0
    # A curved island's centre may lie off it.
    nearest = labels[tuple(ndimage.distance_transform_edt(labels == 0, None, False, True))]
    x, y = np.clip(np.round((islands - (left, top)) / step), 0, side - 1).astype(int).T
    scale = image.sky.positions(row["x"][None], row["y"][None])[2][0] * step
    angle = math.nan if row["flags"] & Flag.UNRESOLVED.value else math.radians(row["angle"])
    dx, dy = np.linalg.solve(scale, [math.sin(angle), math.cos(angle)])
    beam = Beam(*(float(row[f"beam_{name}"]) for name in ("major", "minor", "pa")))
    mask = np.isin(labels, nearest[y, x]) & (labels > 0)
    return Picture(
        pixels,
        mask,
        image.sky.pixel * step,
        beam.in_pixels(image.sky.scale * step),
        math.atan2(dy, dx),
        float(row["rms"]),
    )


def from_store(stamp: dict[str, Any], row: Rows) -> Picture:
    width = float(stamp["beam_pixels"])
    arcsec = math.sqrt(row["beam_major"] * row["beam_minor"]) / width
    side = min(_side(row, arcsec), CUTOUT) // 2 * 2
    part = np.s_[(CUTOUT - side) // 2 : (CUTOUT + side) // 2]
    at = np.floor((np.arange(side) - (side - 1) / 2) * stamp["mask_scale"] + PAPER_SIDE / 2)
    at = np.clip(at + 1, 0, PAPER_SIDE + 1).astype(int)
    axes = turning(float(stamp["beam_angle"])) * np.power(stamp["beam_ratio"], [0.5, -0.5])
    (xx, xy), (_, yy) = (axes @ axes.T * (width / FWHM_SIGMAS) ** 2).tolist()
    mask, beam = np.pad(stamp["mask"], 1)[np.ix_(at, at)], PixelBeam(xx, xy, yy)
    return Picture(
        stamp["cutout"][part, part],
        mask,
        arcsec,
        beam,
        float(stamp["mask_angle"]),
        float(stamp["rms"]),
    )


def _side(row: Rows, arcsec: float) -> int:
    return math.ceil(max(ROOM * row["size"], LEAST_BEAMS * row["beam_major"]) / arcsec)
