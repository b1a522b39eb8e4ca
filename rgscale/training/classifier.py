"""A trial that trains and scores one of the paper's networks."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgscale.core.rows import Rows, concatenate, take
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
                _train(acnn, examples, recipe, seed)
                for trained, frozen in zip(acnn.layers, guide.layers, strict=True):
                    frozen.set_weights(trained.get_weights())
            row = _score(guide, examples, recipe, "test")[0]
            row["guide_seconds"] = time.perf_counter() - started
        curves = _train(network, examples, recipe, seed)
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

    feed = Feed(examples, split, recipe.architecture(examples.classes).view)
    answers = _predict(average_views(network, recipe.views), feed, recipe.batch_size)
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


def losses_of(network: Any, recipe: Recipe) -> tuple[dict[str, Any], dict[str, float] | None]:
    import keras

    from rgscale.models.networks import feature_loss

    losses = {
        "classes": keras.losses.CategoricalCrossentropy(label_smoothing=recipe.label_smoothing),
        "features": feature_loss,
    }
    weights = {"classes": recipe.main_weight, "features": 1 - recipe.main_weight}
    return {name: losses[name] for name in network.output}, weights if len(
        network.output
    ) > 1 else None


def _train(network: Any, examples: Examples, recipe: Recipe, seed: int) -> Rows:
    from rgscale.training.fit import fit

    view, rng = recipe.architecture(examples.classes).view, np.random.default_rng(seed)
    train = Feed(examples, "train", view, recipe.augment)
    # The paper turns its validation set too.
    turned = "sixfold" if recipe.augment == "sixfold" else "none"
    validation = Feed(examples, "validation", view, turned)
    losses, weights = losses_of(network, recipe)
    targets = {name: values for name, values in examples.targets().items() if name in losses}

    def epoch() -> Iterator[tuple[np.ndarray, Rows]]:
        return (
            (images, take(targets, galaxies)) for images, galaxies in train.shuffled(recipe, rng)
        )

    def validate() -> float:
        answers = _predict(network, validation, recipe.batch_size)
        return float(network.compute_loss(y=take(targets, validation.galaxies), y_pred=answers))

    return fit(network, losses, recipe, epoch, train.steps(recipe), validate, weights)


def _predict(network: Any, feed: Feed, batch_size: int) -> Rows:
    answers = concatenate([network.predict_on_batch(batch) for batch in feed.in_order(batch_size)])
    return take(answers, slice(len(feed.galaxies)))
