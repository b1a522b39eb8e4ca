"""What can be measured of a pair of islands, and how likely that makes them one galaxy."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.region import Plane
from rgscale.core.rows import Rows, take

WEIGHTS = Path(__file__).with_name("pairs.json")
BRIGHT_SIGMAS = 50  # Above this a shape is well seen, and brightness counts only through density.
_ALONG_GAP = np.linspace(0.15, 0.85, 5)


def pair_features(islands: Rows, pairs: np.ndarray, image: Plane, beam: PixelBeam) -> np.ndarray:
    """A row for each pair, whose first island is the brighter. The last column is the log of
    how many like the fainter, or brighter, are expected as near by chance.
    """
    ends = take(islands, pairs[:, 0]), take(islands, pairs[:, 1])
    bright, faint = ends
    step = np.column_stack([faint["x"] - bright["x"], faint["y"] - bright["y"]])
    distance = np.maximum(np.hypot(*step.T), 0.1)
    line = step / distance[:, None]
    columns, radii = [], []
    for end in ends:
        along = np.einsum("ni,nij,nj->n", line, end["spread"], line)
        both = np.trace(end["spread"], axis1=1, axis2=2)
        radii.append(2 * np.sqrt(along))
        columns += [
            end["resolved"],
            np.log(end["total_flux"] / end["peak_flux"]),
            np.log(np.minimum(end["peak_flux"] / end["rms"], BRIGHT_SIGMAS)),
            np.log(both / beam.width**2 + 0.1),
            (2 * along - both) / (both + beam.width**2 / 4),  # Elongation towards the other.
        ]
    gap = np.maximum(distance - radii[0] - radii[1], 0)
    reach = np.minimum(radii[0], distance / 2)[:, None] + gap[:, None] * _ALONG_GAP
    between = image.sample(
        *(bright[a][:, None] + line[:, n, None] * reach for n, a in enumerate("xy"))
    )
    bridge = np.nan_to_num((between - faint["background"][:, None]) / faint["rms"][:, None])
    distance = distance / beam.width
    density = np.where(
        bright["resolved"] & faint["resolved"], faint["resolved_density"], faint["density"]
    )
    columns += [
        np.log(distance),
        np.log(gap / beam.width + 0.5),
        np.log(bright["total_flux"] / faint["total_flux"]),
        np.clip(bridge, -2, 3).mean(axis=1),
        np.log(density * math.pi * distance**2),
    ]
    return np.column_stack(columns)


def chance_of_pairs(features: np.ndarray) -> np.ndarray:
    """The probability that each pair is unrelated."""
    return (1 - np.tanh(log_odds(features, _weights())[0] / 2)) / 2


def log_odds(features: np.ndarray, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The odds of one galaxy, and the hidden layer. Only the shapes' part is learned: the odds
    fall in exact proportion to the density, so they carry over to any survey.
    """
    first, first_bias, second, second_bias = weights
    hidden = np.tanh(features[:, :-1] @ first + first_bias)
    return hidden @ second + second_bias - features[:, -1], hidden


@cache
def _weights() -> list[np.ndarray]:
    return [np.array(values) for values in json.loads(WEIGHTS.read_text())]
