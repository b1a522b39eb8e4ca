"""`rgscale preprocess`."""

import logging
import os
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rgscale.core.columns import COLUMNS, STORE_COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, load_table
from rgscale.core.rows import Rows, concatenate, take, take_or_blank
from rgscale.core.stamps import SCALARS
from rgscale.io.images import is_png
from rgscale.io.inputs import Inputs, StrPath, as_list
from rgscale.io.labels import join_labels, labels_from_paths, read_labels
from rgscale.io.tables import UserTable
from rgscale.pipelines.gather import Gathered
from rgscale.pipelines.survey import Survey, absolute, split_options, survey_images
from rgscale.pipelines.units import FIELD, Job
from rgscale.store.write import CUTOUT_SHARD, create_store, seal_store, write_shard

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)

FOLDER_LABELS = "labels.csv"


def preprocess(
    inputs: Inputs,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> "xarray.Dataset":
    """Write the images' sources, cutouts, masks and features to a store, and return its sources.

    `options` are the command's, with underscores: see `Settings` and `Resources`.
    """
    import xarray

    settings, resources = split_options(options)
    out, inputs = Path(out), as_list(inputs)
    if out.suffix != ".zarr":
        raise RgscaleError(f"{out}: a store's name ends in .zarr. Change --out.")
    if labels is None and len(inputs) == 1 and (Path(inputs[0]) / FOLDER_LABELS).is_file():
        labels = Path(inputs[0]) / FOLDER_LABELS
        log.info("Labels come from %s.", labels)
    if label_column and not labels:
        raise RgscaleError("--label-column names a column of the label table. Add --labels TABLE.")
    table = read_labels(Path(labels), label_column) if labels else None
    job = Job(settings, resources.tile, for_store=True, every_source=bool(labels))
    about = {"labels": str(absolute(labels)), "label_column": label_column or ""} if labels else {}
    with survey_images(inputs, [out], job, resources, overwrite, about) as survey:
        _add_labels(survey.sources, table, settings.cutouts)
        with atomically(out) as staged:
            _write(staged.absolute(), survey)
    sources = xarray.open_zarr(out, group="sources", chunks=None)
    survey.check_complete(sources)
    return sources


def _add_labels(sources: Gathered, table: tuple[Rows, UserTable] | None, cutouts: bool) -> None:
    files = sources.rows["file"]
    whole_files = np.array([cutouts or is_png(Path(file)) for file in files.tolist()], bool)
    if table:
        joined = join_labels(sources.rows, *table, whole_files)
    else:
        place = np.where(whole_files, np.cumsum(whole_files) - 1, -1)
        joined = take_or_blank({"label": labels_from_paths(files[whole_files])}, place)
    for name, values in joined.items():
        if values.dtype.kind != "U" or (values != "").any():
            sources.rows[name] = values
            sources.columns[name] = (COLUMNS | STORE_COLUMNS).get(name, Column("From the labels"))


def _write(path: Path, survey: Survey) -> None:
    found = survey.sources
    sizes = [size for _, size in found.batches]
    starts = np.cumsum([0, *sizes])
    index = found.rows["cutout_index"]
    owners = np.zeros(starts[-1], found.rows["source_id"].dtype)
    owners[index[index >= 0]] = found.rows["source_id"][index >= 0]
    cutouts = {name: found.results.get(name, np.empty(0)) for name in SCALARS}
    create_store(
        path,
        found.rows,
        found.columns,
        found.beside,
        cutouts | {"source_id": owners},
        survey.provenance,
    )
    shards = []
    for start in range(0, starts[-1], CUTOUT_SHARD):
        stop = min(start + CUTOUT_SHARD, starts[-1])
        first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
        parts = [part for part, _ in found.batches[first : last + 1]]
        shards.append(partial(_fill_shard, path, slice(start, stop), parts, start - starts[first]))
    survey.runner.run("Storing cutouts", shards)
    fields = [piece / FIELD for piece in survey.pieces if (piece / FIELD).exists()]
    for number, field in enumerate(fields):
        shutil.copytree(field, path / "fields" / str(number), copy_function=_link_or_copy)
    seal_store(path)


def _fill_shard(store: Path, where: slice, parts: list[Path], skip: int) -> None:
    pictures = concatenate([load_table(part, "pictures") for part in parts])
    write_shard(
        store / "cutouts", where, take(pictures, slice(skip, skip + where.stop - where.start))
    )


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)
