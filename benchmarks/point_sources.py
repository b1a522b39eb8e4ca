"""How well simulated point sources are found and measured."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import rgscale
from rgscale.pipelines.simulate import write_field
from rgscale.simulate.field import Field
from rgscale.simulate.population import point_blobs
from rgscale.simulate.surveys import SURVEYS

PER_MEGAPIXEL = 150
SIGMAS = 3, 300


def write_points(path: Path, survey: str, side: int, seed: int, apart: float) -> np.ndarray:
    """Rows of x, y, flux and signal-to-noise, no two within `apart` beams."""
    field = Field(replace(SURVEYS[survey], sidelobe=0), side, seed)
    beam = field.survey.beam.major / field.survey.pixel
    rng = np.random.default_rng(seed)
    count = round(PER_MEGAPIXEL * side**2 / 1e6)
    xy = rng.uniform(2 * beam, side - 2 * beam, (count, 2))
    while len(close := KDTree(xy).query_pairs(apart * beam, output_type="ndarray")):
        xy[close[:, 1]] = rng.uniform(2 * beam, side - 2 * beam, (len(close), 2))
    sigmas = np.exp(rng.uniform(*np.log(SIGMAS), count))
    flux = sigmas * field.rms(*xy.T)
    write_field(path, field, point_blobs(*xy.T, flux))
    return np.column_stack([xy, flux, sigmas])


def score_points(path: Path, truth: np.ndarray) -> dict[str, float]:
    """A source and a row match if they lie within one beam."""
    found = rgscale.classify(path)
    survey = next(s for s in SURVEYS.values() if np.isclose(s.beam.major, found["beam_major"][0]))
    beam = survey.beam.major / survey.pixel
    places = np.column_stack([found["x"], found["y"]])
    distance, row = KDTree(places).query(truth[:, :2])
    matched, bright = distance < beam, truth[:, 3] > 20
    ratio = found["total_flux"][row] / truth[:, 2]
    return {
        "complete above 7 sigma": matched[truth[:, 3] > 7].mean(),
        "reliable": (KDTree(truth[:, :2]).query(places)[0] < beam).mean(),
        "median flux ratio above 20 sigma": np.median(ratio[matched & bright]),
        "median flux ratio, 7 to 20 sigma": np.median(ratio[matched & ~bright & (truth[:, 3] > 7)]),
        "labelled Compact": (found["label"][row[matched]] == "Compact").mean(),
    }
