"""Labelled galaxies, split for training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgscale.core.rows import Rows


@dataclass(frozen=True)
class Examples:
    """`stamps` holds arrays in memory, or a store's arrays, which are then read batch by batch."""

    stamps: dict[str, Any]
    rows: np.ndarray  # Where each galaxy lies in `stamps`.
    classes: tuple[str, ...]
    labels: np.ndarray
    features: np.ndarray
    about: Rows  # Each one's `beam` in arcsec, `frequency`, and length in `beams`.
    splits: dict[str, np.ndarray]  # The galaxies of `train`, `validation` and `test`.

    def read(self, galaxies: np.ndarray, names: tuple[str, ...]) -> Rows:
        return {name: self.stamps[name][self.rows[galaxies]] for name in names}

    def feature_scale(self) -> np.ndarray:
        """Each feature's least value and range, over the training galaxies alone."""
        known = np.ma.masked_invalid(self.features[self.splits["train"]])
        low, span = known.min(axis=0).filled(0), known.ptp(axis=0).filled(1)
        return np.stack([low, np.where(span > 0, span, 1)])

    def targets(self) -> Rows:
        low, span = self.feature_scale()
        return {
            "classes": np.eye(len(self.classes), dtype=np.float32)[self.labels],
            "features": ((self.features - low) / span).astype(np.float32),
        }
