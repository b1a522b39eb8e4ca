"""A field's sources: their truth, and the blobs that paint them."""

import numpy as np

from rgscale.core.columns import COMPACT
from rgscale.core.rows import Rows, concatenate
from rgscale.simulate.galaxies import EXTENDED, draw_galaxy
from rgscale.simulate.surveys import Survey

FAINTEST, BRIGHTEST = 3, 20_000  # Total flux over the noise.
CLASS_SHARES = 0.3, 0.45, 0.25


def draw_population(
    survey: Survey,
    shape: tuple[int, int],
    beam_width: float,
    density: float,
    rng: np.random.Generator,
) -> Rows:
    """`density` sources a square beam above 5 sigma, with `length` in pixels and `turn` from +x."""
    count = rng.poisson(
        density * shape[0] * shape[1] / beam_width**2 * (5 / FAINTEST) ** survey.slope
    )
    rarest = (FAINTEST / BRIGHTEST) ** survey.slope
    sigmas = FAINTEST * rng.uniform(rarest, 1, count) ** (-1 / survey.slope)
    y, x = (rng.uniform(-0.5, side - 0.5, count) for side in shape)
    extended = rng.random(count) < survey.extended / (1 + (survey.half_extended / sigmas) ** 2)
    shortest, longest = np.log(survey.lengths)
    return {
        "x": x,
        "y": y,
        "label": np.where(extended, rng.choice(list(EXTENDED), count, p=CLASS_SHARES), COMPACT),
        "sigmas": sigmas,
        "length": extended * beam_width * np.exp(rng.uniform(shortest, longest, count)),
        "turn": rng.uniform(0, 2 * np.pi, count),
    }


def draw_blobs(truth: Rows, rng: np.random.Generator) -> Rows:
    """Round Gaussians before the beam: `x`, `y`, `sigma`, `flux`, and the `source` they are of."""
    points = np.flatnonzero(truth["length"] == 0)
    blobs = [
        point_blobs(*(truth[name][points] for name in ("x", "y", "total_flux")))
        | {"source": points}
    ]
    for n in np.flatnonzero(truth["length"]):
        x, y, sigma, share = draw_galaxy(
            truth["label"][n], truth["length"][n], truth["turn"][n], rng
        )
        placed = {"x": x + truth["x"][n], "y": y + truth["y"][n], "sigma": sigma}
        blobs.append(
            placed | {"flux": share * truth["total_flux"][n], "source": np.full(len(x), n)}
        )
    return concatenate(blobs)


def point_blobs(x: np.ndarray, y: np.ndarray, flux: np.ndarray) -> Rows:
    return {"x": x, "y": y, "sigma": np.zeros(len(x)), "flux": flux}
