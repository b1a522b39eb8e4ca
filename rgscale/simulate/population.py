"""A field's sources: their truth, and the blobs that paint them."""

import numpy as np

from rgscale.core.columns import COMPACT
from rgscale.core.rows import Rows
from rgscale.simulate.galaxies import EXTENDED, draw_galaxy
from rgscale.simulate.surveys import Survey

FAINTEST, BRIGHTEST = 3, 20_000  # Total flux over the noise.
HALF_EXTENDED = 150  # At this flux over the noise, half as many are extended as at the brightest.
LENGTH_BEAMS = 7, 20
CLASS_SHARES = 0.3, 0.45, 0.25


def draw_population(survey: Survey, side: int, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
    """The truth, and blobs as rows of x, y, sigma and flux."""
    area = (side * survey.pixel / 3600) ** 2
    count = rng.poisson(survey.density * area * (5 / FAINTEST) ** survey.slope)
    rarest = (FAINTEST / BRIGHTEST) ** survey.slope
    brightness = FAINTEST * rng.uniform(rarest, 1, count) ** (-1 / survey.slope)
    x, y = rng.uniform(-0.5, side - 0.5, (2, count))
    extended = rng.random(count) < survey.extended / (1 + (HALF_EXTENDED / brightness) ** 2)
    labels = np.where(extended, rng.choice(list(EXTENDED), count, p=CLASS_SHARES), COMPACT)
    shortest, longest = np.log(LENGTH_BEAMS)
    size = extended * survey.beam.major * np.exp(rng.uniform(shortest, longest, count))
    angle = np.where(extended, rng.uniform(0, 360, count), np.nan)
    flux = brightness * survey.noise
    blobs = [np.stack([x, y, np.zeros(count), flux])[:, ~extended]]
    for n in np.flatnonzero(extended):
        # North is +y and east is -x.
        shape = draw_galaxy(labels[n], size[n] / survey.pixel, np.radians(90 + angle[n]), rng)
        blobs.append(shape * [[1], [1], [1], [flux[n]]] + [[x[n]], [y[n]], [0], [0]])
    truth = {
        "x": x,
        "y": y,
        "label": labels,
        "total_flux": flux,
        "size": size,
        "angle": angle % 180,
    }
    return truth, np.hstack(blobs).T
