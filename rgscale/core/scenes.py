"""Annotated images, which learned finders train on and are scored against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgscale.core.rows import Rows

COMPACT, EXTENDED, SIDELOBE = KINDS = ("compact", "extended", "sidelobe")
SPLITS = ("train", "validation", "test")
CLIP_SIGMA = 3  # Pictures are clipped here, so it is where a field's emission starts too.
MASK_SIDE = 28  # Of an object's mask across its own box, as a detector is shown it.


@dataclass(frozen=True)
class Scene:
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
    def floor(self) -> float:
        """Pixels above this are emission."""
        return 0 if self.is_picture else CLIP_SIGMA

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
