"""The paper's feasibility study: a 2-3-1 network, with two hidden units guided to NAND and OR."""

import time
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import expit

from rgscale.training.task import Outcome, Trial

INPUTS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], float)  # The last is the bias's.
XOR = np.array([0, 1, 1, 0], float)
NAND_OR = np.array([[1, 0], [1, 1], [1, 1], [0, 1]], float)
Weight = Annotated[float, Field(ge=0)]


class XorRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    weights: tuple[Weight, Weight, Weight] = (1, 0, 0)  # Of the XOR, NAND and OR errors.
    learning_rate: Annotated[float, Field(gt=0)] = 0.1
    epochs: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    stop_loss: Annotated[float, Field(gt=0)] = 0.01


class XorTask:
    def run(self, trial: Trial) -> Outcome:
        """Every epoch is run, for the curves. A seed's row is read where it would have stopped."""
        recipe: XorRecipe = trial.settings
        started = time.perf_counter()
        losses, accuracies = descend(recipe, trial.seeds)
        seconds = (time.perf_counter() - started) / len(trial.seeds)
        below = losses < recipe.stop_loss
        stops = np.where(below.any(axis=1), below.argmax(axis=1), recipe.epochs - 1).tolist()
        rows = [
            {
                "accuracy": float(accuracies[run, stop]),
                "loss": float(losses[run, stop]),
                "converged": bool(below[run, stop]),
                "epochs": stop + 1,
                "seconds": seconds,
            }
            for run, stop in enumerate(stops)
        ]
        return Outcome(rows, {"train_loss": losses.astype(np.float32)})


def descend(recipe: XorRecipe, seeds: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each seed's loss and accuracy at each epoch.

    A step sums the four patterns' gradients, as a pass over them would. The loss is their mean.
    """
    drawn = np.array([np.random.default_rng(seed).uniform(size=13) for seed in seeds])
    first, second, bias = drawn[:, :9].reshape(-1, 3, 3), drawn[:, 9:12], drawn[:, 12:]
    main, guides, rate = recipe.weights[0], np.array(recipe.weights[1:]), recipe.learning_rate
    losses, accuracies = np.empty((2, len(seeds), recipe.epochs))
    for epoch in range(recipe.epochs):
        hidden = expit(INPUTS @ first)
        output = expit((hidden * second[:, None]).sum(axis=2) + bias)
        error, guide_error = output - XOR, hidden[..., :2] - NAND_OR
        losses[:, epoch] = (main * error**2 + (guides * guide_error**2).sum(axis=2)).mean(
            axis=1
        ) / 2
        accuracies[:, epoch] = (abs(error) < 0.5).mean(axis=1)
        at_output = main * error * output * (1 - output)
        at_hidden = at_output[..., None] * second[:, None]
        at_hidden[..., :2] += guides * guide_error
        first -= rate * INPUTS.T @ (at_hidden * hidden * (1 - hidden))
        second -= rate * (at_output[..., None] * hidden).sum(axis=1)
        bias -= rate * at_output.sum(axis=1, keepdims=True)
    return losses, accuracies
