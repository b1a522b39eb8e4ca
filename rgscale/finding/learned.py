"""A trained segmenter or detector, run over a field a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rgscale.core.region import Reader, Region
from rgscale.core.rows import Rows, concatenate, take
from rgscale.finding.detections import agreed, distinct
from rgscale.finding.windows import scaled, windows

LEAST_RANKED, MOST_RANKED = 0.02, 150  # The guesses of a window that are worth ranking.
CORE_SLACK = 8  # Two windows may each put a galaxy's centre on the other's side.
# Whether each is mirrored left to right, top to bottom, and then about its diagonal.
VIEWS = (
    *((False, False, False), (True, True, False), (True, False, True), (False, True, True)),
    *((True, False, False), (False, True, False), (False, False, True), (True, True, True)),
)


@dataclass(frozen=True)
class Learned:
    """`read` gives pixels in units of the noise, or those of an 8-bit picture."""

    run: Callable[[np.ndarray], np.ndarray]
    task: str
    classes: tuple[str, ...]
    crop: int
    scaling: str
    least_score: float = 0.0
    least_peak: float = 0.0
    mask_side: int = 0
    views: int = 1

    def segment(
        self, read: Reader, shape: tuple[int, ...], region: Region, is_picture: bool = False
    ) -> np.ndarray:
        """One more than each pixel's class, and 0 for background."""
        classes = np.zeros(region.shape, np.uint8)
        for window, core in windows(shape, self.crop, region):
            part = core.overlap(region)
            chances = self._look(read(window), is_picture)[part.within(window).slices]
            emits = chances[..., 0] < 0.5
            classes[part.within(region).slices] = emits * (1 + chances[..., 1:].argmax(axis=-1))
        return classes

    def detect(
        self, read: Reader, shape: tuple[int, ...], region: Region, is_picture: bool = False
    ) -> Rows:
        """The detections of the windows whose cores start in the region. They may repeat."""
        found = [self._rows(np.empty((0, 4 + len(self.classes) + self.mask_side**2), np.float32))]
        for window, core in windows(shape, self.crop, region):
            if core.top >= region.top and core.left >= region.left:
                rows = self._boxes(read(window), is_picture)
                boxes = rows["box"] + np.array([window.left, window.top] * 2, np.float32)
                centres = (boxes[:, :2] + boxes[:, 2:]) / 2
                inside = (centres > np.array([core.left, core.top]) - CORE_SLACK).all(axis=1)
                inside &= (centres < np.array([core.right, core.bottom]) + CORE_SLACK).all(axis=1)
                rows["box"] = np.clip(boxes, 0, np.array(shape[::-1] * 2, np.float32))
                found.append(distinct(take(rows, inside)))
        return concatenate(found)

    def _boxes(self, window: np.ndarray, is_picture: bool) -> Rows:
        views = []
        for flips in VIEWS[: self.views]:
            rows = self._rows(self._look(_flipped(window, *flips), is_picture))
            views.append(self._flipped_back(rows, *flips))
        return agreed(views) if self.views > 1 else views[0]

    def _flipped_back(self, rows: Rows, across: bool, down: bool, diagonally: bool) -> Rows:
        corners, side = rows["box"].reshape(-1, 2, 2), self.mask_side
        corners = corners[..., ::-1] if diagonally else corners
        corners = np.where([across, down], self.crop - corners[:, ::-1], corners)
        masks = rows["mask"].reshape(len(corners), side, side)
        masks = _flipped(masks.swapaxes(1, 2) if diagonally else masks, across, down, False)
        return rows | {"box": corners.reshape(-1, 4), "mask": masks.reshape(rows["mask"].shape)}

    def _look(self, window: np.ndarray, is_picture: bool) -> np.ndarray:
        return np.asarray(self.run(scaled(window, self.scaling, is_picture)[None])[0])

    def _rows(self, answer: np.ndarray) -> Rows:
        scores = answer[:, 4 : 4 + len(self.classes)]
        guess, label = np.nonzero(scores > LEAST_RANKED)
        best = np.argsort(-scores[guess, label], kind="stable")[:MOST_RANKED]
        guess, label = guess[best], label[best]
        rows = {"box": answer[guess, :4], "label": label, "score": scores[guess, label]}
        return rows | {"mask": answer[guess, 4 + len(self.classes) :].astype(np.float16)}


def _flipped(maps: np.ndarray, across: bool, down: bool, diagonally: bool) -> np.ndarray:
    maps = maps[..., :: -1 if down else 1, :: -1 if across else 1]
    return maps.swapaxes(-1, -2) if diagonally else maps
