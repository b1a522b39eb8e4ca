"""Mean average precision, from pycocotools."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np

from rgscale.core.rows import Rows, count, rank_within, take
from rgscale.metrics.parts import in_parts

MOST_AN_IMAGE = 100  # COCO's limit. A crowded field is allowed three for each true object.


def mean_average_precision(true: Sequence[Rows], found: Sequence[Rows]) -> dict[str, float]:
    """At IoU 0.5, and over 0.5 to 0.95. Each image's rows have `box`, `label` and maybe `score`."""
    from pycocotools.cocoeval import COCOeval

    most = max(MOST_AN_IMAGE, *(3 * count(rows) for rows in true))
    best = (take(rows, rank_within(rows["label"], -rows["score"]) < most) for rows in found)
    parts = [part for image in zip(true, best, strict=True) for part in in_parts(*image)]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(*map(_as_coco, zip(*parts, strict=True)), "bbox")
        evaluation.params.maxDets = [most]
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"], 0)
    return {"map50": float(precision[0].mean()), "map": float(precision.mean())}


def _as_coco(images: Sequence[Rows]) -> object:
    from pycocotools.coco import COCO

    annotations: list[dict[str, object]] = []
    for image, rows in enumerate(images):
        scores = rows.get("score", np.ones(len(rows["label"]))).tolist()
        for (x, y, right, bottom), label, score in zip(
            rows["box"].tolist(), rows["label"].tolist(), scores, strict=True
        ):
            box = {"bbox": [x, y, right - x, bottom - y], "area": (right - x) * (bottom - y)}
            about = {"image_id": image, "category_id": label, "score": score, "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, **box, **about})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in {a["category_id"] for a in annotations}],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
