"""Annotated images, which learned finders train on and are scored against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgscale.core.rows import Rows

COMPACT, EXTENDED, SIDELOBE = KINDS = ("compact", "extended", "sidelobe")
SPLITS = ("train", "validation", "test")
MASK_SIDE = 28  # Of an object's mask across its own box, as a detector is shown it.


@dataclass(frozen=True)
class Scene:
    """Boxes are left, top, right and bottom, with pixel n running from n to n + 1."""

    name: str
    image: np.ndarray  # float16 in units of the local noise, or uint8 for a picture.
    owners: Any  # A sparse array: one more than the object that each pixel is of.
    labels: np.ndarray
    boxes: np.ndarray
    telescope: str = ""
    beam_pixels: float = np.nan
    number: int = 0  # Its id in a COCO file.

    @property
    def is_picture(self) -> bool:
        return self.image.dtype == np.uint8

    @property
    def objects(self) -> Rows:
        return {"box": self.boxes, "label": self.labels}

    def classes(self, owners: np.ndarray | None = None) -> np.ndarray:
        """One more than each pixel's class, and 0 for background: of `owners`, or of the whole."""
        owners = self.owners.toarray() if owners is None else owners
        return np.append(0, self.labels + 1).astype(np.uint8)[owners]


@dataclass(frozen=True)
class Scenes:
    classes: tuple[str, ...]
    splits: dict[str, list[Scene]]


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1))


def boxes_of(owners: np.ndarray, count: int) -> np.ndarray:
    """The box of each object in a map of one more than each pixel's. An absent one's is empty."""
    from scipy.ndimage import find_objects

    boxes = np.zeros((count, 4))
    for box, found in zip(boxes, find_objects(owners, count), strict=False):
        if found:
            box[:] = found[1].start, found[0].start, found[1].stop, found[0].stop
    return boxes
