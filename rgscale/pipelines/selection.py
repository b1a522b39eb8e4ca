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
from rgscale.finding.match import has_company, holders
from rgscale.finding.sources import Sources, measure_sources
from rgscale.io.images import Image, is_png
from rgscale.io.sky import separation
from rgscale.pipelines.measure import FLUXES, about_the_image, identifiers, names, on_the_sky

# How far from a position its source's emission may lie, in beams.
ROW_REACH, CENTRE_REACH, VIEW_REACH = 1.5, 8, 25
LEAST_CLIPPED_PIXELS = 5


class Selection(NamedTuple):
    """A row's `cutout_index` points into `boxes`, or is -1."""

    rows: Rows
    boxes: Rows  # x, y, rms and background at each cutout's centre.


def finder_of(image: Image, settings: Settings) -> Finder:
    noise = image.noise_map.read if image.noise_map else None
    return Finder(image.pixels.read, image.shape, image.pixel_beam, settings, noise)


def find_sources(finder: Finder, fragments: Sequence[Fragments], least_pixels: int = 1) -> Sources:
    islands = merge_fragments(
        fragments, finder.shape[1], finder.beam, finder.settings, least_pixels
    )
    return measure_sources(islands, finder.beam, finder.settings.seed_sigma)


def select_field(image: Image, sources: Sources, every_source: bool) -> Selection:
    rows = on_the_sky(image, sources.table)
    rows |= {"cutout_ra": rows["ra"], "cutout_dec": rows["dec"]}
    return _with_boxes(image, rows, rows, np.arange(count(rows)), every_source)


def select_rows(
    image: Image, finder: Finder, sources: Sources, targets: Rows, every_source: bool
) -> Selection:
    """A row for each of a catalogue's positions that the image covers."""
    xy = image.sky.pixels(targets["ra"], targets["dec"])
    inside = np.flatnonzero(((xy >= -0.5) & (xy < np.array(image.shape[::-1]) - 0.5)).all(axis=1))
    targets = take(targets, inside) | {"x": xy[inside, 0], "y": xy[inside, 1]}
    if finder.settings.as_given:
        rows, boxes = _centred(image, finder, sources, targets, CENTRE_REACH)
    else:
        found = select_field(image, sources, True).rows
        rows, holder = _holding_rows(finder, sources, found, targets, ROW_REACH)
        rows, boxes = _with_boxes(image, rows, found, holder, every_source)
    distance = separation(targets["ra"], targets["dec"], rows["ra"], rows["dec"])
    return Selection(rows | {"row": inside, "separation": distance.astype(np.float32)}, boxes)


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
    y, x = (np.array([(side - 1) / 2]) for side in image.shape)
    ra, dec, _ = image.sky.positions(x, y)
    rows, boxes = _centred(
        image, finder, sources, {"x": x, "y": y, "ra": ra, "dec": dec}, VIEW_REACH
    )
    if not image.sky.header:
        rows["name"] = np.array([image.path.stem])
    if faintest:
        for name in (*FLUXES, "ra_err", "dec_err"):
            rows[name] = np.full(1, np.nan, np.float32)
        rows["flags"] &= ~(Flag.UNRESOLVED.value | Flag.FAINT.value)
        boxes["rms"] = rows["rms"]
    return Selection(rows, boxes)


def _faintest_if_clipped(image: Image) -> float | None:
    """Training sets often come with all below 3 sigma set to zero, as FITS as well as PNG."""
    y, x = (side // 2 for side in image.shape)
    values = image.pixels.read(Region(max(y - 150, 0), y + 150, max(x - 150, 0), x + 150))
    emission, zeros = values[values > 0], np.count_nonzero(values == 0)
    if is_png(image.path) or (zeros > len(emission) and not (values < 0).any()):
        return float(emission.min()) if len(emission) else 1.0
    return None


def _centred(
    image: Image, finder: Finder, sources: Sources, targets: Rows, reach: float
) -> Selection:
    rows, _ = _holding_rows(finder, sources, on_the_sky(image, sources.table), targets, reach)
    ra, dec, x, y = (targets[name] for name in ("ra", "dec", "x", "y"))
    # A point beside other emission may be a core between lobes, which only the network can tell.
    crowded = has_company(sources, np.column_stack([x, y]), VIEW_REACH * finder.beam.width)
    rows["flags"][crowded] &= ~Flag.UNRESOLVED.value
    places = (f"{a:.2f} {b:.2f}" for a, b in zip(x, y, strict=True))
    rows |= {"source_id": identifiers(image, places), "name": names(image, ra, dec, x, y)}
    rows |= {"cutout_ra": ra, "cutout_dec": dec}
    own = np.where(rows["flags"] & Flag.OUTSIDE.value, -1, np.arange(len(x)))
    return _with_boxes(image, rows, rows | targets, own, True)


def _holding_rows(
    finder: Finder, sources: Sources, found: Rows, targets: Rows, reach: float
) -> tuple[Rows, np.ndarray]:
    """Each target's source, or a blank row that says why there is none."""
    xy = np.column_stack([targets["x"], targets["y"]])
    holder = holders(sources, xy, reach * finder.beam.width)
    rows = take_or_blank(found, holder)
    for row in np.flatnonzero(holder < 0):
        background, rms = finder.noise_at(*xy[row])
        rows["background"][row], rows["rms"][row] = background, rms
        rows["flags"][row] = Flag.OUTSIDE if np.isnan(rms) else Flag.NO_EMISSION
    return rows, holder


def _with_boxes(
    image: Image, rows: Rows, places: Rows, place_of_row: np.ndarray, every_source: bool
) -> Selection:
    needed = (place_of_row >= 0) & (every_source | (rows["flags"] & Flag.UNRESOLVED.value == 0))
    cut, box_of_row = np.unique(place_of_row[needed], return_inverse=True)
    index = np.full(count(rows), -1)
    index[needed] = box_of_row
    boxes = {name: places[name][cut] for name in ("x", "y", "rms", "background")}
    return Selection(rows | about_the_image(image, len(index)) | {"cutout_index": index}, boxes)
