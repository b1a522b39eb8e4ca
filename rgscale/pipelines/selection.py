"""Which rows an image gives, and where it is cut out, for each way of saying where to look."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rgscale.core.flags import Flag
from rgscale.core.region import Region, tiles
from rgscale.core.rows import Rows, count, take, take_or_blank
from rgscale.core.settings import Settings
from rgscale.core.sheet import Sheet
from rgscale.finding.fragments import Finder
from rgscale.finding.marks import Marker
from rgscale.finding.match import Matcher
from rgscale.finding.sources import Sources, find_sources
from rgscale.io.images import Image, is_png
from rgscale.io.sky import separation
from rgscale.models.saved import load_finder
from rgscale.pipelines import measure
from rgscale.pipelines.cutting import Box

# How far from a position its source's emission may lie, in beams.
ROW_REACH, CENTRE_REACH, VIEW_REACH = 1.5, 8, 25


class Selection(NamedTuple):
    """A row's `cutout_index` points into `boxes`, or is -1."""

    sheet: Sheet
    boxes: list[Box]


def finder_of(image: Image, settings: Settings) -> Finder:
    noise = image.noise_map.read if image.noise_map else None
    learned = load_finder(settings.finder).learned if settings.finder else None
    return Finder(image.pixels, image.pixel_beam, settings, noise, learned)


def needs_cutout(flags: np.ndarray, every_source: bool) -> np.ndarray:
    return np.asarray(every_source | (flags & (Flag.UNRESOLVED | Flag.SIDELOBE).value == 0))


@dataclass
class Searched:
    """An image whose sources have been found."""

    image: Image
    finder: Finder
    sources: Sources

    def select_sources(self, span: slice, every_source: bool) -> Selection:
        rows = self._found(np.arange(count(self.sources.table))[span])
        return self._with_boxes(rows, rows, needs_cutout(rows["flags"], every_source))

    def select_rows(self, targets: Rows, every_source: bool) -> Selection:
        """A row for each of a catalogue's positions: `row`, `ra`, `dec`, `x` and `y`."""
        if self.finder.settings.as_given:
            chosen = self.select_centres(targets, CENTRE_REACH)
        else:
            rows = self._holding(targets, ROW_REACH)
            cut = needs_cutout(rows["flags"], every_source) & (rows["source"] >= 0)
            chosen = self._with_boxes(rows, rows, cut, shared=True)
        rows = chosen.sheet.rows
        distance = separation(targets["ra"], targets["dec"], rows["ra"], rows["dec"])
        rows.update(row=targets["row"], separation=distance.astype(np.float32))
        return chosen

    def select_centres(self, targets: Rows, reach: float) -> Selection:
        rows = self._holding(targets, reach)
        ra, dec, x, y = (targets[name] for name in ("ra", "dec", "x", "y"))
        # A point beside other emission may be a core between lobes, as only the network can tell.
        view = VIEW_REACH * self.finder.beam.width
        rows["flags"][
            self._matcher.has_company(np.column_stack([x, y]), view)
        ] &= ~Flag.UNRESOLVED.value
        places = (f"{a:.2f} {b:.2f}" for a, b in zip(x.tolist(), y.tolist(), strict=True))
        rows |= {
            "source_id": measure.identifiers(self.image, places),
            "name": measure.names(self.image, ra, dec, x, y),
            "cutout_ra": ra,
            "cutout_dec": dec,
            "centred": np.ones(len(x), bool),
        }
        return self._with_boxes(rows, rows | targets, rows["flags"] & Flag.OUTSIDE.value == 0)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.sources)

    @cached_property
    def _marker(self) -> Marker:
        return Marker(self.sources, self.finder.beam)

    def _found(self, numbers: np.ndarray) -> Rows:
        rows = measure.on_the_sky(self.image, take(self.sources.table, numbers))
        return rows | {"cutout_ra": rows["ra"], "cutout_dec": rows["dec"], "source": numbers}

    def _holding(self, targets: Rows, reach: float) -> Rows:
        """Each target's source, or a blank row that says why there is none."""
        xy, width = np.column_stack([targets["x"], targets["y"]]), self.finder.beam.width
        holder = self._matcher.holders(xy, reach * width, width)
        held, blank = np.unique(holder[holder >= 0]), holder < 0
        rows = take_or_blank(self._found(held), np.where(blank, -1, np.searchsorted(held, holder)))
        rows["background"][blank], rows["rms"][blank] = self.finder.noise_at(*xy[blank].T)
        unseen = np.isnan(rows["rms"][blank])
        rows["flags"][blank] = np.where(unseen, Flag.OUTSIDE, Flag.NO_EMISSION)
        return rows | {"source": holder}

    def _with_boxes(
        self, rows: Rows, places: Rows, cut: np.ndarray, shared: bool = False
    ) -> Selection:
        """With `shared`, the rows of one source have one cutout."""
        wanted, index = np.flatnonzero(cut), np.full(len(cut), -1)
        keys = rows["source"][wanted] if shared else wanted
        _, first, index[wanted] = np.unique(keys, return_index=True, return_inverse=True)
        about = (
            places[name][wanted[first]].tolist()
            for name in ("x", "y", "rms", "background", "source")
        )
        boxes = [
            Box(self.image, x, y, rms, background, *self._marker.mark(x, y, source))
            for x, y, rms, background, source in zip(*about, strict=True)
        ]
        parts = self._marker.islands.of(rows["source"][rows["source"] >= 0])
        components = measure.components(self.image, take(self.sources.islands.table, parts))
        rows = {"centred": np.zeros(len(cut), bool), "cutout_index": index} | rows
        return Selection(
            Sheet(rows | measure.about_the_image(self.image, len(cut)), components), boxes
        )


def select_cutout(image: Image, settings: Settings, tile: int) -> tuple[Selection, Rows]:
    """The one row of an image that shows a source at its centre, and the image's own row."""
    finder, faintest = finder_of(image, settings), _faintest_if_clipped(image)
    finder = finder.clipped_at(faintest) if faintest else finder
    sources = find_sources(finder, [finder.fragments(at) for at in tiles(image.shape, tile)])
    y, x = (np.array([(side - 1) / 2]) for side in image.shape)
    ra, dec, _ = image.sky.positions(x, y)
    centre = {"x": x, "y": y, "ra": ra, "dec": dec}
    sheet, boxes = Searched(image, finder, sources).select_centres(centre, VIEW_REACH)
    field = measure.field_report(image, sources, settings)
    if not image.sky.header:
        sheet.rows["name"] = np.array([image.path.stem])
    if faintest:  # Its values are no fluxes, and nothing can be told to be a neighbour.
        for table in (*sheet, field):
            for name in {*measure.FLUXES, "ra_err", "dec_err"} & set(table):
                table[name] = np.full(count(table), np.nan, np.float32)
        boxes = [b._replace(rms=np.nan, marks=take(b.marks, b.marks["own"])) for b in boxes]
    return Selection(sheet, boxes), field


def _faintest_if_clipped(image: Image) -> float | None:
    """Training sets often come with all below 3 sigma set to zero, as FITS as well as PNG."""
    y, x = (side // 2 for side in image.shape)
    values = image.pixels.read(Region(max(y - 150, 0), y + 150, max(x - 150, 0), x + 150))
    emission, zeros = values[values > 0], np.count_nonzero(values == 0)
    if is_png(image.path) or (zeros > len(emission) and not (values < 0).any()):
        return float(emission.min()) if len(emission) else 1.0
    return None
