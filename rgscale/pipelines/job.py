"""What every unit of a run knows, and how one input's failure is kept from ending the run."""

import socket
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from astropy.utils.exceptions import AstropyWarning

from rgscale.core.errors import FatalError, RgscaleError, is_full, is_of_storage
from rgscale.core.places import locate
from rgscale.core.settings import Settings
from rgscale.pipelines.workspace import Parts


@dataclass(frozen=True)
class Job:
    settings: Settings
    tile: int
    for_store: bool  # Keep the pictures; otherwise run the network.
    every_source: bool = False
    model: Path | None = None
    parts: Parts = Parts(Path(), "")  # noqa: RUF009
    zones: frozenset[int] = frozenset()  # Those that a catalogue has rows in.


class Failure(NamedTuple):
    message: str


def attempt(job: Job, files: Mapping[str, str], unit: Callable[..., Any], *arguments: Any) -> Any:
    """A unit as a worker is given it."""
    # Threads share the filters, so only the caller of the whole chain can restore them.
    warnings.filterwarnings("ignore", category=AstropyWarning)
    check_sees(job.parts.manifest)
    return contained(job, files, unit, *arguments)


def contained(job: Job, files: Mapping[str, str], unit: Callable[..., Any], *arguments: Any) -> Any:
    """The result of `unit(job, *arguments)`, or a `Failure`. `files` are its inputs' stamps."""
    try:
        return unit(job, *arguments)
    except Exception as error:
        if isinstance(error, FatalError) or is_full(error):
            raise
        needed = [job.model, job.settings.finder, job.settings.noise_map]
        for path in [*(locate(file) for file, stamp in files.items() if stamp), *needed]:
            check_sees(path)
        if isinstance(error, RgscaleError):
            return Failure(str(error))
        if is_of_storage(error) and not isinstance(error, OSError):
            raise
        cause = f"{type(error).__name__}: {error}"
        return Failure(f"{next(iter(files))}: {cause}. Run again to retry it.")


def check_sees(path: Path | None) -> None:
    """Otherwise a worker would blame each input in turn, or write to a disk of its own."""
    if path and not path.exists():
        raise FatalError(
            f"The worker on {socket.gethostname()} cannot see {path}. The inputs, the model and "
            "the output's folder must be at the same paths on every worker."
        )
