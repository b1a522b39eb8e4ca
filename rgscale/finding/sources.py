"""Islands joined into sources, and each source measured in pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.beam import PixelBeam
from rgscale.core.components import brightest_of_each, in_chunks
from rgscale.core.flags import DOUBTFUL_CHANCE, FAINT_SIGMA, Flag
from rgscale.core.rows import Rows, concatenate, take
from rgscale.finding.blends import split_blends
from rgscale.finding.crowding import density_as_bright
from rgscale.finding.fragments import Finder, Fragments
from rgscale.finding.islands import Islands, merge_fragments, spread_of
from rgscale.finding.join import centres_in_beams, join_islands
from rgscale.finding.shape import LEAST_SHAPE_BEAMS, longest_span, measure_shape
from rgscale.finding.sidelobes import find_sidelobes
from rgscale.finding.verdicts import owners_by_detection, verdicts

CENTRE_SCATTER = 1.1  # Of the centre in sigmas of the source, over the relative error of its flux.


class Sources(NamedTuple):
    """`span` is the largest extent as an (x, y) step, `spread` a 2 x 2 covariance, and `margin`
    the distance to where the data end.
    """

    table: Rows
    islands: Islands  # Their table has each one's `source`.


def find_sources(finder: Finder, fragments: Sequence[Fragments]) -> Sources:
    image, beam, learned = finder.image, finder.beam, finder.learned
    islands = merge_fragments(finder, fragments)
    table = islands.table
    table |= find_sidelobes(table, image, beam)
    if learned:
        table |= verdicts(learned, table, image.shape[1], [each.detections for each in fragments])
    islands = with_densities(islands, beam)
    if "detection" in table:
        owner = owners_by_detection(table["detection"])
        sources = _measure(islands, owner, np.full(owner.max(initial=-1) + 1, np.nan), beam)
    else:
        joined = join_islands(islands, image, beam)
        sources = _measure(*split_blends(islands, *joined, beam, finder.settings.seed_sigma), beam)
    sources.table["margin"] = _margins(sources.table, fragments, image.shape)
    if finder.clipped:  # Without the noise, it cannot be told which islands are points.
        sources.islands.table["resolved"][:] = True
        sources.table["flags"] &= ~(Flag.UNRESOLVED | Flag.FAINT).value
    return sources


def _margins(sources: Rows, fragments: Sequence[Fragments], shape: tuple[int, int]) -> np.ndarray:
    blanks = np.concatenate([each.searched["blanks"] for each in fragments])
    centres = np.column_stack([sources["x"], sources["y"]])
    to_edge = np.minimum(centres, np.array(shape[::-1]) - 1 - centres).min(axis=1)
    return np.asarray(np.minimum(to_edge, KDTree(blanks, balanced_tree=False).query(centres)[0]))


def with_densities(islands: Islands, beam: PixelBeam) -> Islands:
    """Add how many islands as bright lie round each."""
    table = dict(islands.table)
    real = ~table["sidelobe"]
    centres, area = centres_in_beams(table, beam), islands.square_beams(beam)
    for name, among in (("density", real), ("resolved_density", real & table["resolved"])):
        table[name] = np.ones(len(real))
        flux = table["total_flux"][among]
        table[name][among] = density_as_bright(
            centres[among], flux / table["rms"][among], flux, area
        )
    return islands._replace(table=table)


def _measure(islands: Islands, owner: np.ndarray, chance: np.ndarray, beam: PixelBeam) -> Sources:
    tables, source = [], owner[islands.pixels["island"]]
    for span, members in in_chunks(source):
        held = (owner >= span.start) & (owner < span.stop)
        parts = take(islands.table, held) | {"source": owner[held] - span.start}
        pixels = take(islands.pixels, members) | {"source": source[members] - span.start}
        tables.append(_measure_chunk(parts, pixels, chance[span], beam))
    return Sources(concatenate(tables), islands._replace(table=islands.table | {"source": owner}))


def _measure_chunk(parts: Rows, pixels: Rows, chance: np.ndarray, beam: PixelBeam) -> Rows:
    owner, source = parts["source"], pixels["source"]
    brightest = take(parts, brightest_of_each(owner, parts["peak_flux"]))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values).astype(float)

    flux, flux_error = total(parts["total_flux"]), np.sqrt(total(parts["total_flux_err"] ** 2))
    x, y = (total(parts["total_flux"] * parts[axis]) / flux for axis in "xy")
    n_components = np.bincount(owner)
    unresolved = (n_components == 1) & ~brightest["resolved"]
    dx, dy = pixels["x"] - x[source], pixels["y"] - y[source]
    axis, low, high = longest_span(source, dx, dy)
    length = high - low
    # What a point source as bright would span at the threshold.
    blurred = 8 * brightest["depth"] * ((axis @ beam.covariance) * axis).sum(axis=1)
    deconvolved = np.sqrt(np.maximum(length**2 - blurred, 0)) * ~unresolved
    along = dx * axis[source, 0] + dy * axis[source, 1] - (low + high)[source] / 2
    across = dy * axis[source, 0] - dx * axis[source, 1]
    shape = measure_shape(source, along, across, pixels["value"], deconvolved)
    shaped = deconvolved >= LEAST_SHAPE_BEAMS * beam.width
    fused = total(parts["among_sidelobes"] & parts["resolved"] & ~parts["sidelobe"]) > 0
    flags = (
        Flag.UNRESOLVED.value * (unresolved & ~brightest["sidelobe"])
        + Flag.FAINT.value * (brightest["peak_flux"] < FAINT_SIGMA * brightest["rms"])
        + Flag.EDGE.value * (total(parts["edge"]) > 0)
        + Flag.SIDELOBE.value * brightest["sidelobe"]
        + Flag.DOUBTFUL_JOIN.value * ((chance > DOUBTFUL_CHANCE) | fused)
    )
    copied = "peak_index", "peak_flux", "rms", "background", "found_as", "found_score"
    table = {name: brightest[name] for name in copied if name in brightest}
    table |= {name: np.where(shaped, values, np.nan) for name, values in shape.items()}
    table |= {
        "x": x,
        "y": y,
        "total_flux": flux,
        "total_flux_err": flux_error,
        "n_components": n_components.astype(np.int32),
        "p_chance": chance,
        "span": axis * length[:, None],
        "deconvolved_share": deconvolved / length,
        "spread": spread_of(source, dx, dy, pixels["value"], unresolved, beam),
        "centre_scatter": CENTRE_SCATTER * flux_error / flux,
        "flags": flags.astype(np.int32),
    }
    return table
