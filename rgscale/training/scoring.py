"""A finder's scores on annotated images, for a trial and for `evaluate` alike."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rgscale.core.beam import FWHM_SIGMAS, PixelBeam
from rgscale.core.boxes import box_iou
from rgscale.core.components import label_pixels
from rgscale.core.region import Region, crop, tiles
from rgscale.core.rows import Rows
from rgscale.core.scenes import COMPACT, EXTENDED, SIDELOBE, Scene
from rgscale.core.settings import Settings
from rgscale.finding.detections import distinct, merged
from rgscale.finding.fragments import Finder
from rgscale.finding.learned import Learned
from rgscale.finding.sources import find_sources
from rgscale.io.pixels import Pixels
from rgscale.metrics import objects
from rgscale.metrics.objects import ANY, MEAN, OBJECTS, PIXELS, TIGHT, pick
from rgscale.metrics.parts import in_parts
from rgscale.metrics.precision import mean_average_precision

LEAST_SCORES = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
USUAL_BEAM_PIXELS = 4


def segment_scene(learned: Learned, scene: Scene) -> np.ndarray:
    shape, read = scene.image.shape, partial(crop, scene.image)
    found = learned.segment(read, shape, Region.whole(shape), scene.is_picture)
    if learned.least_peak and not scene.is_picture:
        marked = np.flatnonzero(found)
        islands = label_pixels(marked, shape[1])
        seeded = np.bincount(islands, scene.image.flat[marked] > learned.least_peak) > 0
        found.flat[marked[~seeded[islands]]] = 0
    return found


def detect_in_scene(learned: Learned, scene: Scene) -> Rows:
    shape, read = scene.image.shape, partial(crop, scene.image)
    return distinct(learned.detect(read, shape, Region.whole(shape), scene.is_picture))


def threshold_scene(classes: Sequence[str], scene: Scene) -> np.ndarray:
    """The threshold finder's map. A kind that `classes` lacks gets the number after the last."""
    variance = (np.nan_to_num(scene.beam_pixels, nan=USUAL_BEAM_PIXELS) / FWHM_SIGMAS) ** 2
    pixels = Pixels(scene.image, (scene.image.shape[0], scene.image.shape[1]))
    finder = Finder(pixels, PixelBeam(variance, 0, variance), Settings())
    finder = finder.clipped_at(1) if scene.is_picture else finder
    islands = find_sources(finder, [finder.fragments(t) for t in tiles(pixels.shape, 2048)]).islands
    table = islands.table
    extended = table["resolved"] | (np.bincount(table["source"])[table["source"]] > 1)
    kinds = np.where(table["sidelobe"], SIDELOBE, np.where(extended, EXTENDED, COMPACT))
    numbers = np.array([[*classes, kind].index(kind) + 1 for kind in kinds], np.uint8)
    found = np.zeros(pixels.shape, np.uint8)
    found[islands.pixels["y"], islands.pixels["x"]] = numbers[islands.pixels["island"]]
    return found


def score_masks(
    scenes: Sequence[Scene], found: Sequence[np.ndarray], classes: Sequence[str]
) -> tuple[dict[str, float], Rows]:
    """The headline scores, and the table of all."""
    tallies = [
        objects.tally_masks(scene.classes(), own, _sigmas(scene), len(classes))
        for scene, own in zip(scenes, found, strict=True)
    ]
    table = objects.score_table(tallies, [scene.telescope for scene in scenes], classes)
    return _headline(table, {"pixel_f1": PIXELS, "object_f1": OBJECTS}), table


def score_boxes(
    scenes: Sequence[Scene], found: Sequence[Rows], classes: Sequence[str], least_score: float
) -> tuple[dict[str, float], Rows]:
    """mAP ranks every detection. The other scores are of the confident ones, merged."""
    table = _box_table(scenes, found, classes, least_score)
    return precision(scenes, found) | _headline(
        table, {"object_f1": OBJECTS, "tight_f1": TIGHT}
    ), table


def precision(scenes: Sequence[Scene], found: Sequence[Rows]) -> dict[str, float]:
    return mean_average_precision([scene.objects for scene in scenes], found)


def apart_from_training(
    scenes: Sequence[Scene], found: Sequence[Rows], overlaps: np.ndarray
) -> dict[str, float]:
    """mAP on the images that share no sky with training, if some do and some do not."""
    apart = np.flatnonzero(~overlaps).tolist()
    if not 0 < len(apart) < len(scenes):
        return {}
    score = precision([scenes[n] for n in apart], [found[n] for n in apart])["map50"]
    return {"map50_apart": score, "images_apart": len(apart)}


def best_least_score(
    scenes: Sequence[Scene], found: Sequence[Rows], classes: Sequence[str]
) -> float:
    return max(
        LEAST_SCORES, key=lambda s: pick(_box_table(scenes, found, classes, s), OBJECTS, MEAN)
    )


def _box_table(
    scenes: Sequence[Scene], found: Sequence[Rows], classes: Sequence[str], least_score: float
) -> Rows:
    tallies, telescopes = [], []
    for scene, ranked in zip(scenes, found, strict=True):
        both = (_with_peaks(rows, scene) for rows in (scene.objects, merged(ranked, least_score)))
        for true, sure in in_parts(*both):
            overlaps = box_iou(sure["box"][:, None], true["box"])
            tallies.append(objects.tally_boxes(true, sure, overlaps))
            telescopes.append(scene.telescope)
    return objects.score_table(tallies, telescopes, classes)


def _sigmas(scene: Scene) -> np.ndarray:
    return (
        np.broadcast_to(np.float16("nan"), scene.image.shape) if scene.is_picture else scene.image
    )


def _with_peaks(rows: Rows, scene: Scene) -> Rows:
    sigmas, boxes = _sigmas(scene), np.maximum(rows["box"].round().astype(int), 0)
    peaks = [sigmas[top:bottom, left:right].max(initial=0) for left, top, right, bottom in boxes]
    return rows | {"sigmas": np.array(peaks, float)}


def _headline(table: Rows, levels: dict[str, str]) -> dict[str, float]:
    return {
        name + ending: pick(table, level, label)
        for name, level in levels.items()
        for ending, label in (("", MEAN), ("_any", ANY))
    }
