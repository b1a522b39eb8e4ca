"""Fields whose truth is known, and which true source each island is of."""

from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree

from benchmarks.timing import python
from rgscale.core.beam import FIRST_PIXEL, FWHM_SIGMAS
from rgscale.core.rows import Rows
from rgscale.io.images import Image

EMU_A_BEAM = 700 * (15 / 3600) ** 2
MARGIN_ARCSEC = 10


def stitch(shared: Path, path: Path, cells: int, folds: str = "") -> Table:
    """A mosaic of real pixels. Its truth gets `radius`: the pixels that each galaxy reaches."""
    labels, chosen = shared / "data/first-cutouts/labels.csv", [f"--fold={fold}" for fold in folds]
    python(1, shared / "tools/stitch_mosaic.py", labels, path, "--cells", cells, *chosen)
    truth = Table.read(path.with_suffix(".truth.csv"))
    truth["radius"] = (truth["extent"] / 2 + MARGIN_ARCSEC) / FIRST_PIXEL
    return truth


def owners(image: Image, x: np.ndarray, y: np.ndarray, peak: np.ndarray, blobs: Rows) -> np.ndarray:
    """The simulated source that gives the most, and over 40%, of `peak` at each place, or -1."""
    beam = image.pixel_beam.width / FWHM_SIGMAS
    variance = blobs["sigma"] ** 2 + beam**2
    tree = KDTree(np.column_stack([blobs["x"], blobs["y"]]))
    result = np.full(len(x), -1)
    for n, near in enumerate(tree.query_ball_point(np.column_stack([x, y]), 10 * beam)):
        squared = (blobs["x"][near] - x[n]) ** 2 + (blobs["y"][near] - y[n]) ** 2
        light = (
            blobs["flux"][near] * beam**2 / variance[near] * np.exp(-squared / variance[near] / 2)
        )
        sources, which = np.unique(blobs["source"][near], return_inverse=True)
        shares = np.bincount(which, light)
        if shares.max(initial=0) > 0.4 * peak[n]:
            result[n] = sources[shares.argmax()]
    return result


def places(rows: Table | Rows) -> np.ndarray:
    return np.column_stack([rows["x"], rows["y"]])
