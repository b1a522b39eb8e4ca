"""Crops of annotated images, as a finder trains on them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rgscale.core.region import Region, crop
from rgscale.core.scenes import MASK_SIDE, Scene, boxes_of
from rgscale.finding.windows import scaled
from rgscale.models.architecture import FinderDesign
from rgscale.morphology.resample import resample, square_grid, turning

ON_OBJECTS = 0.9  # The share of crops that are drawn to hold an object.
LEAST_SEEN = 0.4  # An object cut to less than this share of its box is not to be detected.
MOST_OBJECTS = 100


class Crops:
    """Each is shifted, so that where an object lies says nothing, and turned by `augment`."""

    def __init__(
        self, scenes: Sequence[Scene], design: FinderDesign, augment: str, balance: bool
    ) -> None:
        self.scenes, self.design, self.augment = scenes, design, augment
        self.objects = [(s, n) for s, scene in enumerate(scenes) for n in range(len(scene.labels))]
        labels = np.concatenate([scene.labels for scene in scenes])
        weights = 1 / np.bincount(labels)[labels] if balance else np.ones(len(labels))
        self.shares = np.cumsum(weights) / weights.sum()
        densest = max(len(s.labels) * min(design.crop**2 / s.image.size, 1) for s in scenes)
        fullest = max(len(scene.labels) for scene in scenes)
        self.most_objects = min(math.ceil(2 * densest + 4), fullest, MOST_OBJECTS)

    def batches(
        self, count: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(count):
            images, targets = zip(*(self._example(rng) for _ in range(size)), strict=True)
            yield np.array(images, np.float32), np.array(targets, np.float32)

    def _example(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        side = self.design.crop
        scene, centre = self._place(rng)
        zoom = rng.uniform(0.87, 1.15) if self.augment == "any" else 1
        wide = side + 2 * round(0.32 * side) * (self.augment == "any")
        left, top = np.round(centre - wide / 2).astype(int).tolist()
        region = Region(top, top + wide, left, left + wide)
        pixels, owners = crop(scene.image, region), np.zeros((wide, wide), np.int32)
        inside = region.overlap(Region.whole(scene.image.shape))
        owners[inside.within(region).slices] = scene.owners[inside.slices].toarray()
        if self.augment == "any":
            matrix = turning(rng.uniform(0, 2 * np.pi), rng.random() < 0.5) * zoom
            pixels = resample(pixels, square_grid(side), matrix).reshape(side, side)
            x, y = np.clip(matrix @ square_grid(side) + wide / 2, 0, wide - 1).astype(int)
            owners = owners[y, x].reshape(side, side)
        elif self.augment == "turns":
            turns, step = int(rng.integers(4)), rng.choice([-1, 1])
            pixels, owners = (np.rot90(each, turns)[::step] for each in (pixels, owners))
        image = scaled(pixels, self.design.scaling, scene.is_picture)
        if self.design.task == "segmenter":
            return image, np.append(0, scene.labels + 1)[owners][..., None]
        return image, self._objects(scene, owners, zoom)

    def _place(self, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
        side, scene = self.design.crop, self.scenes[int(rng.integers(len(self.scenes)))]
        size = np.array(scene.image.shape[::-1])
        if self.augment == "none":
            return scene, size / 2
        centre = rng.random(2) * size
        if rng.random() < ON_OBJECTS:
            index, number = self.objects[np.searchsorted(self.shares, rng.random())]
            scene = self.scenes[index]
            centre = (
                scene.boxes[number].reshape(2, 2).mean(axis=0) + rng.uniform(-0.42, 0.42, 2) * side
            )
            size = np.array(scene.image.shape[::-1])
        least = np.minimum(side / 4, size / 2)
        return scene, np.clip(centre, least, size - least)

    def _objects(self, scene: Scene, owners: np.ndarray, zoom: float) -> np.ndarray:
        masks = self.design.network == "mask-rcnn"
        targets = np.zeros((self.most_objects, 5 + masks * MASK_SIDE**2), np.float32)
        targets[:, 4] = -1
        boxes = boxes_of(owners, len(scene.labels))
        seen, whole = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (boxes, scene.boxes))
        at_edge = (boxes[:, :2] == 0).any(axis=1) | (boxes[:, 2:] == len(owners)).any(axis=1)
        wanted = np.flatnonzero((seen > 0) & (~at_edge | (seen * zoom**2 >= LEAST_SEEN * whole)))
        for target, number in zip(targets, wanted[np.argsort(-seen[wanted])], strict=False):
            target[:5] = *boxes[number], scene.labels[number]
            if masks:
                steps = (np.arange(MASK_SIDE)[:, None] + 0.5) / MASK_SIDE
                x, y = (target[:2] + steps * (target[2:4] - target[:2])).astype(int).T
                target[5:] = (owners[np.ix_(y, x)] == number + 1).ravel()
        return targets
