"""`rgscale classify`."""

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from astropy.table import Table

from rgscale.cluster.runner import start_runner
from rgscale.core import columns as registry
from rgscale.core.columns import COLUMNS, SIDE_COLUMNS, SIDE_TABLES, STORE_COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import load_table, save_tables
from rgscale.core.rows import concatenate, take
from rgscale.core.settings import Resources, Settings
from rgscale.io.catalogue import as_table, check_suffix, write_table
from rgscale.io.inputs import Inputs, StrPath, as_list, is_store
from rgscale.models.saved import Model, load_model
from rgscale.pipelines.classes import class_columns, classes_of
from rgscale.pipelines.gather import Gathered
from rgscale.pipelines.survey import absolute, split_options, survey_images
from rgscale.pipelines.units import Job, batch_part
from rgscale.pipelines.workspace import digest, open_workspace, stamp

STORE_BATCH = 128


def classify(
    inputs: Inputs,
    out: StrPath | None = None,
    *,
    model: StrPath | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Table:
    """Classify the sources of images or of a store, and write the catalogue if `out` is given.

    `options` are the command's, with underscores: see `Settings` and `Resources`. The table's
    attributes `components` and `fields` are the two tables that are written beside it.
    """
    settings, resources = split_options(options)
    job = Job(settings, resources.tile, for_store=False, model=absolute(model))
    network = load_model(job.model)
    inputs = as_list(inputs)
    if out is None and resources.scheduler:
        raise RgscaleError("On a cluster, give `out` on a file system that the workers share.")
    with ExitStack() as stack:
        path = Path(out or Path(stack.enter_context(TemporaryDirectory())) / "unwritten.fits")
        check_suffix(path)
        outputs = [path, *(path.with_suffix(f".{name}{path.suffix}") for name in SIDE_TABLES)]
        about_model = {"model": f"{model or 'shipped'} ({network.fingerprint})"}
        survey = None
        if any(is_store(Path(item)) for item in inputs):
            key = digest(about_model, inputs, stamp(Path(inputs[0]) / "zarr.json"))
            workspace = stack.enter_context(open_workspace(outputs, key, overwrite))
            found, provenance = _classify_store(inputs, workspace.folder / key, job, resources)
        else:
            surveying = survey_images(inputs, outputs, job, resources, overwrite, about_model)
            survey = stack.enter_context(surveying)
            found, provenance = survey.sources, survey.provenance
        table = _catalogue(found, network, provenance | about_model)
        if out:
            for name, beside in zip(SIDE_TABLES, outputs[1:], strict=True):
                write_table(getattr(table, name), beside)
            write_table(table, path)
        if not survey:
            workspace.seal({key: {}})
    if survey:
        survey.check_complete(table)
    return table


def _classify_store(
    inputs: list[str], piece: Path, job: Job, resources: Resources
) -> tuple[Gathered, dict[str, Any]]:
    from rgscale.store.read import Store

    if len(inputs) > 1 or job.settings != Settings():
        raise RgscaleError(
            "A store's sources are already found. Give one store, with no other input and no "
            "finder option."
        )
    store = Store(Path(inputs[0]))
    rows, columns = store.table("sources")
    batches = range(math.ceil((rows["cutout_index"].max(initial=-1) + 1) / STORE_BATCH))
    missing = [batch for batch in batches if not batch_part(piece, batch).exists()]
    with start_runner(resources) as runner:
        work = [partial(_classify_shard, store.path, job.model, piece, n) for n in missing]
        runner.run("Classifying", work)
    answers = [load_table(batch_part(piece, batch), "results") for batch in batches]
    if "label" in rows:
        given = "input_label"
        while given in rows:
            given = "input_" + given
        rows[given], columns[given] = rows.pop("label"), Column("The label that the store holds")
    beside = {name: store.table(f"tables/{name}")[0] for name in SIDE_TABLES}
    return Gathered(
        rows, columns, beside, concatenate(answers) if answers else {}, []
    ), store.provenance


def _classify_shard(path: Path, model: Path | None, piece: Path, batch: int) -> None:
    from rgscale.store.read import Store

    network = load_model(model)
    arrays = Store(path).cutouts(network.architecture.view.needs)
    stamps = take(arrays, slice(batch * STORE_BATCH, (batch + 1) * STORE_BATCH))
    save_tables(batch_part(piece, batch), results=network.assess(stamps))


def _catalogue(found: Gathered, model: Model, provenance: dict[str, Any]) -> Table:
    added = class_columns(found.rows, found.results, model)
    about = {
        f"p_{registry.column_suffix(name)}": registry.probability_column(name)
        for name in classes_of(model)
    }
    names = [name for name in found.rows if name not in STORE_COLUMNS or name == "fold"]
    names[names.index("flags") : names.index("flags") + 1] = added
    ordered = {name: added[name] if name in added else found.rows[name] for name in names}
    table = as_table(ordered, COLUMNS | about | found.columns, provenance)
    for name, rows in found.beside.items():
        setattr(table, name, as_table(rows, COLUMNS | SIDE_COLUMNS, provenance))
    return table
