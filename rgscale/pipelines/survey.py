"""What `classify` and `preprocess` do alike, from options to gathered sources."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from rgscale import __version__
from rgscale.cluster.runner import Runner, start_runner
from rgscale.core.errors import IncompleteError, RgscaleError
from rgscale.core.files import save_tables
from rgscale.core.settings import Resources, Settings
from rgscale.io.images import is_png
from rgscale.io.inputs import Inputs, list_images
from rgscale.io.tables import read_positions
from rgscale.pipelines.chain import Chain
from rgscale.pipelines.gather import Gathered, gather
from rgscale.pipelines.units import TARGETS, Job
from rgscale.pipelines.workspace import digest, open_workspace, stamp


@dataclass(frozen=True)
class Survey:
    sources: Gathered
    provenance: dict[str, Any]
    pieces: list[Path]
    failures: list[str]
    runner: Runner

    def check_complete(self, result: object) -> None:
        if self.failures:
            done, failed = len(self.provenance["inputs"]), len(self.failures)
            summary = f"The output holds {done} of {done + failed} inputs. These failed:"
            raise IncompleteError(summary, self.failures, result)


def split_options(options: dict[str, Any]) -> tuple[Settings, Resources]:
    for name in ("catalogue", "noise_map"):
        options = options | {name: absolute(options.get(name))}
    where = {field.name for field in fields(Resources)}
    return (
        Settings(**{name: value for name, value in options.items() if name not in where}),
        Resources(**{name: value for name, value in options.items() if name in where}),
    )


def absolute(path: Any) -> Any:
    """Workers may have another working folder."""
    return None if path is None else Path(os.path.abspath(path))


@contextmanager
def survey_images(
    inputs: Inputs,
    outputs: list[Path],
    job: Job,
    resources: Resources,
    overwrite: bool,
    more: dict[str, Any],
) -> Iterator[Survey]:
    """Run the chain. The caller writes `outputs`, which are then sealed. `more` joins the key."""
    settings = job.settings
    tables = [path for path in (settings.catalogue, settings.noise_map) if path]
    files = [absolute(file) for file in list_images(inputs, [*outputs, *tables])]
    for out in outputs:
        if out.exists() and any(file.exists() and file.samefile(out) for file in files + tables):
            raise RgscaleError(f"{out} is also an input. Choose another --out.")
    if settings.catalogue and (png := next(filter(is_png, files), None)):
        raise RgscaleError(
            f"{png}: a PNG has no sky coordinates. Leave it out, or drop --catalogue."
        )
    catalogue = read_positions(settings.catalogue) if settings.catalogue else None
    targets = dict(zip(("ra", "dec"), catalogue.positions(), strict=True)) if catalogue else None
    used = {k: str(v) if isinstance(v, Path) else v for k, v in asdict(settings).items()}
    provenance = {"creator": f"rgscale {__version__}", **more, "settings": used}
    key = digest(provenance, job.every_source, [stamp(path) for path in tables])
    with open_workspace(outputs, key, overwrite) as workspace, start_runner(resources) as runner:
        if targets:
            save_tables(workspace.folder / TARGETS, targets=targets)
        chain = Chain(job, workspace, runner)
        with warnings.catch_warnings():
            chain.run(files)
        if not chain.pieces:
            raise RgscaleError("\n".join(chain.failures))
        pieces = [workspace.folder / piece for piece in chain.pieces]
        provenance["inputs"] = [file for held in chain.pieces.values() for file in held]
        sources = gather(pieces, catalogue, settings.as_given)
        yield Survey(sources, provenance, pieces, chain.failures, runner)
        workspace.seal(chain.pieces)
