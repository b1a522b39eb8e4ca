"""Islands joined into sources, and each source measured in pixels."""

from typing import NamedTuple

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each
from rgscale.core.flags import FAINT_SIGMA, Flag
from rgscale.core.jit import kernel
from rgscale.core.rows import Rows, take
from rgscale.finding.blends import split_blends
from rgscale.finding.islands import Islands
from rgscale.finding.join import join_islands

_ANGLES = np.arange(24) * np.pi / 24  # The widest of these spans is within 0.3% of the largest.
_AXES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
CENTRE_SCATTER = 1.1  # Of the centre in sigmas of the source, over the relative error of its flux.


class Sources(NamedTuple):
    """`span` is the largest extent as an (x, y) step, and `spread` a 2 x 2 covariance."""

    table: Rows
    pixels: Rows  # x, y and `source`.


def measure_sources(islands: Islands, beam: PixelBeam, seed_sigma: float) -> Sources:
    (parts, pixels, _), owner = split_blends(islands, join_islands(islands, beam), beam, seed_sigma)
    source = owner[pixels["island"]]
    brightest = take(parts, brightest_of_each(owner, parts["peak_flux"]))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values).astype(float)

    flux, flux_error = total(parts["total_flux"]), np.sqrt(total(parts["total_flux_err"] ** 2))
    x, y = (total(parts["total_flux"] * parts[axis]) / flux for axis in "xy")
    n_components = np.bincount(owner)
    unresolved = (n_components == 1) & ~brightest["resolved"]
    dx, dy, value = pixels["x"] - x[source], pixels["y"] - y[source], pixels["value"]
    moments = [np.bincount(source, value * a * b) for a in (dx, dy) for b in (dx, dy)]
    spread = (np.array(moments) / np.bincount(source, value)).T.reshape(-1, 2, 2)
    beam_spread = np.array([[beam.xx, beam.xy], [beam.xy, beam.yy]])
    spread[unresolved | (np.linalg.det(spread) <= 0)] = beam_spread
    spans = _spans(source, dx, dy, len(flux), _AXES)
    axis, length = _AXES.T[spans.argmax(axis=1)], spans.max(axis=1) + 1
    # What a point source as bright would span at the threshold.
    blurred = 8 * brightest["depth"] * ((axis @ beam_spread) * axis).sum(axis=1)
    flags = (
        Flag.UNRESOLVED.value * unresolved
        + Flag.FAINT.value * (brightest["peak_flux"] < FAINT_SIGMA * brightest["rms"])
        + Flag.EDGE.value * (total(parts["edge"]) > 0)
    )
    table = {name: brightest[name] for name in ("peak_index", "peak_flux", "rms", "background")}
    table |= {
        "x": x,
        "y": y,
        "total_flux": flux,
        "total_flux_err": flux_error,
        "n_components": n_components.astype(np.int32),
        "span": axis * length[:, None],
        "deconvolved_share": np.sqrt(np.maximum(1 - blurred / length**2, 0)) * ~unresolved,
        "spread": spread,
        "centre_scatter": CENTRE_SCATTER * flux_error / flux,
        "flags": flags.astype(np.int32),
    }
    return Sources(table, {"x": pixels["x"], "y": pixels["y"], "source": source})


@kernel
def _spans(
    source: np.ndarray, dx: np.ndarray, dy: np.ndarray, count: int, axes: np.ndarray
) -> np.ndarray:
    low, high = np.full((count, axes.shape[1]), np.inf), np.full((count, axes.shape[1]), -np.inf)
    for pixel in range(len(source)):
        least, most = low[source[pixel]], high[source[pixel]]
        for axis in range(len(least)):
            along = dx[pixel] * axes[0, axis] + dy[pixel] * axes[1, axis]
            least[axis], most[axis] = min(least[axis], along), max(most[axis], along)
    return high - low
