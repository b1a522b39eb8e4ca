"""Batches of one split, augmented as a recipe asks."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rgscale.core.rows import Rows
from rgscale.core.view import View
from rgscale.morphology.render import Pose, render
from rgscale.training.degrade import degrade
from rgscale.training.examples import Examples
from rgscale.training.recipe import Recipe

ZOOM = 0.15
SHIFT_BEAMS = 1.0
CACHE_BYTES = 2**28


class Feed:
    """A split's items: each galaxy once, or six times at 60 degree steps."""

    def __init__(self, examples: Examples, split: str, view: View, augment: str = "none") -> None:
        self._examples, self._view, self._random = examples, view, augment == "any"
        copies = 6 if augment == "sixfold" else 1
        self.galaxies = np.repeat(examples.splits[split], copies)
        self._angles = np.resize(np.arange(copies) * 2 * math.pi / copies, len(self.galaxies))

    def steps(self, recipe: Recipe) -> int:
        """The batches in an epoch."""
        classes = len(np.unique(self._examples.labels[self.galaxies])) if recipe.balance else 1
        return math.ceil(len(self.galaxies) // classes * classes / recipe.batch_size)

    def in_order(self, batch_size: int) -> Iterator[np.ndarray]:
        """Every item's image. The first items fill the last batch, so that one shape is traced."""
        for items in _full_batches(np.arange(len(self.galaxies)), batch_size):
            yield self._images(items)

    def shuffled(
        self, recipe: Recipe, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """One epoch of images, each batch with its galaxies."""
        order = np.arange(len(self.galaxies))
        if recipe.balance:
            labels = self._examples.labels[self.galaxies]
            members = [rng.permutation(order[labels == label]) for label in np.unique(labels)]
            order = np.concatenate([np.resize(own, len(order) // len(members)) for own in members])
        for items in _full_batches(rng.permutation(order), recipe.batch_size):
            if not (self._random or recipe.degrade):
                yield self._images(items), self.galaxies[items]
                continue
            stamps = degrade(self._read(items), recipe.degrade, rng)
            poses = [_random_pose(rng) for _ in items] if self._random else self._poses(items)
            yield render(stamps, self._view, poses), self.galaxies[items]

    def _images(self, items: np.ndarray) -> np.ndarray:
        if 4 * math.prod(self._view.shape) * len(self.galaxies) < CACHE_BYTES:
            return self._cache[items]
        return self._rendered(items)

    @cached_property
    def _cache(self) -> np.ndarray:
        batches = _full_batches(np.arange(len(self.galaxies)), 64)
        return np.concatenate([self._rendered(items) for items in batches])

    def _rendered(self, items: np.ndarray) -> np.ndarray:
        return render(self._read(items), self._view, self._poses(items))

    def _read(self, items: np.ndarray) -> Rows:
        return self._examples.read(self.galaxies[items], self._view.needs)

    def _poses(self, items: np.ndarray) -> list[Pose]:
        return [Pose(angle) for angle in self._angles[items]]


def _full_batches(items: np.ndarray, batch_size: int) -> np.ndarray:
    return np.resize(items, (math.ceil(len(items) / batch_size), batch_size))


def _random_pose(rng: np.random.Generator) -> Pose:
    angle, zoom, mirror, right, up = rng.uniform(-1, 1, 5)
    shift = right * SHIFT_BEAMS, up * SHIFT_BEAMS
    return Pose(angle * math.pi, math.exp(zoom * ZOOM), mirror > 0, shift)
