"""A trained segmenter or detector, run over a field a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rgscale.core.region import Reader, Region
from rgscale.core.rows import Rows, concatenate, take
from rgscale.finding.detections import distinct
from rgscale.finding.windows import scaled, windows

LEAST_RANKED, MOST_RANKED = 0.02, 150  # The guesses of a window that are worth ranking.
CORE_SLACK = 8  # Two windows may each put a galaxy's centre on the other's side.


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
        found = [self._rows(np.empty((0, 4 + len(self.classes)), np.float32))]
        for window, core in windows(shape, self.crop, region):
            if core.top >= region.top and core.left >= region.left:
                rows = self._rows(self._look(read(window), is_picture))
                boxes = rows["box"] + np.array([window.left, window.top] * 2, np.float32)
                centres = (boxes[:, :2] + boxes[:, 2:]) / 2
                inside = (centres > np.array([core.left, core.top]) - CORE_SLACK).all(axis=1)
                inside &= (centres < np.array([core.right, core.bottom]) + CORE_SLACK).all(axis=1)
                rows["box"] = np.clip(boxes, 0, np.array(shape[::-1] * 2, np.float32))
                found.append(distinct(take(rows, inside)))
        return concatenate(found[1:] or found)

    def _look(self, window: np.ndarray, is_picture: bool) -> np.ndarray:
        return np.asarray(self.run(scaled(window, self.scaling, is_picture)[None])[0])

    def _rows(self, answer: np.ndarray) -> Rows:
        scores = answer[:, 4 : 4 + len(self.classes)]
        guess, label = np.nonzero(scores > LEAST_RANKED)
        best = np.argsort(-scores[guess, label], kind="stable")[:MOST_RANKED]
        guess, label = guess[best], label[best]
        rows = {"box": answer[guess, :4], "label": label, "score": scores[guess, label]}
        return rows | {"mask": answer[guess, 4 + len(self.classes) :].astype(np.float16)}
