"""Scoring a segmenter, a detector, or an outside detector's results."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.cluster.runner import start_runner
from rgscale.core.errors import RgscaleError, listed
from rgscale.core.rows import Rows
from rgscale.core.scenes import SPLITS, Scene
from rgscale.core.settings import Resources, check_choice
from rgscale.io.annotations import reading
from rgscale.io.scenes import load_scenes
from rgscale.models.saved import FinderModel
from rgscale.training import scoring
from rgscale.training.overlap import overlapping

OUTSIDE_LEAST_SCORE = 0.5  # A results file has no validation images to choose one on.


def evaluate_finder(
    data: Path, finder: FinderModel | Path, fold: str | None, workers: int | None, progress: bool
) -> Table:
    model = finder if isinstance(finder, FinderModel) else None
    segments = bool(model and model.architecture.task == "segmenter")
    scenes, categories = load_scenes(
        data, model.architecture.classes if model else None, segments, draw=False
    )
    fold = {"val": "validation"}.get(fold or "", fold) or (
        "test" if scenes.splits["test"] else "all"
    )
    check_choice("--fold", fold, "all", *(split for split in SPLITS if scenes.splits[split]))
    scored = [s for split, own in scenes.splits.items() if fold in (split, "all") for s in own]
    if model:
        look: Any = scoring.segment_scene if segments else scoring.detect_in_scene
        with start_runner(Resources(workers, progress=progress)) as runner:
            found = runner.run("Images", [partial(look, model.learned, scene) for scene in scored])
    else:
        found = _read_results(Path(str(finder)), scored, categories, scenes.classes)
    if segments:
        overall, rows = scoring.score_masks(scored, found, scenes.classes)
    else:
        least = model.least_score if model else OUTSIDE_LEAST_SCORE
        overall, rows = scoring.score_boxes(scored, found, scenes.classes, least)
        if fold in SPLITS[1:]:
            shared = overlapping(scored, scenes.splits["train"])
            overall |= scoring.apart_from_training(scored, found, shared)
    table = Table(rows, meta={"fold": fold, "images": len(scored), **overall})
    for name in ("reliability", "completeness", "f1"):
        table[name].format = ".3f"
    return table


def _read_results(
    path: Path, scenes: Sequence[Scene], categories: Mapping[Any, str], classes: Sequence[str]
) -> list[Rows]:
    by_image, numbers = defaultdict(list), [scene.number for scene in scenes]
    with reading(path):
        if not categories or len(set(numbers)) < len(numbers):
            raise RgscaleError("results need the images of one COCO file. Name it, or give --fold.")
        for each in json.loads(path.read_bytes()):
            if each["category_id"] not in categories:
                raise RgscaleError(f"unknown class {each['category_id']!r}. Use the data's ids.")
            x, y, width, height = map(float, each["bbox"])
            label = classes.index(categories[each["category_id"]])
            by_image[each["image_id"]].append(
                (-float(each["score"]), label, x, y, x + width, y + height)
            )
        if strays := set(by_image) - set(numbers):
            raise RgscaleError(f"these images are not in the fold: {listed(strays)}. Check --fold.")
    tables = (np.array(sorted(by_image[number])).reshape(-1, 6) for number in numbers)
    return [
        {"score": -t[:, 0], "label": t[:, 1].astype(int), "box": t[:, 2:], "mask": t[:, :0]}
        for t in tables
    ]
