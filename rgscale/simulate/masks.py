"""The true object of each pixel of a simulated field."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from rgscale.core.rows import Rows, take
from rgscale.core.scenes import KINDS, SIDELOBE
from rgscale.simulate.field import Field, add_blobs

SEED_SIGMA, GROW_SIGMA = 5, 3
LEAST_REAL_SIGMA = 1  # A peak with less true emission than this is noise.


def true_objects(
    field: Field, image: np.ndarray, blobs: Rows, extended: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A map of one more than each pixel's object, and each object's kind.

    The islands are those of the noisy image. Each pixel goes to what gives it most flux. A source
    is one object, however many islands it has, and so is each patch of sidelobe.
    """
    rms = field.rms(np.arange(field.side), np.arange(field.side)[:, None])
    islands = ndimage.label(image > GROW_SIGMA * rms, np.ones((3, 3)))[0]
    y, x = at = np.nonzero(np.isin(islands, np.unique(islands[image > SEED_SIGMA * rms])))
    groups = [take(blobs, extended[blobs["source"]] == wanted) for wanted in (False, True)]
    fluxes, plane = [], np.zeros_like(image)
    for group in [*groups, None]:
        plane[:] = 0
        if group:
            add_blobs(plane, 0, group, field.beam)
        else:
            field.add_sidelobes(plane, 0, blobs)
        fluxes.append(plane[at] / rms[at])
    kind, owner = np.argmax(fluxes, axis=0), np.zeros(len(x), int)
    for index, group in enumerate(groups):
        owner[kind == index] = _brightest_source(field, group, x[kind == index], y[kind == index])
    patches = np.zeros(image.shape, bool)
    patches[at] = is_sidelobe = kind == KINDS.index(SIDELOBE)
    owner[is_sidelobe] = len(extended) + ndimage.label(patches, np.ones((3, 3)))[0][at][is_sidelobe]
    # What has no seed of its own within an island cannot be told from the rest of that island.
    seeds = (image[at] > SEED_SIGMA * rms[at]) & (np.max(fluxes, axis=0) > LEAST_REAL_SIGMA)
    piece = owner * (islands.max() + 1) + islands[at]
    seeded = np.flatnonzero(np.isin(piece, piece[seeds]))
    owners = np.zeros(image.shape, np.int32)
    if not len(seeded):
        return owners, np.array([], str)
    places = np.column_stack([x, y, 1e6 * islands[at]])
    nearest = seeded[KDTree(places[seeded]).query(places)[1]]
    real = islands[at][nearest] == islands[at]
    _, first, number = np.unique(owner[nearest[real]], return_index=True, return_inverse=True)
    owners[y[real], x[real]] = number + 1
    return owners, np.array(KINDS)[kind[nearest[real]][first]]


def _brightest_source(field: Field, blobs: Rows, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if not len(blobs["x"]):
        return np.zeros(len(x), int)
    tree = KDTree(np.column_stack([blobs["x"], blobs["y"]]))
    distance, near = tree.query(np.column_stack([x, y]), [*range(1, min(8, tree.n) + 1)])
    variance = blobs["sigma"][near] ** 2 + field.beam.xx
    light = np.log(blobs["flux"][near] / variance + 1e-30) - distance**2 / variance / 2
    return np.asarray(blobs["source"][near[np.arange(len(x)), light.argmax(axis=1)]])
