"""Which parts of the annotated images a training crop is made of."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rgscale.core.region import Region
from rgscale.core.scenes import Scene

ON_OBJECTS = 0.9  # The share of plain crops that are drawn to hold an object.
MOSAIC_ON_OBJECTS = 0.6  # The same, of a mosaic's pieces.
LEAST_PIECE = 44
SURROUNDS = (12, 40)  # How much wider a piece is than its object.
BLOCK = 16  # Emission is summed over blocks of this side.


class Piece(NamedTuple):
    """The part of a scene about `centre`, and the `cell` of the crop that it fills."""

    cell: Region
    scene: Scene
    centre: np.ndarray


class Pieces:
    def __init__(self, scenes: Sequence[Scene], balance: bool) -> None:
        self.scenes = scenes
        self.objects = [(scene, box) for scene in scenes for box in scene.boxes]
        labels = np.concatenate([scene.labels for scene in scenes])
        weights = 1 / np.bincount(labels)[labels] if balance else np.ones(len(labels))
        self.shares = np.cumsum(weights) / weights.sum()

    def centred(self, whole: Region, rng: np.random.Generator) -> Iterator[Piece]:
        scene = self.scenes[int(rng.integers(len(self.scenes)))]
        yield Piece(whole, scene, _size(scene) / 2)

    def shifted(self, whole: Region, rng: np.random.Generator) -> Iterator[Piece]:
        """One piece, in which an object may lie anywhere, so that where it lies says nothing."""
        side, scene = whole.shape[0], self.scenes[int(rng.integers(len(self.scenes)))]
        centre = rng.random(2) * _size(scene)
        if rng.random() < ON_OBJECTS:
            scene, centre, _ = self._object(rng)
            centre = centre + rng.uniform(-0.42, 0.42, 2) * side
        least = np.minimum(side / 4, _size(scene) / 2)
        yield Piece(whole, scene, np.clip(centre, least, _size(scene) - least))

    def mosaic(self, room: Region, rng: np.random.Generator) -> Iterator[Piece]:
        """Pieces little wider than their objects, so that no time goes on empty sky.

        The others are of any bright emission, which teaches what is not an object.
        """
        scene, centre, extent = self._object(rng)
        side = max(round(1.15 * extent + rng.uniform(*SURROUNDS)), LEAST_PIECE)
        if rng.random() > MOSAIC_ON_OBJECTS or (room.top and extent > min(room.shape)):
            scene, centre = self._emission(rng)
            side = round(LEAST_PIECE * rng.uniform(1, 1.5))
        height, width = (side if has - side >= LEAST_PIECE else has for has in room.shape)
        cell = Region(room.top, room.top + height, room.left, room.left + width)
        yield Piece(cell, scene, centre + rng.uniform(-0.5, 0.5, 2) * SURROUNDS[0])
        for rest in (
            cell._replace(left=cell.right, right=room.right),
            room._replace(top=cell.bottom),
        ):
            if min(rest.shape):
                yield from self.mosaic(rest, rng)

    def _object(self, rng: np.random.Generator) -> tuple[Scene, np.ndarray, float]:
        scene, box = self.objects[np.searchsorted(self.shares, rng.random())]
        return scene, (box[:2] + box[2:]) / 2, max(box[2:] - box[:2])

    def _emission(self, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
        index = int(rng.integers(len(self.scenes)))
        scene, shares = self.scenes[index], self._emission_shares[index]
        block = np.searchsorted(shares.ravel(), rng.random())
        return scene, (np.array(np.unravel_index(block, shares.shape)[::-1]) + 0.5) * BLOCK

    @cached_property
    def _emission_shares(self) -> list[np.ndarray]:
        """Of each scene's blocks, cumulative. Wide unannotated emission is likeliest."""
        shares = []
        for scene in self.scenes:
            lit = (scene.image > scene.floor) & (scene.classes() == 0)
            for axis in (0, 1):
                lit = np.add.reduceat(lit, np.arange(0, lit.shape[axis], BLOCK), axis, float)
            weights = (lit + 1) ** 3
            shares.append((np.cumsum(weights) / weights.sum()).reshape(lit.shape))
        return shares


def _size(scene: Scene) -> np.ndarray:
    return np.array(scene.image.shape[::-1])
