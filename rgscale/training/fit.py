"""The training loop."""

import math

import keras
import numpy as np

from rgscale.core.rows import Rows, concatenate, take
from rgscale.models.networks import feature_loss
from rgscale.training.examples import Examples
from rgscale.training.feed import Feed
from rgscale.training.recipe import Recipe

WARM_UP = 0.05


def fit(network: keras.Model, examples: Examples, recipe: Recipe, seed: int) -> Rows:
    """Train in place, and return each epoch's `train_loss` and `validation_loss`.

    With `patience`, the network ends with the weights of its best validation loss.
    """
    view = recipe.architecture(examples.classes).view
    train = Feed(examples, "train", view, recipe.augment)
    # The paper turns its validation set too.
    turned = "sixfold" if recipe.augment == "sixfold" else "none"
    validation = Feed(examples, "validation", view, turned)
    compile_network(network, recipe, math.ceil(len(train.galaxies) / recipe.batch_size))
    targets = {name: values for name, values in examples.targets().items() if name in network.loss}
    rng = np.random.default_rng(seed)
    train_losses, validation_losses = [], []
    best_epoch, best_weights = 0, None
    for epoch in range(recipe.epochs):
        losses = []
        for images, galaxies in train.shuffled(recipe, rng):
            network.reset_metrics()
            logs = network.train_on_batch(images, take(targets, galaxies), return_dict=True)
            losses.append(logs["loss"])
        train_losses.append(np.mean(losses))
        if not np.isfinite(train_losses[-1]):
            raise FloatingPointError("the loss is no longer finite; lower learning_rate")
        answers = predict(network, validation, recipe.batch_size)
        truth = take(targets, validation.galaxies)
        validation_losses.append(float(network.compute_loss(y=truth, y_pred=answers)))
        if recipe.patience and np.argmin(validation_losses) == epoch:
            best_epoch, best_weights = epoch, network.get_weights()
        elif recipe.patience and epoch - best_epoch >= recipe.patience:
            break
    if best_weights is not None:
        network.set_weights(best_weights)
    return {"train_loss": np.array(train_losses), "validation_loss": np.array(validation_losses)}


def predict(network: keras.Model, feed: Feed, batch_size: int) -> Rows:
    answers = concatenate([network.predict_on_batch(batch) for batch in feed.in_order(batch_size)])
    return take(answers, slice(len(feed.galaxies)))


def compile_network(network: keras.Model, recipe: Recipe, steps_an_epoch: int) -> None:
    rate = recipe.rate
    if recipe.schedule == "cosine":
        steps = steps_an_epoch * recipe.epochs
        warm_up = int(WARM_UP * steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warm_up, warmup_target=recipe.rate, warmup_steps=warm_up
        )
    kind = keras.optimizers.AdamW if recipe.optimizer == "adamw" else keras.optimizers.Nadam
    losses = {
        "classes": keras.losses.CategoricalCrossentropy(label_smoothing=recipe.label_smoothing),
        "features": feature_loss,
    }
    weights = {"classes": recipe.main_weight, "features": 1 - recipe.main_weight}
    outputs = list(network.output)
    network.compile(
        kind(rate, weight_decay=recipe.weight_decay),
        {name: losses[name] for name in outputs},
        weights if len(outputs) > 1 else None,
    )
