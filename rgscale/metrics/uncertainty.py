"""Intervals at 95%, and a paired test."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

LEVEL = 0.95


def mean_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis, and the half-width of its Student interval."""
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stats.t.ppf((1 + LEVEL) / 2, count - 1) * values.std(axis=0, ddof=1) / count**0.5


def share_interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's interval."""
    low, high = stats.binomtest(hits, count).proportion_ci(LEVEL, "wilson")
    return float(low), float(high)


def paired_p(differences: np.ndarray) -> float:
    """The two-sided p of a paired t test."""
    if len(differences) < 2:
        return math.nan
    spread = differences.std(ddof=1) / len(differences) ** 0.5
    if spread == 0:
        return float(differences.mean() == 0)
    return float(2 * stats.t.sf(abs(differences.mean()) / spread, len(differences) - 1))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Corrected for how many networks were set against the baseline. NaN stays NaN."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
