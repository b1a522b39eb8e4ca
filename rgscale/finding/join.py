"""Which islands are parts of one galaxy."""

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.components import label_pairs, spanning_pairs
from rgscale.core.region import Plane
from rgscale.core.rows import Rows
from rgscale.finding.crowding import CHANCE_SHARE, chance_of_point_pairs
from rgscale.finding.islands import Islands
from rgscale.finding.pairs import chance_of_pairs, pair_features

REACH_BEAMS, LOBE_TO_POINT_BEAMS, POINT_REACH_BEAMS = 45, 20, 5.5
DIFFUSE_BEAMS = 6
MOST_NEIGHBOURS = 40
MOST_CHANCE = 0.7  # A split galaxy makes two or three wrong rows, and a false join makes one.
CORE_SHARE = 0.3  # Of doubles, those that show a core.
PAIRS_AT_ONCE = 2**16


def join_islands(islands: Islands, image: Plane, beam: PixelBeam) -> tuple[np.ndarray, np.ndarray]:
    """Each island's source, and each source's probability of holding an unrelated island."""
    table = islands.table
    if len(table["x"]) < 2:
        return np.zeros(len(table["x"]), int), np.zeros(len(table["x"]))
    shaped = shaped_pairs(table, beam)
    batches = np.split(shaped, range(PAIRS_AT_ONCE, len(shaped), PAIRS_AT_ONCE))
    chances = [chance_of_pairs(pair_features(table, batch, image, beam)) for batch in batches]
    points = np.flatnonzero(~table["resolved"] & ~table["sidelobe"])
    centres = centres_in_beams(table, beam)
    close = points[KDTree(centres[points]).query_pairs(POINT_REACH_BEAMS, output_type="ndarray")]
    distances = np.hypot(*(centres[close[:, 0]] - centres[close[:, 1]]).T)
    shares = chance_of_point_pairs(distances, len(points), islands.square_beams(beam))
    pairs = np.concatenate([shaped, close])
    chance = np.concatenate([*chances, np.where(shares <= CHANCE_SHARE, shares, 1)])
    cores, core_chance = _between(table, centres, pairs[chance < MOST_CHANCE])
    pairs, chance = np.concatenate([pairs, cores]), np.concatenate([chance, core_chance])
    likely = np.argsort(chance, kind="stable")[: np.count_nonzero(chance < MOST_CHANCE)]
    # A source is as sure as the fewest, surest links that hold it together.
    links = likely[spanning_pairs(len(centres), pairs[likely])]
    owner = label_pairs(len(centres), pairs[links])
    whole = np.ones(owner.max(initial=-1) + 1)
    np.multiply.at(whole, owner[pairs[links, 0]], 1 - chance[links])
    return owner, 1 - whole


def _between(table: Rows, centres: np.ndarray, lobes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Links to islands midway between joined lobes, which no pair alone marks out as cores."""
    first, second = centres[lobes[:, 0]], centres[lobes[:, 1]]
    length = np.hypot(*(second - first).T)
    found = KDTree(centres).query_ball_point((first + second) / 2, 0.3 * length)
    link = np.repeat(np.arange(len(lobes)), [len(near) for near in found])
    core = np.array([island for near in found for island in near], int)
    (dx, dy), (x, y) = (second - first)[link].T, (centres[core] - first[link]).T
    off_axis = np.maximum(abs(dx * y - dy * x) / np.maximum(length[link], 1e-9), 1)
    expected = table["density"][core] * 2 * off_axis * 0.6 * length[link]
    real = ~table["sidelobe"][core]
    return np.column_stack([lobes[link, 0], core])[real], (expected / (expected + CORE_SHARE))[real]


def shaped_pairs(table: Rows, beam: PixelBeam) -> np.ndarray:
    """Each resolved island with its neighbours, the brighter of each pair first."""
    real = np.flatnonzero(~table["sidelobe"])
    resolved = real[table["resolved"][real]]
    centres = centres_in_beams(table, beam)
    distance, nearest = KDTree(centres[real]).query(
        centres[resolved], MOST_NEIGHBOURS + 1, distance_upper_bound=REACH_BEAMS
    )
    row, column = np.nonzero(np.isfinite(distance))
    pairs = np.unique(np.sort([resolved[row], real[nearest[row, column]]], axis=0), axis=1).T
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    # Diffuse emission lies near many points and bridges to them all, which is no sign of a link.
    radii = np.sqrt(np.trace(table["spread"], axis1=1, axis2=2)) / beam.width
    lengths = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
    may_hold_point = (radii[pairs].max(axis=1) < DIFFUSE_BEAMS) & (lengths < LOBE_TO_POINT_BEAMS)
    pairs = pairs[table["resolved"][pairs].all(axis=1) | may_hold_point]
    swap = table["total_flux"][pairs[:, 0]] < table["total_flux"][pairs[:, 1]]
    return np.where(swap[:, None], pairs[:, ::-1], pairs)


def centres_in_beams(table: Rows, beam: PixelBeam) -> np.ndarray:
    return np.column_stack([table["x"], table["y"]]) / beam.width
