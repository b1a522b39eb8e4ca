"""The training loop of every network."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np

from rgscale.core.rows import Rows
from rgscale.training.recipe import Training

WARM_UP = 0.05


def fit(
    network: keras.Model,
    losses: Mapping[str, Any],
    recipe: Training,
    epoch: Callable[[], Iterable[tuple[np.ndarray, Rows]]],
    steps_an_epoch: int,
    validate: Callable[[], float],
    weights: dict[str, float] | None = None,
    most_norm: float | None = None,
) -> Rows:
    """Train in place. Returns each epoch's `train_loss` and `validation_loss`, and the `steps`.

    With `patience`, the network ends with the weights of its best validation loss.
    """
    kind = getattr(keras.optimizers, _OPTIMIZERS[recipe.optimizer])
    optimizer = kind(recipe.rate, weight_decay=recipe.weight_decay, global_clipnorm=most_norm)
    network.compile(optimizer, dict(losses), weights, jit_compile=False)
    budget = _Budget(recipe, steps_an_epoch)
    train_losses, validation_losses = [], []
    best_epoch, best_weights = 0, None
    while budget.spent < 1:
        seen = []
        budget.resume()
        for images, targets in epoch():
            if recipe.schedule == "cosine":
                optimizer.learning_rate = recipe.rate * _cosine(budget.spent)
            network.reset_metrics()
            seen.append(network.train_on_batch(images, targets, return_dict=True)["loss"])
            if budget.step() >= 1:
                break
        train_losses.append(np.mean(seen))
        if not np.isfinite(train_losses[-1]):
            raise FloatingPointError("the loss is no longer finite; lower learning_rate")
        validation_losses.append(validate())
        latest = len(validation_losses) - 1
        if recipe.patience and np.argmin(validation_losses) == latest:
            best_epoch, best_weights = latest, network.get_weights()
        elif recipe.patience and latest - best_epoch >= recipe.patience:
            break
    if best_weights is not None:
        network.set_weights(best_weights)
    curves = {"train_loss": np.array(train_losses), "validation_loss": np.array(validation_losses)}
    return curves | {"steps": np.array(budget.steps)}


_OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "nadam": "Nadam"}


def _cosine(spent: float) -> float:
    if spent < WARM_UP:
        return spent / WARM_UP
    return (1 + math.cos(math.pi * (spent - WARM_UP) / (1 - WARM_UP))) / 2


class _Budget:
    """Minutes are of processor time for each core, so a busy machine does not shorten them."""

    def __init__(self, recipe: Training, steps_an_epoch: int) -> None:
        cores = int(os.environ.get("TF_NUM_INTRAOP_THREADS", 1))
        self._most_steps = recipe.epochs * steps_an_epoch
        self._most_seconds = 60 * cores * (recipe.minutes or math.inf)
        self.steps, self.spent, self._seconds, self._since = 0, 0.0, 0.0, 0.0

    def resume(self) -> None:
        self._since = time.process_time()

    def step(self) -> float:
        # The first step builds the graph.
        self._seconds += (time.process_time() - self._since) * bool(self.steps)
        self.resume()
        self.steps += 1
        self.spent = max(self.steps / self._most_steps, self._seconds / self._most_seconds)
        return self.spent
