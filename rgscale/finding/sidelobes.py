"""Islands that are a bright source's sidelobes."""

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.region import Plane
from rgscale.core.rows import Rows, best_of_each

REACH_BEAMS = 40
BRIGHTEST_SHARE = 0.05
LEAST_TROUGH_SIGMAS = 4
_TURNS = np.exp(2j * np.pi * np.arange(128) / 128)
_BESIDE = np.arange(-5, 6)
_OFFSETS = np.array([0, -2, -1, 1, 2])  # Beams in and out from the island's own ring.


def find_sidelobes(islands: Rows, image: Plane, beam: PixelBeam) -> Rows:
    """Which islands are a `sidelobe`, and which lie `among_sidelobes` and may be fused with one.

    Sidelobes come with troughs about as deep, at the same distance from their source.

    One beside the island may be enough. Otherwise, since the dirty beam is symmetric, the island
    needs a counterpart on the far side too.
    """
    peak = islands["peak_flux"]
    y, x = np.divmod(islands["peak_index"], image.shape[1])
    places = np.column_stack([x, y]) / beam.width
    bright = np.flatnonzero(peak * BRIGHTEST_SHARE > 5 * islands["rms"])
    near = KDTree(places).sparse_distance_matrix(
        KDTree(places[bright]), REACH_BEAMS, output_type="ndarray"
    )
    near = near[peak[near["i"]] < BRIGHTEST_SHARE * peak[bright[near["j"]]]]
    near = near[best_of_each(near["i"], near["v"] / peak[bright[near["j"]]], near["j"])]
    flagged, among = np.zeros((2, len(peak)), bool)
    for start in range(0, len(near), 256):
        faint, source = near["i"][start : start + 256], bright[near["j"][start : start + 256]]
        centre = islands["x"][source] + 1j * islands["y"][source]
        arm = x[faint] + 1j * y[faint] - centre
        arms = arm[:, None] * (1 + _OFFSETS * beam.width / abs(arm)[:, None])
        rings = centre[:, None, None] + arms[..., None] * _TURNS
        values = np.nan_to_num(
            image.sample(rings.real, rings.imag) - islands["background"][faint, None, None]
        )
        shares = values / peak[faint, None, None]
        trough, beside = -shares.min(axis=(1, 2)), -shares[..., _BESIDE].min(axis=(1, 2))
        mirrored = shares[:, 0, len(_TURNS) // 2]
        deep = trough * peak[faint] > LEAST_TROUGH_SIGMAS * islands["rms"][faint]
        flagged[faint] = deep & (
            (beside > 0.8) | ((beside > 0.4) & (trough > 0.6) & (mirrored > 0.15))
        )
        among[faint] = deep & (
            np.fmin(beside, mirrored) * peak[faint] > 1.5 * islands["rms"][faint]
        )
    return {"sidelobe": flagged, "among_sidelobes": among}
