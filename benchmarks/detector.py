"""The shipped detector: what the pictures' centring is worth, and how it sees FITS."""

import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import rgscale
from benchmarks.fields import places
from rgscale.core.rows import take
from rgscale.io.scenes import load_scenes
from rgscale.metrics.precision import mean_average_precision
from rgscale.models.saved import load_finder
from rgscale.simulate.surveys import SURVEYS
from rgscale.training.scoring import detect_in_scene, precision

CENTRE, CENTRE_REACH, CENTRE_FACTOR = 225, 20, 4


def on_radiogalaxynet(data: Path) -> dict[str, float]:
    """Each picture was cut round a galaxy. A detector that knew so would trust the centre more."""
    learned = load_finder("detector").learned
    test = data / "radiogalaxynet/annotations/test.json"
    scenes = load_scenes(test, learned.classes, draw=False)[0].splits["test"]
    found = [detect_in_scene(learned, scene) for scene in scenes]
    result = {"mAP at 0.5": precision(scenes, found)["map50"]}
    for label, name in enumerate(learned.classes):
        true, own = (
            [take(rows, rows["label"] == label) for rows in tables]
            for tables in ([scene.objects for scene in scenes], found)
        )
        result[f"AP at 0.5, {name}"] = mean_average_precision(true, own)["map50"]
    trusted = [
        rows | {"score": rows["score"] * np.where(_central(rows["box"]), CENTRE_FACTOR, 1)}
        for rows in found
    ]
    return result | {
        "galaxies at the centre": _central(np.concatenate([s.boxes for s in scenes])).mean(),
        "mAP at 0.5, trusting the centre": precision(scenes, trusted)["map50"],
    }


def _central(boxes: np.ndarray) -> np.ndarray:
    return np.hypot(*((boxes[:, :2] + boxes[:, 2:]) / 2 - CENTRE).T) < CENTRE_REACH


def on_simulated_askap(folder: Path) -> dict[str, float]:
    """A source is a galaxy's if it lies within a quarter of its length, and a beam."""
    path, survey = folder / "askap.fits", SURVEYS["askap"]
    truth = rgscale.simulate(path, survey="askap", size=6000, seed=21, overwrite=True)
    extended = truth[truth["label"] != "Compact"]
    bright = extended["total_flux"] > 100 * extended["rms"]
    radii = (extended["size"].value / 4 + survey.beam.major) / survey.pixel
    result = {"bright galaxies": bright.sum()}
    for finder in (None, "detector"):
        started, name = time.perf_counter(), finder or "threshold"
        table = rgscale.classify(path, finder=finder)
        result[f"{name}, seconds"] = time.perf_counter() - started
        near = KDTree(places(table)).query_ball_point(places(extended), radii)
        flux = np.array([table["total_flux"].value[n].max(initial=0) for n in near])
        whole = abs(flux / extended["total_flux"].value - 1) < 0.25
        result[f"{name}, with their flux in one row"] = whole[bright].mean()
    boxed = table["found_as"] != ""
    frii = bright & (extended["label"] == "FRII")
    return result | {
        "boxed": np.mean([boxed[n].any() for n in near[bright]]),
        "FRII boxed as FR-II": np.mean(
            [(table["found_as"][n] == "FR-II").any() for n in near[frii]]
        ),
        "boxes": boxed.sum(),
        "boxes on a galaxy": np.isin(np.flatnonzero(boxed), np.concatenate(near)).mean(),
    }
