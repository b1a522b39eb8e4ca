"""Crops of annotated images, as a finder trains on them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rgscale.core.boxes import box_areas, boxes_of
from rgscale.core.region import Region, crop
from rgscale.core.scenes import MASK_SIDE, Scene
from rgscale.finding.windows import scaled
from rgscale.models.architecture import FinderDesign
from rgscale.morphology.resample import resample, square_grid, turning
from rgscale.training.pieces import LEAST_PIECE, Piece, Pieces

LEAST_SEEN = 0.4  # An object cut to less than this share of its box is not to be detected.
MOST_OBJECTS = 100


class Crops:
    def __init__(
        self,
        scenes: Sequence[Scene],
        design: FinderDesign,
        augment: str,
        balance: bool = False,
        mosaic: bool = False,
    ) -> None:
        self.design, self.augment = design, augment
        pieces = Pieces(scenes, balance)
        plain = pieces.centred if augment == "none" else pieces.shifted
        self._pieces = pieces.mosaic if mosaic else plain
        densest = max(len(s.labels) * min(design.crop**2 / s.image.size, 1) for s in scenes)
        usual = min(math.ceil(2 * densest + 4), max(len(scene.labels) for scene in scenes))
        packed = mosaic * (design.crop // LEAST_PIECE) ** 2
        self.most_objects = min(usual + packed, MOST_OBJECTS)

    def batches(
        self, count: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(count):
            images, targets = zip(*(self._example(rng) for _ in range(size)), strict=True)
            yield np.array(images, np.float32), np.array(targets, np.float32)

    def _example(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        image = np.empty(self.design.shape, np.float32)
        classes, objects = np.empty(image.shape[:2], np.uint8), []
        for piece in self._pieces(Region.whole(image.shape), rng):
            cell, scene, _ = piece
            pixels, owners = self._turned(piece, rng)
            image[cell.slices] = scaled(pixels, self.design.scaling, scene.is_picture)
            if self.design.task == "segmenter":
                classes[cell.slices] = scene.classes(owners)
            else:
                objects.append(self._objects(piece, owners))
        return image, self._padded(np.concatenate(objects)) if objects else classes[..., None]

    def _turned(self, piece: Piece, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Its pixels, and the owner of each. Never zoomed: size in beams tells classes apart."""
        (height, width), scene = piece.cell.shape, piece.scene
        side = max(height, width)
        wide = side + 2 * round(0.21 * side) * (self.augment == "any")
        left, top = np.round(piece.centre - wide / 2).astype(int).tolist()
        region = Region(top, top + wide, left, left + wide)
        pixels, owners = crop(scene.image, region), np.zeros((wide, wide), np.int32)
        inside = region.overlap(Region.whole(scene.image.shape))
        owners[inside.within(region).slices] = scene.owners[inside.slices].toarray()
        if self.augment == "any":
            matrix = turning(rng.uniform(0, 2 * np.pi), rng.random() < 0.5)
            pixels = resample(pixels, square_grid(side), matrix).reshape(side, side)
            x, y = np.clip(matrix @ square_grid(side) + wide / 2, 0, wide - 1).astype(int)
            owners = owners[y, x].reshape(side, side)
        elif self.augment == "turns":
            turns, step = int(rng.integers(4)), rng.choice([-1, 1])
            pixels, owners = (np.rot90(each, turns)[::step] for each in (pixels, owners))
        middle = np.s_[(side - height) // 2 :, (side - width) // 2 :]
        return pixels[middle][:height, :width], owners[middle][:height, :width]

    def _objects(self, piece: Piece, owners: np.ndarray) -> np.ndarray:
        """A row for each: its box in the crop, its label and any mask."""
        scene = piece.scene
        boxes = boxes_of(owners, len(scene.labels))
        seen, whole = box_areas(boxes), box_areas(scene.boxes)
        at_edge = (boxes[:, :2] == 0).any(axis=1) | (boxes[:, 2:] == owners.shape[::-1]).any(axis=1)
        wanted = np.flatnonzero((seen > 0) & (~at_edge | (seen >= LEAST_SEEN * whole)))
        placed = boxes[wanted] + [piece.cell.left, piece.cell.top] * 2
        columns = [placed, scene.labels[wanted]]
        if self.design.mask_side:
            masks = [_across(boxes[number], owners) == number + 1 for number in wanted]
            columns.append(np.reshape(masks, (len(wanted), MASK_SIDE**2)))
        return np.column_stack(columns).astype(np.float32)

    def _padded(self, objects: np.ndarray) -> np.ndarray:
        """The largest, in a table of fixed size."""
        largest = np.argsort(-box_areas(objects[:, :4]), kind="stable")[: self.most_objects]
        targets = np.zeros((self.most_objects, objects.shape[1]), np.float32)
        targets[:, 4] = -1
        targets[: len(largest)] = objects[largest]
        return targets


def _across(box: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The owners at a square of points that spans the box."""
    steps = (np.arange(MASK_SIDE)[:, None] + 0.5) / MASK_SIDE
    x, y = (box[:2] + steps * (box[2:] - box[:2])).astype(int).T
    return np.asarray(owners[np.ix_(y, x)])
