"""The second stage: a field's fragments merged into islands, and each island measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, in_chunks, keep_labels, label_pixels
from rgscale.core.rows import Rows, concatenate, take
from rgscale.finding.fragments import Finder, Fragments, is_seed

# A source is resolved if it departs from the fitted beam by more than noise and a tolerance
# for smearing allow, either in one pixel or in its summed flux.
PIXEL_SIGMAS, PIXEL_TOLERANCE = 4.0, 0.08
EXCESS_SIGMAS, EXCESS_TOLERANCE = 2.0, 0.2
LEAST_UNSEEDED_PIXELS = 5
FIT_SCATTER = 1.15  # Of a beam's amplitude fitted in beam-correlated noise, in sigmas.


class Islands(NamedTuple):
    table: Rows
    pixels: Rows  # x, y, value and `island`, in the field's row order.
    area: int  # Pixels searched.
    noise: float  # Their median.
    negatives: int  # Islands in the negated image.

    def square_beams(self, beam: PixelBeam) -> float:
        return self.area / beam.width**2


def merge_fragments(finder: Finder, tiles: Sequence[Fragments]) -> Islands:
    """Pixels are summed in the field's own order, so any tiling gives the same bits."""
    pixels, peaks, troughs, searched, _ = map(concatenate, zip(*tiles, strict=True))
    pixels, troughs, width = (
        _seeded(finder, pixels, 1),
        _seeded(finder, troughs, -1),
        finder.image.shape[1],
    )
    pixels["y"], pixels["x"] = (at.astype(np.int32) for at in np.divmod(pixels["index"], width))
    brightest = take(pixels, brightest_of_each(pixels["island"], pixels["value"]))
    order = np.argsort(peaks["index"])
    fit = take(peaks, order[np.searchsorted(peaks["index"], brightest["index"], sorter=order)])
    measured, grow_sigma = [], finder.settings.grow_sigma
    for span, members in in_chunks(pixels["island"]):
        own = take(pixels, members)
        own["island"] -= span.start
        measured.append(
            _measure(own, take(brightest, span), take(fit, span), finder.beam, grow_sigma)
        )
    table = concatenate(measured)
    if "label" in pixels:
        table["label"] = brightest["label"]
    noise = float(np.median(searched["noise"])) if len(searched["noise"]) else np.nan
    negatives = int(troughs["island"].max(initial=-1)) + 1
    return Islands(table, pixels, int(searched["area"].sum()), noise, negatives)


def _seeded(finder: Finder, pixels: Rows, sign: int) -> Rows:
    pixels = take(pixels, np.argsort(pixels["index"], kind="stable"))
    labels = label_pixels(pixels["index"], finder.image.shape[1])
    wanted = np.bincount(labels, is_seed(pixels, finder.seed_sigma(sign))) > 0
    if finder.clipped or not finder.seed_sigma(sign):
        wanted &= np.bincount(labels) >= LEAST_UNSEEDED_PIXELS
    kept, labels = keep_labels(labels, wanted)
    return take(pixels, kept) | {"island": labels.astype(np.int32)}


def spread_of(
    group: np.ndarray,
    dx: np.ndarray,
    dy: np.ndarray,
    value: np.ndarray,
    unresolved: np.ndarray,
    beam: PixelBeam,
) -> np.ndarray:
    """Each group's flux-weighted 2 x 2 covariance, or the beam's where it shows none of its own."""
    moments = [np.bincount(group, value * a * b) for a in (dx, dy) for b in (dx, dy)]
    spread = (np.array(moments) / np.bincount(group, value)).T.reshape(-1, 2, 2)
    spread[unresolved | (np.linalg.det(spread) <= 1e-9)] = beam.covariance
    return spread


def allowed_residual(rms: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
    return np.hypot(PIXEL_SIGMAS * rms, PIXEL_TOLERANCE * amplitude)


def _measure(pixels: Rows, brightest: Rows, fit: Rows, beam: PixelBeam, grow_sigma: float) -> Rows:
    island, value = pixels["island"], pixels["value"].astype(float)
    peak, rms, amplitude = brightest["value"], brightest["rms"], fit["amplitude"]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(island, values).astype(float)

    fit_x, fit_y = brightest["x"] + fit["dx"], brightest["y"] + fit["dy"]
    dx, dy = pixels["x"] - fit_x[island], pixels["y"] - fit_y[island]
    model = amplitude[island] * beam.response(dx, dy)
    count, summed, modelled = np.bincount(island), total(value), total(model)
    sum_error = rms * np.sqrt(count * beam.area)
    excess = summed - modelled
    allowed = allowed_residual(rms, amplitude)
    resolved = total(abs(value - model) > allowed[island]) > 0
    resolved |= excess > np.hypot(EXCESS_SIGMAS * sum_error, EXCESS_TOLERANCE * modelled)
    # The fit is the better estimate until the pixels show flux that it misses.
    fitted = ~resolved & (excess <= EXCESS_SIGMAS * sum_error) & (amplitude > 0)
    # A Gaussian holds floor * count / ln(peak / floor) below the floor.
    floor = grow_sigma * rms
    depth = np.log(np.maximum(peak / floor, 1.5))
    corrected = summed + floor * count / depth
    shift_x, shift_y = (np.where(fitted, 0, total(value * step) / summed) for step in (dx, dy))
    dx, dy = dx - shift_x[island], dy - shift_y[island]
    return {
        "peak_index": brightest["index"],
        "x": fit_x + shift_x,
        "y": fit_y + shift_y,
        "spread": spread_of(island, dx, dy, value, ~resolved, beam),
        "peak_flux": np.where(fitted, amplitude, peak),
        "total_flux": np.where(fitted, amplitude, corrected / beam.area),
        "total_flux_err": np.where(
            fitted, FIT_SCATTER * rms, sum_error / beam.area * corrected / summed
        ),
        "rms": rms,
        "background": fit["background"],
        "depth": depth,
        "resolved": resolved,
        "edge": total(pixels["edge"]) > 0,
    }
