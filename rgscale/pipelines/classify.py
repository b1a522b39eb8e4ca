"""`rgscale classify`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from astropy.table import Table

from rgscale.cluster.runner import start_runner
from rgscale.core import columns as registry
from rgscale.core.columns import COLUMNS, SIDE_COLUMNS, SIDE_TABLES, STORE_COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import load_rows, save_rows
from rgscale.core.places import StrPath, digest, is_remote, locate, stamp
from rgscale.core.rows import Rows, concatenate, take
from rgscale.core.settings import Resources, Settings
from rgscale.io.catalogue import Spool, check_suffix
from rgscale.io.given import Inputs, as_list
from rgscale.io.inputs import is_named, is_store
from rgscale.models.saved import load_model
from rgscale.pipelines.classes import class_columns, classes_of
from rgscale.pipelines.gather import in_order
from rgscale.pipelines.job import Job, check_sees
from rgscale.pipelines.survey import split_options, survey_images
from rgscale.pipelines.workspace import Held, Workspace, open_workspace, storage_faults

Batches = Iterable[tuple[str, Rows]]  # Each with the name of its table; the main one has none.


def classify(
    inputs: Inputs,
    out: StrPath | None = None,
    *,
    model: StrPath | None = None,
    overwrite: bool = False,
    load: bool = True,
    **options: Any,
) -> Table:
    """Classify the sources of images or of a store, and write the catalogue if `out` is given.

    `options` are the command's, with underscores, and `client` for a Dask client. The table's
    attributes `components` and `fields` are the two tables that are written beside it. With
    `load=False` the catalogue is never held in memory, and the table counts each label.
    """
    settings, resources = split_options(options)
    network, items = load_model(model), as_list(inputs)
    job = Job(settings, resources.tile, for_store=False, model=network.folder if model else None)
    about_model = {"model": f"{model or 'shipped'} ({network.fingerprint})"}
    columns = COLUMNS | STORE_COLUMNS | SIDE_COLUMNS
    columns |= {
        registry.probability_name(c): registry.probability_column(c) for c in classes_of(network)
    }
    with storage_faults(out or "the catalogue"), ExitStack() as stack:
        path = locate(out or Path(stack.enter_context(TemporaryDirectory())) / "unwritten.fits")
        check_suffix(path)
        beside = SIDE_TABLES if path.suffix.lower() != ".reg" else ()
        outputs = [path, *(path.with_suffix(f".{name}{path.suffix}") for name in beside)]
        survey, pieces = None, dict[str, Held]()
        if any(is_named(item) and is_store(locate(item)) for item in items):
            from rgscale.store.read import Store

            if len(items) > 1 or settings != Settings():
                raise RgscaleError(
                    "A store's sources are already found. Give one store, with no other input and "
                    "no finder option."
                )
            store = Store(locate(items[0]))
            key = digest(about_model, store.path)
            workspace = stack.enter_context(open_workspace(outputs, key, overwrite))
            job = replace(job, parts=workspace.parts)
            pieces = {(piece := digest(key, stamp(store.path / "zarr.json"))): {}}
            batches = _classify_store(store, job, piece, resources, columns)
            provenance = store.provenance | about_model
        else:
            surveying = survey_images(items, outputs, job, resources, overwrite, about_model)
            survey = stack.enter_context(surveying)
            workspace, provenance, pieces = survey.workspace, survey.provenance, survey.pieces
            columns |= {name: about for name, (_, about) in survey.sources.input_columns.items()}
            batches = survey.sources.batches()
        remote = is_remote(path) and Path(stack.enter_context(TemporaryDirectory()))
        spools, counts = _spooled(batches, remote or workspace.staging)
        table = _result(spools, columns, provenance) if load else _census(counts)
        if out:
            _publish(spools, columns, provenance, remote or workspace.staging, workspace, pieces)
    if survey:
        survey.check_complete(table)
    return table


def _spooled(batches: Batches, folder: Path) -> tuple[dict[str, Spool], Counter[str]]:
    spools = {name: Spool(folder / f"spool-{name}") for name in ("", *SIDE_TABLES)}
    counts: Counter[str] = Counter()
    for name, rows in batches:
        spools[name].add({n: v for n, v in rows.items() if n not in STORE_COLUMNS or n == "fold"})
        counts.update([] if name else rows["label"].tolist())
    return spools, counts


def _census(counts: Mapping[str, int]) -> Table:
    return Table({"label": list(counts), "count": list(counts.values())})


def _result(
    spools: dict[str, Spool], columns: dict[str, Column], provenance: dict[str, Any]
) -> Table:
    table = spools[""].table(columns, provenance)
    for name in SIDE_TABLES:
        setattr(table, name, spools[name].table(COLUMNS | SIDE_COLUMNS, provenance))
    return table


def _publish(
    spools: dict[str, Spool],
    columns: dict[str, Column],
    provenance: dict[str, Any],
    folder: Path,
    workspace: Workspace,
    pieces: Mapping[str, Held],
) -> None:
    staged = [folder / output.name for output in workspace.outputs]
    for (name, spool), path in zip(spools.items(), staged, strict=False):
        spool.write(path, COLUMNS | SIDE_COLUMNS if name else columns, provenance)
    workspace.publish(staged, pieces)


def _classify_store(
    store: Any, job: Job, key: str, resources: Resources, columns: dict[str, Column]
) -> Iterator[tuple[str, Rows]]:
    """Adds the store's own columns to `columns`."""
    from rgscale.store.write import CUTOUT_SHARD

    paths = [job.parts.part(key, n) for n in range(-(-store.count("cutouts") // CUTOUT_SHARD))]
    work = [
        partial(
            _classify_shard, job, store.path, slice(n * CUTOUT_SHARD, (n + 1) * CUTOUT_SHARD), path
        )
        for n, path in enumerate(paths)
        if not path.exists()
    ]
    with start_runner(resources, long_job=len(work) > 150) as runner:
        runner.run("Classifying", work)
    answers = concatenate([load_rows(path, "answers")[0] for path in paths]) if paths else {}
    columns |= {n: about for n, about in store.columns("sources").items() if n not in COLUMNS}
    given = "input_label"
    while given in columns:
        given = "input_" + given
    columns[given] = Column("The label that the store holds")
    for rows in store.batches("sources"):
        rows |= {given: rows.pop("label")} if "label" in rows else {}
        rows |= class_columns(rows, answers, load_model(job.model))
        yield "", in_order(rows) | rows
    for name in SIDE_TABLES:
        yield from ((name, rows) for rows in store.batches(f"tables/{name}"))


def _classify_shard(job: Job, store: Path, span: slice, part: Path) -> None:
    from rgscale.store.read import open_cutouts

    for path in (job.parts.manifest, store, job.model):
        check_sees(path)
    network = load_model(job.model)
    stamps = take(open_cutouts(store, network.architecture.view.needs), span)
    save_rows(part, answers=network.assess(stamps))
