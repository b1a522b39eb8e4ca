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
from scipy.spatial import KDTree
from sklearn.neural_network import MLPClassifier

from benchmarks.fields import EMU_A_BEAM, owners, stitch
from rgscale.core.region import tiles
from rgscale.core.settings import Settings
from rgscale.finding.islands import merge_fragments
from rgscale.finding.join import shaped_pairs
from rgscale.finding.pairs import WEIGHTS, pair_features
from rgscale.finding.sources import in_context
from rgscale.io.images import open_image
from rgscale.pipelines.selection import finder_of
from rgscale.pipelines.simulate import draw_field, inject
from rgscale.simulate.field import Field
from rgscale.simulate.surveys import SURVEYS

FOLDS = "012"
# Fainter and smaller than `simulate` draws them, to stand for the doubles that nobody labelled.
POPULATION = {"half_extended": 60, "lengths": (3, 25)}


def labelled_pairs(path: Path, blobs: dict, real=None) -> tuple[np.ndarray, np.ndarray]:
    image = open_image(path, Settings())
    finder, beam = finder_of(image, Settings()), image.pixel_beam
    fragments = [finder.fragments(region) for region in tiles(image.shape, 2048)]
    merged = merge_fragments(fragments, image.shape[1], beam, Settings())
    islands = in_context(merged, image.pixels, beam).table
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


def main(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        features, related = map(np.concatenate, zip(*examples(shared, Path(folder)), strict=True))
    mean, spread = features.mean(axis=0), features.std(axis=0)
    network = MLPClassifier(
        [12], "tanh", alpha=0.01, batch_size=512, learning_rate_init=0.005, random_state=0
    )
    network.fit((features - mean) / spread, related)
    (hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
    weights = hidden / spread[:, None], hidden_bias - mean / spread @ hidden, output, output_bias
    WEIGHTS.write_text(json.dumps([values.round(4).tolist() for values in weights]) + "\n")
    print(f"Fitted on {len(related)} pairs, of which {related.sum()} are related.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
