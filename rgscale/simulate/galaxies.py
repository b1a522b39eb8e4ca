"""The four classes' shapes, as round Gaussian blobs.

A shape has one column for each blob: x, y and sigma in units of its length, and a relative flux.
"""

from collections.abc import Callable

import numpy as np

Shape = np.ndarray
STEPS = 24


def _arm(along: np.ndarray, heading: np.ndarray, width: np.ndarray, flux: np.ndarray) -> Shape:
    """Blobs at distances `along` a path from the core, whose `heading` may turn as it goes."""
    steps = np.diff(along, prepend=0)
    x, y = np.cumsum(steps * np.cos(heading)), np.cumsum(steps * np.sin(heading))
    return np.stack([x, y, width, flux / flux.sum()])


def _core(flux: float) -> Shape:
    return np.array([[0], [0], [0], [flux]], float)


def _fri(rng: np.random.Generator) -> Shape:
    """Jets that widen and fade away from a bright core."""
    along = np.linspace(0.02, 0.5, STEPS)
    arms = []
    for side in (0, np.pi):
        heading = side + rng.normal(0, 0.3) * along
        fading = np.exp(-along / rng.uniform(0.18, 0.35))
        arms.append(_arm(along, heading, 0.01 + rng.uniform(0.06, 0.14) * along, fading))
    return np.hstack([_core(rng.uniform(0.15, 0.5)), *arms])


def _frii(rng: np.random.Generator) -> Shape:
    """Lobes that brighten towards a hot spot at each end."""
    arms = []
    for side in (0, np.pi):
        reach = rng.uniform(0.42, 0.55)
        along = np.linspace(rng.uniform(0.05, 0.2), reach, STEPS)
        flux = np.exp((along - reach) / rng.uniform(0.1, 0.25))
        flux[-1] = flux.sum() * rng.uniform(0.3, 0.8)
        width = rng.uniform(0.03, 0.06) * np.sqrt(1.02 - along / reach) + 0.01
        arm = _arm(along, np.full(STEPS, side + rng.normal(0, 0.05)), width, flux)
        arm[3] *= rng.uniform(0.7, 1.3)
        arms.append(arm)
    return np.hstack([_core(rng.uniform(0, 0.08)), *arms])


def _bent(rng: np.random.Generator) -> Shape:
    """Two tails, swept back to the same side."""
    along, sweep = np.linspace(0.03, 0.7, STEPS), rng.uniform(1.0, 1.5)
    arms = []
    for side, hand in ((0, 1), (np.pi, -1)):
        heading = side + hand * sweep * np.sqrt(along / along[-1])
        flux = np.exp(-(((along - rng.uniform(0.15, 0.3)) / 0.35) ** 2))
        arms.append(_arm(along, heading, 0.01 + rng.uniform(0.05, 0.1) * along, flux))
    return np.hstack([_core(rng.uniform(0.05, 0.2)), *arms])


EXTENDED: dict[str, Callable[[np.random.Generator], Shape]] = {
    "FRI": _fri,
    "FRII": _frii,
    "Bent": _bent,
}


def draw_galaxy(label: str, length: float, turn: float, rng: np.random.Generator) -> Shape:
    """Blobs in pixels about their flux-weighted centre, with fluxes that sum to one."""
    x, y, sigma, flux = EXTENDED[label](rng)
    flux = flux / flux.sum()
    place = (x + 1j * y) * length * np.exp(1j * turn)
    place -= (place * flux).sum()
    return np.stack([place.real, place.imag, sigma * length, flux])
