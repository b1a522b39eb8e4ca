"""Islands that are two unrelated point sources, touching by chance."""

import numpy as np

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, in_chunks
from rgscale.core.rows import Rows, concatenate, take
from rgscale.finding.crowding import CHANCE_SHARE, chance_of_point_pairs
from rgscale.finding.islands import FIT_SCATTER, Islands, allowed_residual

MOST_BEAM_AREAS = 24
MOST_MISFIT = 0.3  # Of the flux, for an island to count as mainly two points.
LEAST_BEAMS_APART = 1.0
STEPS = 8


def split_blends(
    islands: Islands, owner: np.ndarray, chance: np.ndarray, beam: PixelBeam, seed_sigma: float
) -> tuple[Islands, np.ndarray, np.ndarray]:
    """Split each lone island that two beams fit, unless such pairs are too common for chance.

    One that they nearly fit stays whole, and gets its probability of being a blend.
    """
    table = islands.table
    small = np.bincount(islands.pixels["island"]) <= MOST_BEAM_AREAS * beam.area
    suspect = table["resolved"] & ~table["sidelobe"] & small & (np.bincount(owner)[owner] == 1)
    members = np.flatnonzero(suspect[islands.pixels["island"]])
    if not len(members):
        return islands, owner, chance
    members = members[np.argsort(islands.pixels["island"][members], kind="stable")]
    pixels = take(islands.pixels, members)
    suspects, group = np.unique(pixels["island"], return_inverse=True)
    points, starts = np.empty((len(suspects), 2, 3)), np.empty((len(suspects), 2), int)
    shares = np.empty((len(group), 2))
    for span, some in in_chunks(group, 2**14):
        own = take(pixels, some)
        points[span], first = _fit_two_beams(own, group[some] - span.start, beam)
        starts[span], each = some[first], points[group[some]]
        shares[some] = _models(own, each, beam)[0] * each[..., 0]
    rms = table["rms"][suspects]
    residual = abs(pixels["value"] - shares.sum(axis=1))
    apart = np.hypot(*(points[:, 0, 1:] - points[:, 1, 1:]).T) / beam.width
    paired = np.bincount(group, residual) < MOST_MISFIT * np.bincount(group, pixels["value"])
    paired &= apart >= LEAST_BEAMS_APART
    points_found = int(np.sum(~table["resolved"] & ~table["sidelobe"]))
    by_chance = np.zeros(len(suspects))
    by_chance[paired] = chance_of_point_pairs(
        apart[paired], points_found, islands.square_beams(beam)
    )
    fainter, is_second = points[..., 0].min(axis=1), shares[:, 1] > shares[:, 0]
    split = (by_chance > CHANCE_SHARE) & (fainter > seed_sigma * rms)
    split &= np.bincount(group, residual > allowed_residual(rms, fainter)[group]) == 0
    split &= (np.bincount(group, is_second) > 0) & (np.bincount(group, ~is_second) > 0)
    chance = chance.copy()
    chance[owner[suspects]] = np.where(split, 0, by_chance)
    halves = []
    for half in (0, 1):
        flux, x, y = points[split, half].T
        measured = {"x": x, "y": y, "peak_flux": flux, "total_flux": flux}
        measured |= {"total_flux_err": FIT_SCATTER * rms[split], "resolved": np.zeros(len(x), bool)}
        measured["peak_index"] = pixels["index"][starts[split, half]]
        halves.append(take(table, suspects[split]) | measured)
    table = concatenate([table, halves[1]])
    for name, values in halves[0].items():
        table[name][suspects[split]] = values
    island, moved = islands.pixels["island"].copy(), split[group] & is_second
    island[members[moved]] = len(owner) + (np.cumsum(split) - 1)[group[moved]]
    owner = np.concatenate([owner, owner.max() + 1 + np.arange(split.sum())])
    islands = islands._replace(table=table, pixels=islands.pixels | {"island": island})
    return islands, owner, np.pad(chance, (0, split.sum()))


def _fit_two_beams(
    pixels: Rows, group: np.ndarray, beam: PixelBeam
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's two points as (amplitude, x, y), and the pixels that they started from."""
    x, y, value = pixels["x"], pixels["y"], pixels["value"].astype(float)
    first = brightest_of_each(group, value)
    rest = value - value[first][group] * beam.response(x - x[first][group], y - y[first][group])
    starts = np.column_stack([first, brightest_of_each(group, rest)])
    points = np.stack([value[starts], x[starts], y[starts]], axis=-1)
    points[:, 1, 0] = rest[starts[:, 1]]
    edges = np.flatnonzero(np.diff(group, prepend=-1))
    for _ in range(STEPS):
        # Linear in each amplitude, and in each amplitude times its shift.
        basis = np.stack(_models(pixels, points[group], beam), axis=-1).reshape(-1, 6)
        normal = np.add.reduceat(basis[:, :, None] * basis[:, None], edges) + 1e-6 * np.eye(6)
        pull = np.add.reduceat(basis * value[:, None], edges)
        solved = np.linalg.solve(normal, pull[..., None]).reshape(-1, 2, 3)
        points[..., 0] = solved[..., 0]
        shift = solved[..., 1:] / np.maximum(abs(solved[..., :1]), 1e-30)
        points[..., 1:] += np.clip(shift, -beam.width / 4, beam.width / 4)
    return points, starts


def _models(pixels: Rows, points: np.ndarray, beam: PixelBeam) -> tuple[np.ndarray, ...]:
    """A unit beam at each point, and its slopes as that point moves in x and in y."""
    dx, dy = pixels["x"][:, None] - points[..., 1], pixels["y"][:, None] - points[..., 2]
    response, (xx, xy, yy) = beam.response(dx, dy), beam.inverse
    return response, response * (xx * dx + xy * dy), response * (xy * dx + yy * dy)
