"""A trial that trains and scores one of the paper's networks."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgscale.core.rows import Rows, take
from rgscale.core.stamps import FEATURES
from rgscale.metrics.classification import confusion, scores
from rgscale.models.architecture import Architecture
from rgscale.training.examples import Examples
from rgscale.training.feed import Feed
from rgscale.training.recipe import Recipe
from rgscale.training.task import Outcome, Trial

VALIDATION_SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "loss")


@dataclass(frozen=True)
class ClassifierTask:
    folds: dict[str, Examples]
    start: tuple[Architecture, list[np.ndarray]] | None = None  # A model to fine-tune.

    def run(self, trial: Trial) -> Outcome:
        import keras

        from rgscale.models.networks import GUIDE
        from rgscale.training.fit import fit

        started = time.perf_counter()
        recipe: Recipe = trial.settings
        (seed,), examples = trial.seeds, self.folds[trial.fold]
        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        network, guided = self._network(recipe.architecture(examples.classes))
        row: dict[str, Any] = {}
        if recipe.network == "wcnn":
            guide = network.get_layer(GUIDE)
            if not guided:
                acnn, _ = self._network(recipe.architecture(examples.classes).guide)
                fit(acnn, examples, recipe, seed)
                for trained, frozen in zip(acnn.layers, guide.layers, strict=True):
                    frozen.set_weights(trained.get_weights())
            row = _score(guide, examples, recipe, "test")[0]
            row["guide_seconds"] = time.perf_counter() - started
        curves = fit(network, examples, recipe, seed)
        tested, arrays = _score(network, examples, recipe, "test")
        row |= tested | {"epochs": len(curves["train_loss"])}
        validated = _score(network, examples, recipe, "validation")[0]
        row |= {f"validation_{k}": v for k, v in validated.items() if k in VALIDATION_SCORES}
        row["seconds"] = time.perf_counter() - started
        return Outcome([row], curves | arrays, network.get_weights())

    def _network(self, architecture: Architecture) -> tuple[Any, bool]:
        """A network to train, and whether it starts with all of a trained one's weights."""
        from rgscale.models.networks import build_network, copy_backbone

        network = build_network(architecture)
        if not self.start:
            return network, False
        old, weights = self.start
        if (old.network, old.classes) == (architecture.network, architecture.classes):
            network.set_weights(weights)
            return network, True
        trained = build_network(old)
        trained.set_weights(weights)
        copy_backbone(trained, network)
        return network, False


def _score(
    network: Any, examples: Examples, recipe: Recipe, split: str
) -> tuple[dict[str, float], Rows]:
    """`loss` is the plain cross-entropy, or an ACNN's feature loss, so networks compare."""
    from rgscale.models.networks import average_views, feature_loss
    from rgscale.training.fit import predict

    feed = Feed(examples, split, recipe.architecture(examples.classes).view)
    answers = predict(average_views(network, recipe.views), feed, recipe.batch_size)
    truth, labels = take(examples.targets(), feed.galaxies), examples.labels[feed.galaxies]
    row: dict[str, float] = {}
    arrays: Rows = {}
    if "classes" in answers:
        chances = answers["classes"]
        matrix = confusion(labels, chances.argmax(axis=1), len(examples.classes))
        row, arrays = scores(matrix, examples.classes), {"confusion": matrix[:, :-1]}
        row["loss"] = float(-np.log(chances[np.arange(len(labels)), labels] + 1e-7).mean())
    if "features" in answers:
        errors = np.ma.masked_invalid((answers["features"] - truth["features"]) ** 2)
        means = errors.mean(axis=0).filled(np.nan).tolist()
        row |= {f"mse_{name}": mean for name, mean in zip(FEATURES, means, strict=True)}
        row.setdefault("loss", float(np.mean(feature_loss(truth["features"], answers["features"]))))
    return row, arrays


def export_graph(architecture: Architecture, weights: list[np.ndarray]) -> bytes:
    """Run on a worker, which spares the caller TensorFlow's import and its chatter."""
    from rgscale.models.export import lite_graph

    return lite_graph(architecture, weights)
