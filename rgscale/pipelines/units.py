"""The units of work. Each reads its own part of an input, and writes one file atomically."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from astropy.utils.exceptions import AstropyWarning

from rgscale.core.errors import RgscaleError
from rgscale.core.files import load_table, save_tables
from rgscale.core.region import Region
from rgscale.core.rows import Rows, concatenate, count, take
from rgscale.core.settings import Settings
from rgscale.finding.fragments import Fragments
from rgscale.io.images import Image, open_image
from rgscale.models.saved import load_model
from rgscale.pipelines import selection
from rgscale.pipelines.cutting import cut_out

Result = TypeVar("Result")

BATCH = 32
ROWS, TARGETS, SCRATCH, FIELD = "rows.npz", "targets.npz", "scratch", "field.zarr"


@dataclass(frozen=True)
class Job:
    settings: Settings
    tile: int
    for_store: bool  # Keep the pictures; otherwise run the network.
    every_source: bool = False
    model: Path | None = None


@dataclass(frozen=True)
class Failure:
    message: str


def attempt(subject: Path, unit: Callable[..., Result], *arguments: Any) -> Result | Failure:
    """Run a unit so that one bad input cannot end the whole run."""
    # Threads share the filters, so only the caller of the whole chain can restore them.
    warnings.filterwarnings("ignore", category=AstropyWarning)
    try:
        return unit(*arguments)
    except RgscaleError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{subject}: {type(error).__name__}: {error}. Run again to retry it.")


def batch_part(piece: Path, batch: int) -> Path:
    return piece / f"batch-{batch}.npz"


def _orders_part(piece: Path, batch: int) -> Path:
    return piece / f"boxes-{batch}.npz"


def tile_part(piece: Path, region: Region) -> Path:
    return piece / SCRATCH / ("tile-" + "-".join(map(str, region)) + ".npz")


def search_tile(job: Job, image: Image, piece: Path, region: Region) -> None:
    fragments = selection.finder_of(image, job.settings).fragments(region)
    save_tables(tile_part(piece, region), **fragments._asdict())


def merge_field(job: Job, image: Image, piece: Path, regions: Sequence[Region]) -> int:
    """Returns how many cutouts the field needs."""
    if (piece / ROWS).exists():
        return count(load_table(piece / ROWS, "boxes"))
    finder = selection.finder_of(image, job.settings)
    fragments = [
        Fragments(*(load_table(tile_part(piece, region), table) for table in Fragments._fields))
        for region in regions
    ]
    sources = selection.find_sources(finder, fragments)
    if job.settings.catalogue:
        targets = load_table(piece.parent / TARGETS, "targets")
        chosen = selection.select_rows(image, finder, sources, targets, job.every_source)
    else:
        chosen = selection.select_field(image, sources, job.every_source)
    tables = chosen._asdict()
    marks = tables.pop("marks")
    for batch, start in enumerate(range(0, count(chosen.boxes), BATCH)):
        own = take(marks, slice(*np.searchsorted(marks["box"], [start, start + BATCH])))
        boxes = take(chosen.boxes, slice(start, start + BATCH))
        save_tables(
            _orders_part(piece, batch), boxes=boxes, marks=own | {"box": own["box"] - start}
        )
    save_tables(piece / ROWS, **tables)
    return count(chosen.boxes)


def cut_batch(job: Job, image: Image, piece: Path, batch: int) -> None:
    boxes, marks = (load_table(_orders_part(piece, batch), name) for name in ("boxes", "marks"))
    _finish_batch(job, [image] * count(boxes), boxes, marks, batch_part(piece, batch))


def cut_files(job: Job, files: Sequence[Path], piece: Path) -> list[tuple[str, ...] | Failure]:
    """The whole chain for a batch of cutout files. Returns each one's notes, or its failure."""

    def select(file: Path) -> tuple[Image, selection.Selection]:
        image = open_image(file, job.settings)
        return image, selection.select_cutout(image, job.settings, job.tile)

    outcomes = [attempt(file, select, file) for file in files]
    done = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    if done:
        images: list[Image] = []
        for image, chosen in done:
            chosen.rows["cutout_index"][chosen.rows["cutout_index"] >= 0] = len(images)
            chosen.marks["box"][:] = len(images)
            images += [image] * count(chosen.boxes)
        joined = map(concatenate, zip(*(chosen for _, chosen in done), strict=True))
        tables = dict(zip(selection.Selection._fields, joined, strict=True))
        _finish_batch(job, images, tables["boxes"], tables.pop("marks"), batch_part(piece, 0))
        save_tables(piece / ROWS, **tables)
    return [outcome if isinstance(outcome, Failure) else outcome[0].notes for outcome in outcomes]


def copy_shard(job: Job, image: Image, piece: Path, region: Region) -> None:
    from rgscale.store.write import write_shard

    finder = selection.finder_of(image, job.settings)
    _, noise = finder.noise(finder.surroundings(region)[0], region)
    write_shard(piece / FIELD, region.slices, {"image": image.pixels.read(region), "noise": noise})


def _finish_batch(job: Job, images: Sequence[Image], boxes: Rows, marks: Rows, part: Path) -> None:
    stamps = cut_out(images, boxes, marks, job.settings.threshold, derotate=job.for_store)
    results = {name: values for name, values in stamps.items() if values.ndim == 1}
    if job.for_store:
        pictures = {name: values for name, values in stamps.items() if name not in results}
        save_tables(part, results=results, pictures=pictures)
    else:
        save_tables(part, results=results | load_model(job.model).assess(stamps))
