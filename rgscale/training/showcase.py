"""A few views of what a finder found, beside the truth, for a run's figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgscale.core.region import Region, crop
from rgscale.core.rows import Rows
from rgscale.core.scenes import Scene
from rgscale.finding.detections import merged
from rgscale.finding.windows import scaled

EXAMPLES, EXAMPLE_SIDE = 5, 150


def examples(
    scenes: Sequence[Scene], found: Sequence[Any], classes: int, least_score: float | None
) -> Rows:
    """Views of large objects of each class in turn: the `image`, and `true` and `found` maps.

    Only a detector has a `least_score`.
    """
    views = []
    for turn in range(EXAMPLES):
        index = turn * len(scenes) // EXAMPLES
        index = next(
            (n for n in range(index, len(scenes)) if -turn % classes in scenes[n].labels), index
        )
        scene, own = scenes[index], found[index]
        sizes = (scene.boxes[:, 2:] - scene.boxes[:, :2]).sum(axis=1)
        order = np.lexsort((sizes, scene.labels == -turn % classes))
        box = scene.boxes[order[-1]] if len(order) else np.zeros(4)
        left, top = ((box[:2] + box[2:] - EXAMPLE_SIDE) / 2).astype(int).tolist()
        region = Region(top, top + EXAMPLE_SIDE, left, left + EXAMPLE_SIDE)
        maps = [scene.classes(), own]
        if least_score is not None:
            both = scene.objects, merged(own, least_score)
            maps = [_outlines(rows, scene.image.shape) for rows in both]
        image = scaled(crop(scene.image, region), "noise", scene.is_picture)[..., 1]
        views.append([image, *(np.nan_to_num(crop(each, region)) for each in maps)])
    return dict(
        zip(("image", "true", "found"), np.array(views, np.float16).swapaxes(0, 1), strict=True)
    )


def _outlines(rows: Rows, shape: tuple[int, ...]) -> np.ndarray:
    drawn = np.zeros(shape, np.uint8)
    boxes = np.clip(rows["box"].round().astype(int), 0, np.array(shape[::-1] * 2) - 1)
    for (left, top, right, bottom), label in zip(boxes, rows["label"], strict=True):
        drawn[[top, bottom], left:right] = drawn[top : bottom + 1, [left, right]] = label + 1
    return drawn
