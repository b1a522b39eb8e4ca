"""A trial that trains and scores a segmenter or a detector."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rgscale.core.rows import Rows
from rgscale.core.scenes import Scene, Scenes
from rgscale.models.architecture import FinderDesign
from rgscale.models.graph import Graph
from rgscale.models.saved import FinderModel
from rgscale.training import scoring
from rgscale.training.crops import Crops
from rgscale.training.recipe import THRESHOLD, FinderRecipe
from rgscale.training.showcase import examples
from rgscale.training.task import Outcome, Trial

VALIDATION_CROPS = 96


@dataclass(frozen=True)
class FinderTask:
    scenes: Scenes
    overlaps_training: np.ndarray  # For each test scene.
    pretrained: dict[str, Rows] = field(default_factory=dict)
    start: list[np.ndarray] | None = None  # A model's weights, to fine-tune.

    def run(self, trial: Trial) -> Outcome:
        started, recipe = time.perf_counter(), trial.settings
        row: dict[str, Any] = {}
        if recipe.network == THRESHOLD:
            find: Any = partial(scoring.threshold_scene, self.scenes.classes)
            curves: Rows = {}
            weights: list[np.ndarray] = []
        else:
            from rgscale.models.building import build_any
            from rgscale.models.export import export

            design = recipe.design(self.scenes)
            network, curves = self.train(recipe, trial.seeds[0])
            if design.crop != recipe.side:
                network, trained = build_any(design), network
                network.set_weights(trained.get_weights())
            weights, (content, operations) = network.get_weights(), export(design, network)
            learned = FinderModel(design, (Graph(content),)).learned
            how = scoring.segment_scene if design.task == "segmenter" else scoring.detect_in_scene
            find = partial(how, learned)
            row = {
                "parameters": network.count_params(),
                "operations_a_pixel": operations * design.views / design.crop**2,
                "crops_seen": int(curves.pop("steps")) * recipe.batch_size,
            }
        scores, arrays = self._score(find, recipe.detects)
        row = scores | row | {"seconds": time.perf_counter() - started}
        return Outcome([row], curves | arrays, weights)

    def train(self, recipe: FinderRecipe, seed: int) -> tuple[Any, Rows]:
        import keras

        from rgscale.models.detection.backbones import load_resnet
        from rgscale.models.finders import build_finder
        from rgscale.training.fit import fit

        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        design = replace(recipe.design(self.scenes), crop=recipe.side)
        network, losses = build_finder(design, recipe.dice)
        if self.start:
            # With other classes or another scaling, the layers that no longer fit start afresh.
            pairs = zip(self.start, network.get_weights(), strict=True)
            network.set_weights([old if old.shape == new.shape else new for old, new in pairs])
        elif recipe.pretrained:
            load_resnet(network, self.pretrained[recipe.pretrained])
        trained = keras.Model(network.input, {name: network.output[name] for name in losses})
        train, held_out = (self._crops(split, recipe, design) for split in ("train", "validation"))
        held_out.most_objects = train.most_objects  # One shape, so one traced graph.
        rng, size = np.random.default_rng(seed), recipe.batch_size
        fixed = list(held_out.batches(-(-VALIDATION_CROPS // size), size, np.random.default_rng(0)))
        steps = math.ceil(recipe.crops / size)

        def validate() -> float:
            trained.reset_metrics()
            logs = [
                trained.test_on_batch(x, dict.fromkeys(losses, y), None, True) for x, y in fixed
            ]
            return float(logs[-1]["loss"])

        def epoch() -> Any:
            return ((x, dict.fromkeys(losses, y)) for x, y in train.batches(steps, size, rng))

        return network, fit(trained, losses, recipe, epoch, steps, validate, most_norm=10)

    def _crops(self, split: str, recipe: FinderRecipe, design: FinderDesign) -> Crops:
        scenes = recipe.own(self.scenes.splits[split])
        return Crops(scenes, design, recipe.augment, recipe.balance, recipe.mosaic)

    def _score(self, find: Callable[[Scene], Any], detects: bool) -> tuple[dict[str, float], Rows]:
        classes = self.scenes.classes
        validation, test = self.scenes.splits["validation"], self.scenes.splits["test"]
        tried = [find(scene) for scene in validation]
        started = time.process_time()
        found = [find(scene) for scene in test]
        speed = sum(scene.image.size for scene in test) / (time.process_time() - started)
        score: Any = scoring.score_masks
        more = {"pixels_a_second": speed}
        if detects:
            more["least_score"] = least = scoring.best_least_score(validation, tried, classes)
            score = partial(scoring.score_boxes, least_score=least)
            more |= scoring.apart_from_training(test, found, self.overlaps_training)
        row, table = score(test, found, classes)
        row |= {f"validation_{k}": v for k, v in score(validation, tried, classes)[0].items()}
        shown = examples(test, found, len(classes), more.get("least_score"))
        arrays = {"scores/" + k: v for k, v in table.items()} | {
            "example/" + k: v for k, v in shown.items()
        }
        return row | more, arrays
