"""The units of work. Each reads its own part of an input, and writes its results atomically."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgscale.cluster.runner import Plan, Step, run_here
from rgscale.core.files import load_rows, load_tables, remove, save_rows, save_tables
from rgscale.core.flags import Flag
from rgscale.core.places import locate
from rgscale.core.region import Region, tiles
from rgscale.core.rows import Rows, batched, concatenate, count, take, take_or_blank
from rgscale.core.sheet import Sheet
from rgscale.core.stamps import FEATURES, SCALARS
from rgscale.finding.fragments import Fragments
from rgscale.finding.islands import Islands
from rgscale.finding.sources import Sources, find_sources
from rgscale.io.images import Image, open_image
from rgscale.models.saved import load_model
from rgscale.pipelines import measure
from rgscale.pipelines.classes import class_columns
from rgscale.pipelines.cutting import Box, cut_out
from rgscale.pipelines.job import Failure, Job, contained
from rgscale.pipelines.selection import Searched, Selection, finder_of, needs_cutout, select_cutout
from rgscale.pipelines.targets import targets_in
from rgscale.pipelines.workspace import Held, Summary

BATCH = 32
PART_ROWS, PART_CUTOUTS, PART_PICTURES = 2048, 256, 128
SMALL_PIXELS = 2**23  # A field that one unit does from start to end.
_LOADING = threading.Lock()


class Field(NamedTuple):
    key: str
    image: Image


def open_field(job: Job, key: str, file: str) -> Field | Summary:
    """A small field is finished at once, as is one that no row of a catalogue falls in."""
    field = Field(key, open_image(locate(file), job.settings, job.parts.scratch(key)))
    rows = count(_targets(job, field)) if job.settings.catalogue else None
    large = np.prod(field.image.shape) > min(SMALL_PIXELS, 2 * job.tile**2)
    if (large and rows != 0) or (rows or 0) > PART_ROWS:
        return field
    return run_here(
        field_steps(job, field, lambda unit, *more: partial(unit, job, *more), small=True)
    )


def field_steps(job: Job, field: Field, as_unit: Any, small: bool = False) -> Plan:
    """The steps from an opened field to its summary. Those already done are left out."""
    key, image = field
    regions = [] if small or _sources_path(job, key).exists() else tiles(image.shape, job.tile)
    undone = [region for region in regions if not _tile_path(job, key, region).exists()]
    yield Step("Searching tiles", [as_unit(search_tile, field, region) for region in undone])
    ((spans, sizes),) = yield Step("Joining islands", [as_unit(merge_field, field)])
    unwritten = [(n, span) for n, span in enumerate(spans) if sizes[n] is None]
    title = "Cutting out" if job.for_store else "Classifying"
    made = yield Step(title, [as_unit(write_part, field, *each) for each in unwritten])
    for (number, _), size in zip(unwritten, made, strict=True):
        sizes[number] = size
    if job.for_store and (sizes[0][0] or not job.settings.catalogue):
        from rgscale.store.write import FIELD_SHARD, create_field

        create_field(job.parts.field(key), image)
        shards = tiles(image.shape, FIELD_SHARD)
        yield Step("Storing fields", [as_unit(copy_shard, field, region) for region in shards])
    return _seal(job, field, sizes)


def search_tile(job: Job, field: Field, region: Region) -> None:
    fragments = finder_of(field.image, job.settings).fragments(region)
    save_tables(_tile_path(job, field.key, region), **fragments._asdict())


def merge_field(job: Job, field: Field) -> tuple[list[slice], list[Any]]:
    """Each part's span of the field's sources or targets, and its size if it is written."""
    targets = _targets(job, field) if job.settings.catalogue else None
    saved = _sources_path(job, field.key).exists()
    wanted = not targets or count(targets) > 0
    searched = _searched(job, field) if saved else _search(job, field, wanted)
    if targets:
        needed = np.ones(count(targets), bool)
    else:
        needed = needs_cutout(searched.sources.table["flags"], job.every_source)
    most = PART_PICTURES if job.for_store else PART_CUTOUTS
    shares = np.cumsum(np.where(needed, 1 / most, 1 / PART_ROWS))
    edges = np.searchsorted(shares, np.arange(1, shares.max(initial=0)), "right").tolist()
    spans = [slice(*ends) for ends in zip([0, *edges], [*edges, len(needed)], strict=True)]
    if len(spans) == 1:
        return spans, [_write_part(job, field.key, 0, searched, spans[0], targets)]
    if not saved:
        for number, span in enumerate(spans if targets else []):
            save_rows(_targets_path(job, field.key, number), targets=take(targets or {}, span))
        _save_sources(_sources_path(job, field.key), searched.sources)
    paths = (job.parts.part(field.key, number) for number in range(len(spans)))
    return spans, [_size(*load_rows(path, "rows")) if path.exists() else None for path in paths]


def write_part(job: Job, field: Field, number: int, span: slice) -> tuple[int, int]:
    targets = None
    if job.settings.catalogue:
        (targets,) = load_rows(_targets_path(job, field.key, number), "targets")
    return _write_part(job, field.key, number, _searched(job, field), span, targets)


def copy_shard(job: Job, field: Field, region: Region) -> None:
    from rgscale.store.write import write_shard

    finder = finder_of(field.image, job.settings)
    _, noise = finder.noise(finder.surroundings(region)[0], region)
    pixels = field.image.pixels.read(region)
    write_shard(job.parts.field(field.key), region.slices, {"image": pixels, "noise": noise})


def cut_files(job: Job, files: Held) -> tuple[Summary | None, dict[str, str]]:
    """The whole chain for a batch of cutout files, and why any failed.

    The piece is named for those that worked, so that the others are tried again.
    """

    def select(job: Job, file: str) -> tuple[Selection, Rows, tuple[str, ...]]:
        image = open_image(locate(file), job.settings)
        return *select_cutout(image, job.settings, job.tile), image.notes

    outcomes = {file: contained(job, {file: files[file]}, select, file) for file in files}
    failures = {file: each.message for file, each in outcomes.items() if isinstance(each, Failure)}
    done = {file: each for file, each in outcomes.items() if not isinstance(each, Failure)}
    if not done:
        return None, failures
    boxes: list[Box] = []
    for (sheet, own), _, _ in done.values():
        sheet.rows["cutout_index"][sheet.rows["cutout_index"] >= 0] = len(boxes)
        boxes += own
    chosen, fields, notes = zip(*done.values(), strict=True)
    key = job.parts.key_of({file: files[file] for file in done})
    joined = Selection(Sheet.joined([each.sheet for each in chosen]), boxes)
    size = _finish(job, joined, concatenate(fields), job.parts.part(key, 0))
    summary = Summary(
        key, [size], None, {file: own for file, own in zip(done, notes, strict=True) if own}
    )
    return job.parts.seal(summary), failures


def forget_fields() -> None:
    _load_searched.cache_clear()


def _seal(job: Job, field: Field, sizes: Sequence[tuple[int, int]]) -> Summary:
    key, image = field
    notes = {str(image.path): image.notes} if image.notes else {}
    summary = job.parts.seal(Summary(key, list(sizes), image.sky.footprint(image.shape), notes))
    remove(job.parts.scratch(key))
    return summary


def _search(job: Job, field: Field, wanted: bool) -> Searched:
    """A field that is not `wanted` is searched nowhere."""
    finder = finder_of(field.image, job.settings)

    def fragments(region: Region) -> Fragments:
        if (path := _tile_path(job, field.key, region)).exists():
            return Fragments(*load_tables(path, *Fragments._fields))
        return finder.fragments(region)

    searched = map(fragments, tiles(field.image.shape, job.tile)) if wanted else [finder.nothing()]
    return Searched(field.image, finder, find_sources(finder, list(searched)))


def _write_part(
    job: Job, key: str, number: int, searched: Searched, span: slice, targets: Rows | None
) -> tuple[int, int]:
    if targets:
        chosen = searched.select_rows(targets, job.every_source)
    else:
        chosen = searched.select_sources(span, job.every_source)
    report = {} if number else measure.field_report(searched.image, searched.sources, job.settings)
    return _finish(job, chosen, report, job.parts.part(key, number))


def _finish(job: Job, chosen: Selection, fields: Rows, path: Path) -> tuple[int, int]:
    """Cut out, and either keep the pictures or class them. Returns the rows and the cutouts."""
    (rows, components), results = chosen.sheet, []
    for boxes in batched(chosen.boxes, BATCH):
        stamps = cut_out(boxes, job.settings.threshold, derotate=job.for_store)
        if not job.for_store:
            stamps = {name: stamps[name] for name in FEATURES} | load_model(job.model).assess(
                stamps
            )
        results.append(stamps)
    cutouts = concatenate(results) if results else {}
    features = {name: cutouts.pop(name, np.empty(0, np.float32)) for name in FEATURES}
    rows |= take_or_blank(features, rows["cutout_index"])
    rows["flags"][(rows["cutout_index"] >= 0) & np.isnan(rows["bent"])] |= Flag.EMPTY_MASK.value
    tables = {"rows": rows, "components": components, "fields": fields}
    if not job.for_store:
        rows |= class_columns(rows, cutouts, load_model(job.model))
    elif cutouts:
        tables |= {"scalars": {name: cutouts.pop(name) for name in SCALARS}, "pictures": cutouts}
    save_rows(path, **tables)
    return _size(rows)


def _size(rows: Rows) -> tuple[int, int]:
    return count(rows), int(rows["cutout_index"].max(initial=-1)) + 1


def _targets(job: Job, field: Field) -> Rows:
    return targets_in(field.image, job.parts.targets, job.zones)


def _save_sources(path: Path, sources: Sources) -> None:
    islands = sources.islands
    totals = {name: np.array([getattr(islands, name)]) for name in ("area", "noise", "negatives")}
    pixels = {name: islands.pixels[name] for name in ("x", "y", "island")}
    save_rows(path, sources=sources.table, islands=islands.table, pixels=pixels, totals=totals)


class _Keyed(NamedTuple):
    """A field that is cached by its key alone."""

    job: Job
    field: Field

    def __hash__(self) -> int:
        return hash(self.field.key)

    def __eq__(self, other: Any) -> bool:
        return bool((self.field.key, self.job) == (other.field.key, other.job))


def _searched(job: Job, field: Field) -> Searched:
    with _LOADING:
        return _load_searched(_Keyed(job, field))


@lru_cache(maxsize=2)
def _load_searched(keyed: _Keyed) -> Searched:
    job, (key, image) = keyed
    names = "sources", "islands", "pixels", "totals"
    table, islands, pixels, totals = load_rows(_sources_path(job, key), *names)
    found = Islands(islands, pixels, **{name: values.item() for name, values in totals.items()})
    return Searched(image, finder_of(image, job.settings), Sources(table, found))


def _tile_path(job: Job, key: str, region: Region) -> Path:
    return job.parts.scratch(key) / ("tile-" + "-".join(map(str, region)) + ".npz")


def _sources_path(job: Job, key: str) -> Path:
    return job.parts.scratch(key) / "sources.npz"


def _targets_path(job: Job, key: str, number: int) -> Path:
    return job.parts.scratch(key) / f"targets-{number}.npz"
