"""A catalogue's positions, filed by declination so that a field reads only those near it."""

import math
from pathlib import Path

import numpy as np

from rgscale.core.files import load_rows, save_rows
from rgscale.core.rows import Rows, concatenate, count, take
from rgscale.io.images import Image
from rgscale.io.positions import Positions
from rgscale.io.sky import ARCSEC, unit_vectors

ZONES_A_DEGREE = 2
STRIP = 256  # Rows are taken along strips this high, so that neighbours are read together.
_NONE = {"row": np.empty(0, int), "ra": np.empty(0), "dec": np.empty(0)}


def file_targets(positions: Positions, folder: Path) -> dict[int, int]:
    """Returns how many rows each zone has, with those that have no position under -1."""
    batches, total = [], 0
    for rows in positions.table.batches():
        batches.append(positions.of(rows, total))
        total += count(rows)
    ra, dec = map(np.concatenate, zip(*batches, strict=True))
    del batches
    zones = np.where(np.isnan(ra + dec), -1, _zone(np.nan_to_num(dec))).astype(np.int16)
    order, (numbers, sizes) = np.argsort(zones, kind="stable"), np.unique(zones, return_counts=True)
    for zone, own in zip(numbers.tolist(), np.split(order, np.cumsum(sizes)), strict=False):
        save_rows(folder / f"{zone}.npz", targets={"row": own, "ra": ra[own], "dec": dec[own]})
    return dict(zip(numbers.tolist(), sizes.tolist(), strict=True))


def targets_in(image: Image, folder: Path, zones: frozenset[int]) -> Rows:
    """Those that the image covers, with their `x` and `y`."""
    *centre, radius = image.sky.footprint(image.shape) or []
    dec = math.degrees(math.atan2(centre[2], math.hypot(*centre[:2])))
    reach = math.degrees(2 * math.asin(min(math.radians(radius / ARCSEC) / 2, 1)))
    found = [_NONE | {"x": np.empty(0), "y": np.empty(0)}]
    for zone in sorted(
        zones & set(range(*_zone(np.array([dec - reach, dec + reach])) + np.array([0, 1])))
    ):
        (rows,) = load_rows(folder / f"{zone}.npz", "targets")
        for start in range(0, count(rows), 2**15):
            found.append(_covered(image, take(rows, slice(start, start + 2**15)), centre, radius))
    targets = concatenate(found)
    return take(targets, np.lexsort((targets["row"], targets["x"], targets["y"] // STRIP)))


def _covered(image: Image, rows: Rows, centre: list[float], radius: float) -> Rows:
    rows = take(
        rows, np.linalg.norm(unit_vectors(rows["ra"], rows["dec"]) - centre, axis=1) <= radius
    )
    xy = image.sky.pixels(rows["ra"], rows["dec"])
    inside = ((xy >= -0.5) & (xy < np.array(image.shape[::-1]) - 0.5)).all(axis=1)
    return take(rows | {"x": xy[:, 0], "y": xy[:, 1]}, inside)


def _zone(dec: np.ndarray) -> np.ndarray:
    return ((np.clip(dec, -90, 90) + 90) * ZONES_A_DEGREE).astype(int)
