"""Distance to the nearest training galaxies, in a description that ignores turns and mirrors.

A classifier's own layers keep only what tells its classes apart, so this works on its input.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

RINGS, HARMONICS = 10, 7
NEIGHBOURS = 3


@dataclass(frozen=True)
class Detector:
    known: np.ndarray  # The descriptions of training galaxies.
    held_out: np.ndarray  # Each one's distance from the others, ascending.

    @classmethod
    def fit(cls, descriptions: np.ndarray) -> "Detector":
        known = descriptions.astype(np.float16)
        return cls(known, np.sort(_distances(known, known, skip=1)))

    def novelty(self, images: np.ndarray) -> np.ndarray:
        """The share of held-out training galaxies that look less unusual."""
        distances = _distances(describe_images(images), self.known, skip=0)
        return (np.searchsorted(self.held_out, distances) / len(self.held_out)).astype(np.float32)


def describe_images(images: np.ndarray) -> np.ndarray:
    """The strength of each angular harmonic in each ring about the centre."""
    parts = images[..., -1].reshape(len(images), images.shape[1] ** 2) @ _basis(images.shape[1])
    return np.sqrt(np.hypot(parts[:, ::2], parts[:, 1::2]))


def _distances(descriptions: np.ndarray, known: np.ndarray, skip: int) -> np.ndarray:
    new, old = descriptions.astype(float), known.astype(float)
    squared = (new**2).sum(axis=1)[:, None] + (old**2).sum(axis=1) - 2 * new @ old.T
    most = min(skip + NEIGHBOURS, len(old))
    return np.sort(np.partition(squared, most - 1)[:, :most])[:, skip:].mean(axis=1)


@cache
def _basis(size: int) -> np.ndarray:
    y, x = (np.indices((size, size)).reshape(2, -1) + 0.5) / size * 2 - 1
    rings = np.maximum(1 - abs(np.hypot(x, y)[:, None] * RINGS - 0.5 - np.arange(RINGS)), 0)
    waves = np.exp(1j * np.arctan2(y, x)[:, None] * np.arange(HARMONICS))
    return (
        ((rings / rings.sum(axis=0))[:, :, None] * waves[:, None]).reshape(size**2, -1).view(float)
    )
