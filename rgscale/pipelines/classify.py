"""`rgscale classify`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from astropy.table import Table

from rgscale.core.columns import (
    COLUMNS,
    SIDE_COLUMNS,
    SIDE_TABLES,
    STORE_COLUMNS,
    Column,
    probability_column,
    probability_name,
)
from rgscale.core.places import StrPath, is_remote, locate
from rgscale.core.rows import Rows
from rgscale.io.catalogue import Spool, check_suffix
from rgscale.io.given import Inputs, as_list
from rgscale.io.inputs import is_named, is_store
from rgscale.models.saved import load_model
from rgscale.pipelines.classes import classes_of
from rgscale.pipelines.job import Job
from rgscale.pipelines.stored import classify_store
from rgscale.pipelines.survey import split_options, survey_images
from rgscale.pipelines.workspace import storage_faults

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
    from_store = any(is_named(item) and is_store(locate(item)) for item in items)
    with storage_faults(out or "the catalogue"), ExitStack() as stack:
        local = Path(stack.enter_context(TemporaryDirectory()))
        path = locate(out or local / "unwritten.fits")
        check_suffix(path)
        beside = SIDE_TABLES if path.suffix.lower() != ".reg" else ()
        outputs = [path, *(path.with_suffix(f".{name}{path.suffix}") for name in beside)]
        start: Any = classify_store if from_store else survey_images
        survey = stack.enter_context(start(items, outputs, job, resources, overwrite, about_model))
        columns = survey.sources.columns | COLUMNS | STORE_COLUMNS
        columns |= {probability_name(c): probability_column(c) for c in classes_of(network)}
        folder = local if is_remote(path) else survey.workspace.staging
        spools, counts = _spooled(survey.sources.batches(), folder)
        table = _result(spools, columns, survey.provenance) if load else _census(counts)
        if out:
            staged = [folder / output.name for output in outputs]
            for (name, spool), at in zip(spools.items(), staged, strict=False):
                spool.write(at, COLUMNS | SIDE_COLUMNS if name else columns, survey.provenance)
            survey.workspace.publish(staged, survey.pieces)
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
