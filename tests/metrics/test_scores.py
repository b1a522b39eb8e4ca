import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from rgscale.metrics.calibration import calibration_error, class_weights, fit_temperature, softened
from rgscale.metrics.classification import confusion, overfitting, scores
from rgscale.metrics.uncertainty import holm, mean_interval, paired_p


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2)), min_size=1))
def test_scores_are_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    ours = scores(confusion(truth, predicted, 3), "abc")
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, labels=np.unique(truth), average="macro", zero_division=0
    )
    assert ours["accuracy"] == pytest.approx(np.mean(truth == predicted))
    assert (ours["macro_f1"], ours["balanced_accuracy"]) == pytest.approx((f1, recall))
    assert ours["macro_f1_paper"] == pytest.approx(stats.hmean([precision, recall]))


def test_overfitting_scales_all_runs_together():
    runs = [(np.array([2, 0.5]), np.array([2, 1.5])), (np.array([4.5, 1]), np.array([3, 1]))]
    assert overfitting(runs).tolist() == [0.25, 0]


def test_intervals_and_tests_are_students():
    values = np.random.default_rng(0).normal(0.3, 1, 20)
    expected = stats.ttest_1samp(values, 0)
    mean, half = mean_interval(values)
    assert (mean - half, mean + half) == pytest.approx(tuple(expected.confidence_interval()))
    assert paired_p(values) == pytest.approx(expected.pvalue)


def test_holm():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03]), [0.06, np.nan, 0.03, 0.06])


def test_a_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    labels = (rng.random((20_000, 1)) > softened(logits, 1).cumsum(axis=1)).sum(axis=1)
    weights = class_weights(labels, np.ones(3))
    assert fit_temperature(2 * logits, labels, weights) == pytest.approx(2, rel=0.04)
    errors = [calibration_error(softened(2 * logits, t), labels, weights) for t in (2, 1)]
    assert errors[0] < 0.01 < 0.1 < errors[1]
