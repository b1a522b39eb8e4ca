from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgscale.metrics import parts
from rgscale.metrics.objects import (
    OBJECTS,
    PAPER_PIXELS,
    PIXELS,
    TIGHT,
    pick,
    score_table,
    tally_boxes,
    tally_masks,
)
from rgscale.metrics.precision import mean_average_precision


def scores(table, *where):
    return [pick(table, *where, measure=name) for name in ("reliability", "completeness")]


def test_masks_by_hand():
    true, found = np.zeros((2, 20, 40), "u1")
    true[:4, :4], found[:4, :3] = 1, 1  # Found.
    true[:4, 10:14], found[:4, 10:14] = 1, 2  # Of the wrong class.
    true[10:14, :4] = 2  # Missed.
    found[10:12, 30:34] = 1  # Invented.
    sigmas = np.where(np.arange(40) < 5, 50.0, 7.0) * np.ones((20, 1))
    table = score_table([tally_masks(true, found, sigmas, 2)], ["VLA"], ["a", "b"])
    assert scores(table, PIXELS, "a") == [12 / 20, 12 / 32]
    assert scores(table, PAPER_PIXELS, "a") == [12 / 32, 12 / 16]
    assert scores(table, OBJECTS, "a") == scores(table, OBJECTS, "a", "VLA") == [0.5, 0.5]
    assert scores(table, OBJECTS, "any") == [2 / 3, 2 / 3]
    assert scores(table, OBJECTS, "a", "30 to 100 sigma") == [1, 1]
    assert pick(table, OBJECTS, "mean") == 0.25


def test_a_true_box_is_matched_once():
    true = {"label": np.array([0, 0]), "sigmas": np.ones(2)}
    found = {"label": np.array([0, 0, 0]), "sigmas": np.ones(3)}
    overlaps = np.array([[0.95, 0], [0.92, 0], [0, 0.6]])
    table = score_table([tally_boxes(true, found, overlaps)], [""], ["a"])
    assert (scores(table, OBJECTS, "a"), scores(table, TIGHT, "a")) == ([2 / 3, 1], [1 / 3, 0.5])


def test_average_precision_counts_a_false_box_that_outranks_the_true_one():
    true = {"box": np.array([[0, 0, 10, 10]]), "label": np.array([0])}
    boxes = np.array([[50, 50, 60, 60], [0, 0, 10, 10]])
    found = {"box": boxes, "label": np.zeros(2, int), "score": np.array([0.9, 0.8])}
    assert mean_average_precision([true], [found])["map50"] == pytest.approx(0.5)
    nothing = {name: values[:0] for name, values in found.items()}
    assert mean_average_precision([true], [nothing])["map50"] == 0


@given(seed=st.integers(0, 1000), trues=st.integers(1, 60), founds=st.integers(0, 90))
def test_a_crowded_image_scores_the_same_in_parts(seed, trues, founds):
    rng = np.random.default_rng(seed)
    corners = rng.random((trues, 2)) * 60
    boxes = np.hstack([corners, corners + rng.uniform(8, 20, (trues, 2))])
    true = {"box": boxes, "label": rng.integers(2, size=trues)}
    near = boxes[rng.integers(trues, size=founds)] + rng.uniform(-3, 3, (founds, 4))
    found = {"box": near, "label": rng.integers(2, size=founds), "score": rng.random(founds)}
    results = []
    for size in (5, 1000):
        with patch.object(parts, "PART_BOXES", size):
            results.append(mean_average_precision([true], [found]))
    assert results[0] == pytest.approx(results[1])
