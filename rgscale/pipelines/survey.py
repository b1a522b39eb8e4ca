"""What `classify` and `preprocess` do alike, from options to gathered sources."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from rgscale import __version__
from rgscale.cluster.runner import Runner, start_runner
from rgscale.core.errors import IncompleteError, RgscaleError
from rgscale.core.places import digest, is_remote, locate, stamp
from rgscale.core.settings import Resources, Settings
from rgscale.io.given import write_given
from rgscale.io.images import is_png
from rgscale.io.inputs import is_named, list_images
from rgscale.io.positions import read_positions
from rgscale.models.saved import load_finder
from rgscale.pipelines.chain import Chain
from rgscale.pipelines.gather import Gathered, gather
from rgscale.pipelines.job import Job
from rgscale.pipelines.targets import file_targets
from rgscale.pipelines.workspace import GIVEN, Held, Workspace, open_workspace

NAMED_INPUTS = 100  # In the provenance. The table of fields has them all.
Sources = TypeVar("Sources")


@dataclass(frozen=True)
class Survey(Generic[Sources]):
    """`sources` has the output's `batches`, and the `columns` that are not rgscale's own."""

    sources: Sources
    provenance: dict[str, Any]
    pieces: dict[str, Held]
    failures: list[str]
    runner: Runner
    workspace: Workspace

    def check_complete(self, result: object) -> None:
        if self.failures:
            done, failed = self.provenance["n_inputs"], len(self.failures)
            summary = f"The output holds {done} of {done + failed} inputs. These failed:"
            raise IncompleteError(summary, self.failures, result)


def split_options(options: dict[str, Any]) -> tuple[Settings, Resources]:
    options = {name: value for name, value in options.items() if value is not None}
    options |= {
        name: locate(options[name]) for name in ("catalogue", "noise_map") if name in options
    }
    options |= {"finder": load_finder(options["finder"]).folder} if "finder" in options else {}
    where = {field.name for field in fields(Resources)}
    return (
        Settings(**{name: value for name, value in options.items() if name not in where}),
        Resources(**{name: value for name, value in options.items() if name in where}),
    )


@contextmanager
def survey_images(
    inputs: list[Any],
    outputs: list[Path],
    job: Job,
    resources: Resources,
    overwrite: bool,
    more: dict[str, Any],
) -> Iterator[Survey[Gathered]]:
    """Run the chain. The caller writes and publishes `outputs`. `more` joins the key."""
    settings = job.settings
    tables = [path for path in (settings.catalogue, settings.noise_map) if path]
    named, given = list(filter(is_named, inputs)), [item for item in inputs if not is_named(item)]
    files = list_images(named, [*outputs, *tables]) if named or not given else []
    _check_inputs(files, tables, outputs, settings)
    positions = settings.catalogue and read_positions(settings.catalogue, settings.position_columns)
    used = {k: str(v) if is_named(v) else v for k, v in asdict(settings).items()}
    if settings.finder:
        used["finder"] = f"{settings.finder.name} ({load_finder(settings.finder).fingerprint})"
    provenance = {"creator": f"rgscale {__version__}", **more, "settings": used}
    key = digest(provenance, job.every_source, [stamp(path) for path in tables])
    with open_workspace(outputs, key, overwrite) as workspace, warnings.catch_warnings():
        parts = workspace.parts
        files += [write_given(item, parts.folder / GIVEN) for item in given]
        zones = file_targets(positions, parts.targets) if positions else {}
        job = replace(job, parts=parts, zones=frozenset(zones))
        chain, total = Chain(job, workspace, files), sum(zones.values())
        with start_runner(resources, chain.is_long(total)) as runner:
            chain.run(runner)
            if not chain.pieces:
                raise RgscaleError("\n".join(chain.failures))
            done = [file for held in chain.pieces.values() for file in held]
            provenance |= {"n_inputs": len(done), "inputs": done[:NAMED_INPUTS]}
            table = positions.table if positions else None
            sources = gather(job, chain.summaries, table, total, runner, workspace.staging)
            yield Survey(sources, provenance, chain.pieces, chain.failures, runner, workspace)


def _check_inputs(
    files: list[Path], tables: list[Path], outputs: list[Path], settings: Settings
) -> None:
    for out in (out for out in outputs if out.exists()):
        for file in files + tables:
            local = not (is_remote(out) or is_remote(file))
            if (file.exists() and file.samefile(out)) if local else str(file) == str(out):
                raise RgscaleError(f"{out} is also an input. Choose another --out.")
    for option in ("catalogue", "finder"):
        if getattr(settings, option) and (png := next(filter(is_png, files), None)):
            raise RgscaleError(f"{png}: a PNG is a cutout. Leave it out, or drop --{option}.")
