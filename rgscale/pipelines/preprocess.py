"""`rgscale preprocess`."""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rgscale.core.columns import COLUMNS, SIDE_COLUMNS, STORE_COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import copy_folder, load_rows, remove
from rgscale.core.places import StrPath, is_remote, locate
from rgscale.core.rows import Rows, concatenate, count, take, take_or_blank
from rgscale.io.given import Inputs, as_list
from rgscale.io.images import is_png
from rgscale.io.inputs import is_named
from rgscale.io.labels import MATCHED_BY, join_labels, labels_from_paths, read_labels
from rgscale.io.tables import UserTable
from rgscale.pipelines.gather import Gathered
from rgscale.pipelines.job import Job
from rgscale.pipelines.survey import Survey, split_options, survey_images
from rgscale.pipelines.workspace import storage_faults
from rgscale.store.write import CUTOUT_SHARD, StoreWriter, write_shard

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

    `options` are the command's, with underscores, and `client` for a Dask client.
    """
    import xarray

    settings, resources = split_options(options)
    path, items = locate(out), as_list(inputs)
    if path.suffix != ".zarr":
        raise RgscaleError(f"{out}: a store's name ends in .zarr. Change --out.")
    with storage_faults(out):
        listed = locate(labels) if labels else _folder_labels(items)
        if label_column and not listed:
            raise RgscaleError(
                "--label-column names a column of the label table. Add --labels TABLE."
            )
        table = read_labels(listed, label_column, settings.position_columns) if listed else None
        job = Job(settings, resources.tile, for_store=True, every_source=bool(listed))
        about = {"labels": str(listed), "label_column": label_column or ""} if listed else {}
        with survey_images(items, [path], job, resources, overwrite, about) as survey:
            workspace, added = survey.workspace, _label_columns(survey.sources, table)
            if is_remote(path):  # Objects cannot be renamed. Without its root it is no store.
                with workspace.publishing(survey.pieces):
                    remove(path / "zarr.json")
                    remove(path)
                    _write(path, survey, added)
            else:
                _write(staged := workspace.staging / path.name, survey, added)
                workspace.publish([staged], survey.pieces)
        sources = xarray.open_zarr(
            str(path), group="sources", chunks=None, create_default_indexes=False
        )
    survey.check_complete(sources)
    return sources


def _folder_labels(items: list[Any]) -> Path | None:
    if (
        len(items) == 1
        and is_named(items[0])
        and (path := locate(items[0]) / FOLDER_LABELS).is_file()
    ):
        log.info("Labels come from %s.", path)
        return path
    return None


def _label_columns(sources: Gathered, table: tuple[Rows, UserTable] | None) -> Rows:
    if sources.distinct_blocks and not table:
        return {}
    rows = concatenate([{n: sheet.rows[n] for n in MATCHED_BY} for sheet in sources.sheets()])
    files, cutouts = rows["file"], sources.job.settings.cutouts
    whole_files = np.array([cutouts or is_png(Path(file)) for file in files.tolist()], bool)
    if table:
        joined = join_labels(rows, *table, whole_files)
    else:
        place = np.where(whole_files, np.cumsum(whole_files) - 1, -1)
        joined = take_or_blank({"label": labels_from_paths(files[whole_files])}, place)
    return {
        n: values
        for n, values in joined.items()
        if values.dtype.kind != "U" or (values != "").any()
    }


def _write(path: Path, survey: Survey[Gathered], added: Rows) -> None:
    found, store = survey.sources, StoreWriter(path)
    parts = [part for part in found.parts if part.cutouts]
    total = sum(part.cutouts for part in parts)
    store.create_pictures(total)
    starts, shards = [part.first_cutout for part in parts], []
    for start in range(0, total, CUTOUT_SHARD):
        stop = min(start + CUTOUT_SHARD, total)
        first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
        held = [part.path for part in parts[first : last + 1]]
        shards.append(partial(_fill_shard, path, slice(start, stop), held, start - starts[first]))
    survey.runner.run("Storing cutouts", shards)
    fields = [at for at in map(found.job.parts.field, survey.pieces) if (at / "zarr.json").exists()]
    copies = [
        partial(copy_folder, field, path / "fields" / str(n)) for n, field in enumerate(fields)
    ]
    survey.runner.run("Linking fields", copies)
    columns = dict.fromkeys(added, Column("From the labels")) | COLUMNS | STORE_COLUMNS
    columns |= found.columns
    owners, start = np.zeros(total, np.dtypes.StringDType()), 0
    for name, rows in found.batches():
        if name:
            store.append(f"tables/{name}", rows, COLUMNS | SIDE_COLUMNS)
            continue
        index = rows["cutout_index"]
        owners[index[index >= 0]] = rows["source_id"][index >= 0]
        store.append(
            "sources", rows | take(added, slice(start, start := start + count(rows))), columns
        )
    for part in parts:
        own = owners[part.first_cutout : part.first_cutout + part.cutouts]
        store.append("cutouts", load_rows(part.path, "scalars")[0] | {"source_id": own}, {})
    store.seal(survey.provenance)


def _fill_shard(store: Path, where: slice, parts: list[Path], skip: int) -> None:
    pictures = concatenate([load_rows(part, "pictures")[0] for part in parts])
    own = take(pictures, slice(skip, skip + where.stop - where.start))
    write_shard(store / "cutouts", where, own)
