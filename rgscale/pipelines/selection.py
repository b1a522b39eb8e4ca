"""Which rows an image gives, and where it is cut out, for each way of saying where to look."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rgscale.core.flags import Flag
from rgscale.core.region import Region, tiles
from rgscale.core.rows import Rows, count, take, take_or_blank
from rgscale.core.settings import Settings
from rgscale.finding.fragments import Finder, Fragments
from rgscale.finding.islands import merge_fragments
from rgscale.finding.marks import mark_boxes
from rgscale.finding.match import has_company, holders
from rgscale.finding.sources import Sources, measure_sources
from rgscale.io.images import Image, is_png
from rgscale.io.sky import separation
from rgscale.pipelines import measure

# How far from a position its source's emission may lie, in beams.
ROW_REACH, CENTRE_REACH, VIEW_REACH = 1.5, 8, 25
LEAST_CLIPPED_PIXELS = 5


class Selection(NamedTuple):
    """A row's `cutout_index` points into `boxes`, or is -1."""

    rows: Rows
    components: Rows
    fields: Rows
    boxes: Rows  # x, y, rms and background at each cutout's centre, and its source's reach.
    marks: Rows


def finder_of(image: Image, settings: Settings) -> Finder:
    noise = image.noise_map.read if image.noise_map else None
    return Finder(image.pixels, image.pixel_beam, settings, noise)


def find_sources(finder: Finder, fragments: Sequence[Fragments], least_pixels: int = 1) -> Sources:
    settings, beam = finder.settings, finder.beam
    islands = merge_fragments(fragments, finder.image.shape[1], beam, settings, least_pixels)
    return measure_sources(islands, finder.image, beam, settings.seed_sigma)


def select_field(image: Image, sources: Sources, every_source: bool) -> Selection:
    rows = _found(image, sources)
    return _with_boxes(image, sources, rows, rows, rows["source"], every_source)


def select_rows(
    image: Image, finder: Finder, sources: Sources, targets: Rows, every_source: bool
) -> Selection:
    """A row for each of a catalogue's positions that the image covers."""
    xy = image.sky.pixels(targets["ra"], targets["dec"])
    inside = np.flatnonzero(((xy >= -0.5) & (xy < np.array(image.shape[::-1]) - 0.5)).all(axis=1))
    targets = take(targets, inside) | {"x": xy[inside, 0], "y": xy[inside, 1]}
    if finder.settings.as_given:
        chosen = _centred(image, finder, sources, targets, CENTRE_REACH)
    else:
        found = _found(image, sources)
        rows = _holding_rows(finder, sources, found, targets, ROW_REACH)
        chosen = _with_boxes(image, sources, rows, found, rows["source"], every_source)
    distance = separation(targets["ra"], targets["dec"], chosen.rows["ra"], chosen.rows["dec"])
    chosen.rows.update(row=inside, separation=distance.astype(np.float32))
    return chosen


def select_cutout(image: Image, settings: Settings, tile: int) -> Selection:
    """The one row of an image that shows a source at its centre."""
    finder, faintest = finder_of(image, settings), _faintest_if_clipped(image)
    if faintest:
        # There is no noise to measure: the emission is whatever is not zero.
        finder = replace(
            finder,
            settings=Settings(seed_sigma=3, grow_sigma=3),
            read_noise=lambda region: np.full(region.shape, faintest / 3.01, np.float32),
            zero_padded=False,
        )
    fragments = [finder.fragments(region) for region in tiles(image.shape, tile)]
    sources = find_sources(finder, fragments, LEAST_CLIPPED_PIXELS if faintest else 1)
    if faintest:  # Nor can it be told which islands are points.
        sources.islands.table["resolved"][:] = True
    y, x = (np.array([(side - 1) / 2]) for side in image.shape)
    ra, dec, _ = image.sky.positions(x, y)
    chosen = _centred(image, finder, sources, {"x": x, "y": y, "ra": ra, "dec": dec}, VIEW_REACH)
    if not image.sky.header:
        chosen.rows["name"] = np.array([image.path.stem])
    if faintest:
        for table in (chosen.rows, chosen.components, chosen.fields, chosen.boxes):
            for name in {*measure.FLUXES, "ra_err", "dec_err"} & set(table):
                table[name] = np.full(count(table), np.nan, np.float32)
        chosen.rows["flags"] &= ~(Flag.UNRESOLVED.value | Flag.FAINT.value)
        return chosen._replace(marks=take(chosen.marks, chosen.marks["own"]))
    return chosen


