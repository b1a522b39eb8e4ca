"""Fit the weights that judge pairs of islands: `python -m benchmarks.fit_pairs ../shared`.

The pairs come from real galaxies of folds 0 to 2, alone and among simulated neighbours, and from
simulated fields. The other folds are left to score the result.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit

from benchmarks.fields import EMU_A_BEAM, owners, stitch
from rgscale.core.region import tiles
from rgscale.core.settings import Settings
from rgscale.finding.islands import merge_fragments
from rgscale.finding.join import shaped_pairs
from rgscale.finding.pairs import WEIGHTS, log_odds, pair_features
from rgscale.finding.sidelobes import find_sidelobes
from rgscale.finding.sources import with_densities
from rgscale.io.images import open_image
from rgscale.pipelines.selection import finder_of
from rgscale.pipelines.simulate import draw_field, inject
from rgscale.simulate.field import Field
from rgscale.simulate.surveys import SURVEYS

FOLDS = "012"
HIDDEN, DECAY = 8, 4
# Fainter and smaller than `simulate` draws them, to stand for the doubles that nobody labelled.
POPULATION = {"half_extended": 60, "lengths": (3, 25)}


def labelled_pairs(path: Path, blobs: dict, real=None) -> tuple[np.ndarray, np.ndarray]:
    image = open_image(path, Settings())
    finder, beam = finder_of(image, Settings()), image.pixel_beam
    fragments = [finder.fragments(region) for region in tiles(image.shape, 2048)]
    merged = merge_fragments(finder, fragments)
    merged.table.update(find_sidelobes(merged.table, image.pixels, beam))
    islands = with_densities(merged, beam).table
    y, x = np.divmod(islands["peak_index"], image.shape[1])
    owner = owners(image, x, y, islands["peak_flux"], blobs)
    unsure = np.zeros(len(owner), bool)
    if real is not None:
        places = np.column_stack([islands["x"], islands["y"]])
        distance, galaxy = KDTree(np.column_stack([real["x"], real["y"]])).query(places)
        inside = (owner < 0) & (distance < real["radius"][galaxy])
        unsure = (owner < 0) & ~inside & (distance < 2 * real["radius"][galaxy])
        owner[inside] = 10**7 + galaxy[inside]
    pairs = shaped_pairs(islands, beam)
    # Nothing is known of two unlabelled islands, and published extents often fall short.
    pairs = pairs[(owner[pairs].max(axis=1) >= 0) & ~unsure[pairs].any(axis=1)]
    return pair_features(islands, pairs, image.pixels, beam), np.equal(*owner[pairs].T)


def examples(shared: Path, folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    real, path = stitch(shared, folder / "real.fits", 18, FOLDS), folder / "field.fits"
    image = open_image(folder / "real.fits", Settings())
    for seed, density in enumerate([1e-6, 1e-6, 1e-6, 2e-4, 1e-3, 3e-3, EMU_A_BEAM]):
        like = replace(SURVEYS["askap"], **POPULATION)
        yield labelled_pairs(path, inject(path, image, like, density, 100 + seed)[1], real)
    for name, survey in SURVEYS.items():
        field = Field(replace(survey, **POPULATION), 8000 if name == "first" else 7000, 100)
        yield labelled_pairs(path, draw_field(path, field)[1])


def fit(features: np.ndarray, related: np.ndarray) -> list[np.ndarray]:
    mean, spread = features[:, :-1].mean(axis=0), features[:, :-1].std(axis=0)
    scaled = np.column_stack([(features[:, :-1] - mean) / spread, features[:, -1]])
    edges = np.cumsum([len(mean) * HIDDEN, HIDDEN, HIDDEN])

    def unpacked(flat: np.ndarray) -> list[np.ndarray]:
        first, *rest = np.split(flat, edges)
        return [first.reshape(-1, HIDDEN), *rest]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = unpacked(flat)
        odds, hidden = log_odds(scaled, weights)
        error = expit(odds) - related
        back = error[:, None] * weights[2] * (1 - hidden**2)
        slopes = [
            (scaled[:, :-1].T @ back).ravel(),
            back.sum(axis=0),
            error @ hidden,
            [error.sum()],
        ]
        value = np.sum(np.logaddexp(0, odds) - related * odds) + DECAY * flat @ flat / 2
        return value, np.concatenate(slopes) + DECAY * flat

    start = np.random.default_rng(0).normal(0, 0.3, edges[-1] + 1)
    first, bias, *rest = unpacked(
        minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    )
    return [first / spread[:, None], bias - mean / spread @ first, *rest]


def main(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        features, related = map(np.concatenate, zip(*examples(shared, Path(folder)), strict=True))
    weights = fit(features, related)
    WEIGHTS.write_text(json.dumps([values.round(4).tolist() for values in weights]) + "\n")
    print(f"Fitted on {len(related)} pairs, of which {related.sum()} are related.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
