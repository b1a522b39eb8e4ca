"""`rgscale classify`."""

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.cluster.runner import start_runner
from rgscale.core import columns as registry
from rgscale.core.columns import COLUMNS, COMPACT, STORE_COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import load_table, save_tables
from rgscale.core.flags import Flag
from rgscale.core.rows import Rows, count, take, take_or_blank
from rgscale.core.settings import Resources, Settings
from rgscale.io.catalogue import as_table, check_suffix, write_table
from rgscale.io.inputs import Inputs, StrPath, as_list, is_store
from rgscale.models.saved import Model, load_model
from rgscale.pipelines.cutting import probabilities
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

    `options` are the command's, with underscores: see `Settings` and `Resources`.
    """
    settings, resources = split_options(options)
    job = Job(settings, resources.tile, for_store=False, model=absolute(model))
    network = load_model(job.model)
    if network.architecture.network == "acnn":
        raise RgscaleError(f"{model}: an ACNN predicts features, not classes. Give another model.")
    inputs = as_list(inputs)
    if out is None and resources.scheduler:
        raise RgscaleError("On a cluster, give `out` on a file system that the workers share.")
    with ExitStack() as stack:
        path = Path(out or Path(stack.enter_context(TemporaryDirectory())) / "unwritten.fits")
        check_suffix(path)
        about_model = {"model": f"{model or 'shipped'} ({network.fingerprint})"}
        survey = None
        if any(is_store(Path(item)) for item in inputs):
            key = digest(about_model, inputs, stamp(Path(inputs[0]) / "zarr.json"))
            workspace = stack.enter_context(open_workspace(path, key, overwrite))
            table = _classify_store(inputs, workspace.folder / key, job, resources, about_model)
        else:
            survey = stack.enter_context(
                survey_images(inputs, path, job, resources, overwrite, about_model)
            )
            found = survey.sources
            table = _catalogue(found.rows, found.columns, found.results, network, survey.provenance)
        if out:
            write_table(table, path)
        if not survey:
            workspace.seal({key: {}})
    if survey:
        survey.check_complete(table)
    return table


def _classify_store(
    inputs: list[str], piece: Path, job: Job, resources: Resources, about_model: dict[str, str]
) -> Table:
    from rgscale.store.read import Store

    if len(inputs) > 1 or job.settings != Settings():
        raise RgscaleError(
            "A store's sources are already found. Give one store, with no other input and no "
            "finder option."
        )
    store = Store(Path(inputs[0]))
    rows, columns = store.sources()
    batches = range(math.ceil((rows["cutout_index"].max(initial=-1) + 1) / STORE_BATCH))
    missing = [batch for batch in batches if not batch_part(piece, batch).exists()]
    with start_runner(resources) as runner:
        work = [partial(_classify_shard, store.path, job.model, piece, n) for n in missing]
        runner.run("Classifying", work)
    answers = [load_table(batch_part(piece, n), "results")["probabilities"] for n in batches]
    results = {"probabilities": np.concatenate(answers)} if answers else {}
    if "label" in rows:
        given = "input_label"
        while given in rows:
            given = "input_" + given
        rows[given], columns[given] = rows.pop("label"), Column("The label that the store holds")
    return _catalogue(rows, columns, results, load_model(job.model), store.provenance | about_model)


def _classify_shard(path: Path, model: Path | None, piece: Path, batch: int) -> None:
    from rgscale.store.read import Store

    network = load_model(model)
    arrays = Store(path).cutouts(network.architecture.view.needs)
    stamps = take(arrays, slice(batch * STORE_BATCH, (batch + 1) * STORE_BATCH))
    save_tables(batch_part(piece, batch), results={"probabilities": probabilities(network, stamps)})


def _catalogue(
    rows: Rows, columns: dict[str, Column], results: Rows, model: Model, provenance: dict[str, Any]
) -> Table:
    classes = list(model.architecture.classes)
    answers = results.get("probabilities", np.empty((0, len(classes)), np.float32))
    chances = take_or_blank({"p": answers}, rows["cutout_index"])["p"]
    if COMPACT not in classes:
        classes.append(COMPACT)
        chances = np.pad(chances, ((0, 0), (0, 1)))
    chances[rows["flags"] & Flag.UNRESOLVED.value > 0] = np.array(classes) == COMPACT
    blank = rows["flags"] & (Flag.NO_EMISSION | Flag.OUTSIDE).value > 0
    chances[blank] = np.nan
    best = (
        np.array(classes)[np.nan_to_num(chances).argmax(axis=1)]
        if count(rows)
        else np.array([], str)
    )
    added, about = {"label": np.where(blank, "", best)}, dict(COLUMNS)
    for label, values in zip(classes, chances.T, strict=True):
        name = "p_" + registry.column_suffix(label)
        added[name], about[name] = values, registry.probability_column(label)
    names = [name for name in rows if name not in STORE_COLUMNS or name == "fold"]
    names[names.index("flags") : names.index("flags")] = added
    ordered = {name: added[name] if name in added else rows[name] for name in names}
    return as_table(ordered, about | columns, provenance)