def _faintest_if_clipped(image: Image) -> float | None:
    """Training sets often come with all below 3 sigma set to zero, as FITS as well as PNG."""
    y, x = (side // 2 for side in image.shape)
    values = image.pixels.read(Region(max(y - 150, 0), y + 150, max(x - 150, 0), x + 150))
    emission, zeros = values[values > 0], np.count_nonzero(values == 0)
    if is_png(image.path) or (zeros > len(emission) and not (values < 0).any()):
        return float(emission.min()) if len(emission) else 1.0
    return None


def _found(image: Image, sources: Sources) -> Rows:
    rows = measure.on_the_sky(image, sources.table)
    return rows | {
        "cutout_ra": rows["ra"],
        "cutout_dec": rows["dec"],
        "source": np.arange(count(rows)),
    }


def _centred(
    image: Image, finder: Finder, sources: Sources, targets: Rows, reach: float
) -> Selection:
    rows = _holding_rows(finder, sources, _found(image, sources), targets, reach)
    ra, dec, x, y = (targets[name] for name in ("ra", "dec", "x", "y"))
    # A point beside other emission may be a core between lobes, which only the network can tell.
    crowded = has_company(sources, np.column_stack([x, y]), VIEW_REACH * finder.beam.width)
    rows["flags"][crowded] &= ~Flag.UNRESOLVED.value
    rows |= {
        "source_id": measure.identifiers(
            image, (f"{a:.2f} {b:.2f}" for a, b in zip(x, y, strict=True))
        ),
        "name": measure.names(image, ra, dec, x, y),
        "cutout_ra": ra,
        "cutout_dec": dec,
        "centred": np.ones(len(x), bool),
    }
    own = np.where(rows["flags"] & Flag.OUTSIDE.value, -1, np.arange(len(x)))
    return _with_boxes(image, sources, rows, rows | targets, own, True)


def _holding_rows(
    finder: Finder, sources: Sources, found: Rows, targets: Rows, reach: float
) -> Rows:
    """Each target's source, or a blank row that says why there is none."""
    xy = np.column_stack([targets["x"], targets["y"]])
    holder = holders(sources, xy, reach * finder.beam.width, finder.beam.width)
    rows = take_or_blank(found, holder) | {"source": holder}
    blank = holder < 0
    rows["background"][blank], rows["rms"][blank] = finder.noise_at(*xy[blank].T)
    rows["flags"][blank] = np.where(np.isnan(rows["rms"][blank]), Flag.OUTSIDE, Flag.NO_EMISSION)
    return rows


def _with_boxes(
    image: Image,
    sources: Sources,
    rows: Rows,
    places: Rows,
    place_of_row: np.ndarray,
    every_source: bool,
) -> Selection:
    settled = rows["flags"] & (Flag.UNRESOLVED | Flag.SIDELOBE).value > 0
    needed = (place_of_row >= 0) & (every_source | ~settled)
    cut, box_of_row = np.unique(place_of_row[needed], return_inverse=True)
    index = np.full(count(rows), -1)
    index[needed] = box_of_row
    boxes = {name: places[name][cut] for name in ("x", "y", "rms", "background", "source")}
    boxes["reach"], marks = mark_boxes(sources, boxes, image.pixel_beam)
    defaults = {"centred": np.zeros(len(index), bool), "cutout_index": index}
    rows = defaults | rows | measure.about_the_image(image, len(index))
    components = measure.components(image, sources.islands.table, rows)
    return Selection(rows, components, measure.field_report(image, sources), boxes, marks)
