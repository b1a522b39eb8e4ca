"""The compact networks beside the paper's backbone. Each runs on one core of its own process."""

import time

import numpy as np

from benchmarks.timing import median_seconds
from rgscale.cluster.ray_session import limit_threads
from rgscale.core.columns import CLASSES
from rgscale.models.saved import load_model
from rgscale.training.classifier import losses_of
from rgscale.training.recipe import Recipe


def _network(backbone: str, batch: int) -> tuple:
    limit_threads(1)
    from rgscale.models.networks import build_network

    scaling = "clipped" if backbone == "compact" else "minmax"
    recipe = Recipe(network="mcnn", backbone=backbone, scaling=scaling)
    architecture = recipe.architecture(CLASSES)
    images = np.random.default_rng(0).random((batch, *architecture.view.shape), np.float32)
    return recipe, build_network(architecture), images


def inference() -> dict[str, float]:
    model = load_model()
    ours = np.random.default_rng(0).random((512, *model.architecture.view.shape), np.float32)
    shipped = len(ours) / median_seconds(lambda: model.probabilities(ours))
    _, network, images = _network("paper", 32)
    paper = len(images) / median_seconds(lambda: network.predict_on_batch(images), 3)
    return {"shipped images/s": shipped, "paper images/s": paper, "times faster": shipped / paper}


def training() -> dict[str, float]:
    rates = {name: _training_rate(name) for name in ("paper", "small", "compact")}
    ratios = {
        f"{name}, times faster": rates[name] / rates["paper"] for name in ("small", "compact")
    }
    return {f"{name} images/s": rate for name, rate in rates.items()} | ratios


def _training_rate(backbone: str) -> float:
    recipe, network, images = _network(backbone, 32)
    network.compile("nadam", *losses_of(network, recipe), jit_compile=False)
    targets = {name: np.eye(4, dtype=np.float32)[np.arange(32) % 4] for name in network.output}
    repeats = 2 if backbone == "paper" else 100
    return len(images) / median_seconds(lambda: network.train_on_batch(images, targets), repeats)


def ray_overhead() -> dict[str, float]:
    """Trials that do nothing, one after another, so that all their time is Ray's."""
    from rgscale.cluster.ray_session import ray_session
    from rgscale.training.task import Outcome, Trial

    class Idle:
        def run(self, trial: Trial) -> Outcome:
            return Outcome([{"idle": True}], {})

    started, ends = time.perf_counter(), []
    with ray_session(None, 1):
        from rgscale.training.runner import run_trials

        trials = [Trial("idle", (seed,), None) for seed in range(40)]
        run_trials(Idle(), trials, {"CPU": 1}, lambda *_: ends.append(time.perf_counter()))
    return {"seconds to start": ends[0] - started, "seconds a trial": float(np.diff(ends).mean())}
