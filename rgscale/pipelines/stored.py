"""Classing the sources of a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgscale.cluster.runner import start_runner
from rgscale.core.columns import SIDE_TABLES, Column, unclaimed
from rgscale.core.errors import RgscaleError
from rgscale.core.files import load_rows, save_rows
from rgscale.core.places import digest, locate, stamp
from rgscale.core.rows import Rows, concatenate, take
from rgscale.core.settings import Resources, Settings
from rgscale.models.saved import Model, load_model
from rgscale.pipelines.classes import class_columns
from rgscale.pipelines.gather import in_order
from rgscale.pipelines.job import Job, check_sees
from rgscale.pipelines.survey import Survey
from rgscale.pipelines.workspace import open_workspace

if TYPE_CHECKING:  # Zarr takes long to import, and images do not need it.
    from rgscale.store.read import Store

MANY_SHARDS = 150  # From this on, a local job is given processes.


@dataclass(frozen=True)
class Classed:
    store: "Store"
    model: Model
    answers: Rows  # One row for each cutout; no columns if there are none.

    @property
    def columns(self) -> dict[str, Column]:
        given = {given_label(self.store): Column("The store's own label")}
        return self.store.columns("sources") | given

    def batches(self) -> Iterator[tuple[str, Rows]]:
        given = given_label(self.store)
        for rows in self.store.batches("sources"):
            rows |= {given: rows.pop("label")} if "label" in rows else {}
            rows |= class_columns(rows, self.answers, self.model)
            yield "", in_order(rows) | rows
        for name in SIDE_TABLES:
            yield from ((name, rows) for rows in self.store.batches(f"tables/{name}"))


def given_label(store: "Store") -> str:
    """The catalogue's column for the store's own labels."""
    return unclaimed("input_label", {name.lower() for name in store.columns("sources")})


@contextmanager
def classify_store(
    inputs: list[Any],
    outputs: list[Path],
    job: Job,
    resources: Resources,
    overwrite: bool,
    about_model: dict[str, Any],
) -> Iterator[Survey[Classed]]:
    """As `survey_images` does for images."""
    from rgscale.store.read import Store
    from rgscale.store.write import CUTOUT_SHARD

    if len(inputs) > 1 or job.settings != Settings():
        raise RgscaleError(
            "A store's sources are already found. Give one store, with no other input and no "
            "finder option."
        )
    store = Store(locate(inputs[0]))
    with open_workspace(outputs, digest(about_model, store.path), overwrite) as workspace:
        job = replace(job, parts=workspace.parts)
        piece = job.parts.key_of({str(store.path): stamp(store.path / "zarr.json")})
        starts = range(0, store.count("cutouts"), CUTOUT_SHARD)
        paths = [job.parts.part(piece, number) for number in range(len(starts))]
        work = [
            partial(_classify_shard, job, store.path, slice(start, start + CUTOUT_SHARD), path)
            for start, path in zip(starts, paths, strict=True)
            if not path.exists()
        ]
        with start_runner(resources, len(work) >= MANY_SHARDS) as runner:
            runner.run("Classifying", work)
            answers = concatenate([load_rows(at, "answers")[0] for at in paths]) if paths else {}
            sources = Classed(store, load_model(job.model), answers)
            yield Survey(
                sources, store.provenance | about_model, {piece: {}}, [], runner, workspace
            )


def _classify_shard(job: Job, store: Path, span: slice, part: Path) -> None:
    from rgscale.store.read import open_cutouts

    for path in (job.parts.manifest, store, job.model):
        check_sees(path)
    network = load_model(job.model)
    stamps = take(open_cutouts(store, network.architecture.view.needs), span)
    save_rows(part, answers=network.assess(stamps))
