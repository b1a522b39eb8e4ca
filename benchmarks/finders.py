"""The learned finders: their training fields, a proof of their wiring, and real FIRST pixels."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

import rgscale
from rgscale.cluster.ray_session import limit_threads
from rgscale.core.scenes import Scenes, boxes_of
from rgscale.io.scenes import load_scenes

# Side and density. The first two surveys are crowded, so that a field holds many rare objects.
FIELDS = {"first": (2048, 2000), "atca": (3072, 1000), "askap": (3072, 700)}
SEEDS = {"train": range(10), "val": [10], "test": [11, 12]}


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
