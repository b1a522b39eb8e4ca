"""A model's calibration, limits and novelty detector, measured out of fold."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from rgscale.core.columns import COMPACT
from rgscale.core.rows import Rows
from rgscale.core.view import View
from rgscale.metrics.calibration import calibration_error, class_weights, fit_temperature, softened
from rgscale.models.graph import Graph
from rgscale.models.saved import Confidence
from rgscale.morphology.render import render
from rgscale.novelty.detector import Detector, describe_images
from rgscale.training.degrade import with_noise, with_wider_beam
from rgscale.training.examples import Examples

SIGMAS = 6, 8, 12, 16, 24, 48
BEAMS = 2, 3, 4, 5, 6, 8
BEAM_MARGIN, FREQUENCY_MARGIN = 3, 2
MOST_GALAXIES = 3000
BATCH = 64

Member = tuple[Graph, Examples]
Change = Callable[[Rows, np.ndarray], Rows]
Curve = list[tuple[str, float, float]]  # A condition, its accuracy and its calibration error.


def measure_confidence(
    members: Sequence[Member], view: View, balanced: bool
) -> tuple[Confidence, Curve]:
    """Each graph answers for its own validation galaxies: as they are, fainter, and smaller."""
    examples = members[0][1]
    classes, rng = len(examples.classes), np.random.default_rng(0)
    shares = np.bincount(examples.labels[examples.splits["train"]], minlength=classes)
    prior = (shares > 0) / np.count_nonzero(shares) if balanced else shares / shares.sum()
    logits, labels = _out_of_fold(members, view, lambda stamps, _: stamps)
    weights = class_weights(labels, prior)
    temperature = fit_temperature(logits, labels, weights)

    def score(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        chances = softened(logits, temperature)
        return float(weights @ (logits.argmax(axis=1) == labels)), calibration_error(
            chances, labels, weights
        )

    # Compact galaxies stay compact however poorly they are seen, so they would flatter the limits.
    extended = np.array(examples.classes)[labels] != COMPACT
    equal = class_weights(labels[extended], np.ones(classes))
    clean = score(logits[extended], labels[extended], equal)
    curve: Curve = [("all classes", *score(logits, labels, weights)), ("extended classes", *clean)]

    def least(levels: Sequence[int], title: str, change: Callable[..., Rows]) -> float:
        """The lowest level from which on half the skill over guessing is left."""
        limit = levels[0]
        for index, level in enumerate(levels):
            changed, _ = _out_of_fold(members, view, partial(change, level))
            curve.append((title.format(level), *score(changed[extended], labels[extended], equal)))
            if curve[-1][1] < min(clean[0], (clean[0] + 1 / classes) / 2):
                limit = levels[min(index + 1, len(levels) - 1)]
        return float(limit)

    def fainter(sigmas: int, stamps: Rows, galaxies: np.ndarray) -> Rows:
        return with_noise(stamps, np.full(len(galaxies), sigmas), rng)

    def smaller(beams: int, stamps: Rows, galaxies: np.ndarray) -> Rows:
        return with_wider_beam(
            stamps, np.clip(np.nan_to_num(examples.about["beams"][galaxies] / beams), 1, 8)
        )

    confidence = Confidence(
        temperature,
        prior.tolist(),
        least(SIGMAS, "extended, peak at most {} sigma", fainter),
        least(BEAMS, "extended, at most {} beams long", smaller),
        _widened(examples.about["beam"], BEAM_MARGIN),
        _widened(examples.about["frequency"], FREQUENCY_MARGIN),
    )
    return confidence, curve


def fit_detector(examples: Examples, view: View) -> Detector:
    galaxies = _thinned(
        np.concatenate([examples.splits["train"], examples.splits["validation"]]), 1
    )
    batches = (render(stamps, view) for stamps, _ in _batches(examples, galaxies, view))
    return Detector.fit(np.concatenate([describe_images(images) for images in batches]))


def _out_of_fold(
    members: Sequence[Member], view: View, change: Change
) -> tuple[np.ndarray, np.ndarray]:
    logits, labels = [], []
    for graph, examples in members:
        held_out = _thinned(examples.splits["validation"], len(members))
        for stamps, galaxies in _batches(examples, held_out, view):
            logits.append(graph.logits(render(change(stamps, galaxies), view)))
            labels.append(examples.labels[galaxies])
    return np.concatenate(logits), np.concatenate(labels)


def _batches(
    examples: Examples, galaxies: np.ndarray, view: View
) -> Iterator[tuple[Rows, np.ndarray]]:
    for start in range(0, len(galaxies), BATCH):
        batch = galaxies[start : start + BATCH]
        yield examples.read(batch, view.needs), batch


def _thinned(galaxies: np.ndarray, sharing: int) -> np.ndarray:
    return galaxies[:: -(-len(galaxies) * sharing // MOST_GALAXIES)]


def _widened(values: np.ndarray, margin: float) -> list[float]:
    known = values[np.isfinite(values)]
    return [float(known.min()) / margin, float(known.max()) * margin] if len(known) else []
