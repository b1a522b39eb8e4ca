"""The learned finders: their training fields, a proof of their wiring, and real FIRST pixels."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from astropy.table import Table
from scipy import sparse
from scipy.spatial import KDTree

import rgscale
from benchmarks.fields import MARGIN_ARCSEC, places
from rgscale.cluster.ray_session import limit_threads
from rgscale.core.beam import FIRST_PIXEL
from rgscale.core.boxes import boxes_of
from rgscale.core.scenes import Scenes
from rgscale.io.scenes import load_scenes
from rgscale.models.architecture import Detector, Segmenter

# Side and density. The first two surveys are crowded, so that a field holds many rare objects.
FIELDS = {"first": (2048, 2000), "atca": (3072, 1000), "askap": (3072, 700)}
SEEDS = {"train": range(10), "val": [10], "test": [11, 12]}
STEPS = dict.fromkeys([*get_args(Segmenter), *get_args(Detector)], 300) | {
    "encoder-decoder": 500,
    "unet": 500,
    "detr": 1000,
    "yolos": 1500,
}


def write_fields(folder: Path) -> None:
    for split, seeds in SEEDS.items():
        for number, (survey, (size, density)) in enumerate(FIELDS.items()):
            for seed in seeds:
                path = folder / split / f"{survey}-{seed}.fits"
                options = {"survey": survey, "size": size, "density": density, "masks": True}
                rgscale.simulate(path, seed=100 * number + seed, **options)


def _sixteen(data: str, side: int) -> Scenes:
    """RadioGalaxyNET images, each cut at its own offset, as every split."""
    loaded, _ = load_scenes(Path(data) / "radiogalaxynet/annotations/val.json", draw=False)
    rng, scenes = np.random.default_rng(0), []
    for scene in loaded.splits["validation"][:16]:
        top, left = 225 - side // 2 + rng.integers(-side // 5, side // 5, 2)
        part = np.s_[top : top + side, left : left + side]
        held, owners = np.unique(scene.owners[part].toarray(), return_inverse=True)
        cut = {"image": scene.image[part], "owners": sparse.csr_array(owners.astype(np.int32))}
        boxes = boxes_of(owners, len(held) - 1)
        scenes.append(replace(scene, labels=scene.labels[held[1:] - 1], boxes=boxes, **cut))
    return Scenes(loaded.classes, dict.fromkeys(loaded.splits, scenes))


def fit_sixteen(data: str, network: str, steps: int) -> dict[str, float]:
    """Train on 16 images, and score on those same images through the exported graph."""
    limit_threads(1)
    from rgscale.training.finder import FinderTask
    from rgscale.training.recipe import FinderRecipe
    from rgscale.training.task import Trial

    started = time.perf_counter()
    rate = 0.001 if network in ("detr", "yolos") else 0.008
    options = {"augment": "none", "dice": 1, "schedule": "cosine", "patience": 0, "epochs": 1}
    recipe = FinderRecipe(
        network=network, crop=96, batch_size=8, crops=8 * steps, learning_rate=rate, **options
    )
    task = FinderTask(_sixteen(data, 96), np.zeros(16, bool))
    (row,) = task.run(Trial(network, (0,), recipe)).rows
    name = "map50" if recipe.detects else "pixel_f1"
    return {name: row[name], "seconds": time.perf_counter() - started}


def on_real_pixels(mosaic: Path) -> dict[str, float]:
    """Real FIRST pixels have no masks, but each cell holds one labelled extended galaxy."""
    truth, result = Table.read(mosaic.with_suffix(".truth.csv")), {}
    radii = (truth["extent"] / 2 + MARGIN_ARCSEC) / FIRST_PIXEL
    for finder in (None, "segmenter"):
        started = time.perf_counter()
        table = rgscale.classify(mosaic, finder=finder)
        scores = {"seconds": time.perf_counter() - started, "rows": len(table)}
        sidelobe = table["flags"] & rgscale.Flag.SIDELOBE > 0
        table = table[~sidelobe]
        near = KDTree(places(table)).query_ball_point(places(truth), radii)
        scores |= {"sidelobes": sidelobe.sum(), "one row": np.mean([len(n) == 1 for n in near])}
        best = [max(n, key=lambda row: table["total_flux"][row], default=None) for n in near]
        rows = [table[n] if n is not None else {} for n in best]
        scores["right class"] = np.mean(
            [r.get("label") == t for r, t in zip(rows, truth["label"], strict=True)]
        )
        if finder:
            scores["found as a galaxy"] = np.mean(
                [r.get("found_as", "") not in ("", "compact") for r in rows]
            )
        result |= {f"{finder or 'threshold'}, {name}": value for name, value in scores.items()}
    return result


if __name__ == "__main__":
    write_fields(Path(sys.argv[1]))
