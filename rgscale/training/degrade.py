"""Training galaxies are bright, large and alone. This makes them less so."""

import math
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from rgscale.core.beam import FWHM_SIGMAS
from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT
from rgscale.morphology.render import CLIP_SIGMA
from rgscale.simulate.field import patch_of_sky

SIDE = 1024
PEAK_SIGMAS = 25, 400
NEIGHBOURS_A_BEAM = 0.002  # Ten times FIRST's.


def degrade(stamps: Rows, share: float, rng: np.random.Generator) -> Rows:
    """Add noise and neighbours to about `share` of a batch."""
    if not share:
        return stamps
    low, high = np.log(PEAK_SIGMAS)
    sigmas = np.exp(rng.uniform(low, high, len(stamps["rms"])))
    return with_noise(stamps, np.where(rng.random(len(sigmas)) < share, sigmas, np.nan), rng, True)


def with_noise(
    stamps: Rows, sigmas: np.ndarray, rng: np.random.Generator, crowd: bool = False
) -> Rows:
    """Raise each cutout's noise until its peak is at most `sigmas` times that. NaN leaves it be."""
    cutouts, rms = stamps["cutout"].copy(), stamps["rms"].copy()
    for index in np.flatnonzero(np.isfinite(sigmas)):
        cutout = cutouts[index]
        peak, own = _peak_and_noise(cutout, rms[index])
        if not peak > 0:
            continue
        rms[index] = max(own, peak / sigmas[index])
        amounts = math.sqrt(max(rms[index] ** 2 - own**2, 0)), rms[index] * crowd
        for layer, amount in zip(
            _sky(round(stamps["beam_pixels"][index] * 2) / 2), amounts, strict=True
        ):
            top, left = rng.integers(SIDE - CUTOUT, size=2)
            cutout += np.float32(amount) * layer[top : top + CUTOUT, left : left + CUTOUT]
    return stamps | {"cutout": cutouts, "rms": rms}


def with_wider_beam(stamps: Rows, factors: np.ndarray) -> Rows:
    """Smooth each cutout to a beam `factors` times as wide, at the same signal-to-noise."""
    cutouts, rms = np.nan_to_num(stamps["cutout"]), stamps["rms"].copy()
    for index in np.flatnonzero(factors > 1):
        peak, own = _peak_and_noise(cutouts[index], rms[index])
        sigma = stamps["beam_pixels"][index] / FWHM_SIGMAS * math.sqrt(factors[index] ** 2 - 1)
        cutouts[index] = gaussian_filter(cutouts[index], sigma, mode="constant", truncate=3)
        rms[index] = own * _peak_and_noise(cutouts[index], 1)[0] / peak if peak > 0 else own
    factors = np.maximum(factors, 1)
    wider = {
        "beam_pixels": stamps["beam_pixels"] * factors,
        "zoom": np.minimum(stamps["zoom"] * factors, 1),
    }
    return stamps | {"cutout": cutouts, "rms": rms} | wider


def _peak_and_noise(cutout: np.ndarray, rms: float) -> tuple[float, float]:
    """A clipped picture's noise shows in its faintest pixel."""
    peak = float(np.fmax.reduce(cutout[60:-60, 60:-60], axis=None))
    return peak, rms if rms > 0 or not peak > 0 else float(cutout[cutout > 0].min()) / CLIP_SIGMA


@cache
def _sky(beam_pixels: float) -> tuple[np.ndarray, np.ndarray]:
    return patch_of_sky(SIDE, max(beam_pixels, 1), NEIGHBOURS_A_BEAM, seed=0)
