"""Annotated images, loaded, checked and split."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.utils.exceptions import AstropyWarning
from scipy import sparse

from rgscale.core.beam import PixelBeam
from rgscale.core.boxes import boxes_of
from rgscale.core.errors import RgscaleError, listed, naming
from rgscale.core.region import Region
from rgscale.core.scenes import KINDS, SPLITS, Scene, Scenes
from rgscale.core.settings import Settings
from rgscale.finding.fragments import Finder
from rgscale.io.annotations import Annotated, read_annotations, reading
from rgscale.io.fits_image import open_fits
from rgscale.io.header import read_sky
from rgscale.io.images import is_png, read_png

_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])")
_SOME_BEAM = PixelBeam(3, 0, 3)  # Only the noise mesh's scale depends on it.


def load_scenes(
    data: Path,
    classes: Sequence[str] | None = None,
    need_masks: bool = False,
    split_seed: int = 0,
    draw: bool = True,
) -> tuple[Scenes, dict[Any, str]]:
    """The scenes, and the classes by their COCO ids. With `draw`, a missing split is drawn."""
    images, categories = read_annotations(data)
    named = {label for image in images for label in image.labels}
    known = dict.fromkeys([*categories.values(), *(kind for kind in KINDS if kind in named)])
    classes = tuple(classes or known)
    for image in images:
        with naming(image.listed_in):
            if unknown := set(image.labels) - set(classes):
                raise RgscaleError(
                    f"unknown class {listed(map(repr, sorted(unknown)))}. The classes are "
                    f"{listed(classes)}. Correct the annotations."
                )
            if not image.image.is_file():
                raise RgscaleError(f"its image {image.image} is missing. Add it, or unlist it.")
            if need_masks and not image.has_masks:
                raise RgscaleError(f"{image.image.name} has boxes without masks. Use a detector.")
    splits: dict[str, list[Scene]] = {split: [] for split in SPLITS}
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        for image, split in zip(images, _splits(images, data, split_seed, draw), strict=True):
            splits[split].append(_scene(image, classes))
    return Scenes(classes, splits), categories


def _splits(images: Sequence[Annotated], data: Path, seed: int, draw: bool) -> np.ndarray:
    """By the names of files and folders."""
    root = data if data.is_dir() else data.parent
    found = [_SPLIT.findall(str(i.listed_in.relative_to(root)).lower()) for i in images]
    by_start = {split[:3]: split for split in SPLITS}
    splits = np.array([by_start[each[-1][0][:3]] if each else "train" for each in found], "U10")
    for missing in [split for split in SPLITS[1:] if draw and split not in splits]:
        spare = np.random.default_rng(seed).permutation(np.flatnonzero(splits == "train"))
        splits[spare[: max(1, len(images) // 10)]] = missing
    return splits


def _scene(annotated: Annotated, classes: tuple[str, ...]) -> Scene:
    telescope, beam = annotated.telescope, None
    with naming(annotated.image):
        if is_png(annotated.image):
            values = read_png(annotated.image)
            image = (values / 257 if values.max() > 255 else values).round().astype(np.uint8)
        else:
            image, beam, named = _in_sigmas(annotated.image)
            telescope = telescope or named
    with reading(annotated.listed_in):
        owners = sparse.csr_array(annotated.draw((image.shape[0], image.shape[1])))
    labels = np.array([classes.index(label) for label in annotated.labels], int)
    boxes = annotated.boxes
    if boxes is None:
        boxes = boxes_of(owners.toarray(), len(labels))
    width = beam.width if beam else np.nan
    name, telescope = annotated.image.name, telescope.strip().upper()
    return Scene(name, image, owners, labels, boxes, telescope, width, annotated.number)


def _in_sigmas(path: Path) -> tuple[np.ndarray, PixelBeam | None, str]:
    pixels, cards, axes, _, given = open_fits(path)
    sky = read_sky(cards, axes, 1.0)
    beam = given.in_pixels(sky.scale / sky.stretch) if given and sky.header else None
    sigmas = Finder(pixels, beam or _SOME_BEAM, Settings()).sigmas(Region.whole(pixels.shape))
    return np.clip(sigmas, -6e4, 6e4).astype(np.float16), beam, str(cards.get("TELESCOP", ""))
