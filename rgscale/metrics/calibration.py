"""Making probabilities mean what they say, and checking that they do."""

import numpy as np

TEMPERATURES = np.geomspace(0.5, 4, 106)


def softened(logits: np.ndarray, temperature: float) -> np.ndarray:
    powers = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


def class_weights(labels: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weights that sum to one, and give the classes that are present their share of the prior."""
    weights = prior[labels] / np.bincount(labels)[labels]
    return weights / weights.sum()


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    right = np.arange(len(labels)), labels
    losses = [-weights @ np.log(softened(logits, t)[right] + 1e-12) for t in TEMPERATURES]
    return float(TEMPERATURES[np.argmin(losses)])


def calibration_error(
    chances: np.ndarray, labels: np.ndarray, weights: np.ndarray, bins: int = 5
) -> float:
    """The expected gap between confidence and accuracy, over bins of equal count."""
    gaps = weights * (chances.max(axis=1) - (chances.argmax(axis=1) == labels))
    order = np.argsort(chances.max(axis=1))
    return float(sum(abs(gaps[part].sum()) for part in np.array_split(order, bins)) / weights.sum())
