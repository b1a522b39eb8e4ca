"""Scores of predicted classes."""

from collections.abc import Sequence

import numpy as np

from rgscale.core.columns import column_suffix


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """True classes down, predicted across. The last column counts answers of -1: no class."""
    matrix = np.zeros((classes, classes + 1), int)
    np.add.at(matrix, (truth, predicted), 1)
    return matrix


def scores(matrix: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """Means run over the classes that have a true member."""
    right, members = matrix.diagonal(), matrix.sum(axis=1)
    recall = right / np.maximum(members, 1)
    precision = right / np.maximum(matrix.sum(axis=0)[:-1], 1)
    f1, present = _harmonic(precision, recall), members > 0
    result = {
        "accuracy": right.sum() / members.sum(),
        "balanced_accuracy": recall[present].mean(),
        "macro_f1": f1[present].mean(),
        "macro_f1_paper": _harmonic(precision[present].mean(), recall[present].mean()),
    }
    for name, values in {"precision": precision, "recall": recall, "f1": f1}.items():
        for label, value in zip(classes, np.where(present, values, np.nan), strict=True):
            result[f"{name}_{column_suffix(label)}"] = value
    return {name: float(value) for name, value in result.items()}


def overfitting(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each run's last validation loss less its last training loss, over the range of all runs."""
    span = np.ptp(np.concatenate([losses for run in curves for losses in run]))
    return np.array([validation[-1] - train[-1] for train, validation in curves]) / (span or 1)


def _harmonic(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 2 * first * second / np.maximum(first + second, 1e-12)
