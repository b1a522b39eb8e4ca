"""`OUT.parts/`: finished units, and the record of what the output holds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rgscale.core.errors import FatalError, RgscaleError, is_full, is_of_storage
from rgscale.core.files import move, refuse_existing, remove, save_json
from rgscale.core.places import digest, is_remote, stamp
from rgscale.io.inputs import PARTS_SUFFIX
from rgscale.pipelines.lock import LOCK, exclusively

MANIFEST, GIVEN = "manifest.json", "given"

# A piece is one field, or one batch of cutout files. This maps each of its files to their stamps.
Held = dict[str, str]


class Summary(NamedTuple):
    """A finished piece."""

    key: str
    sizes: list[tuple[int, int]]  # The rows and the cutouts of each part.
    footprint: list[float] | None  # Only a field on the sky has one.
    notes: Mapping[str, Sequence[str]]  # What had to be assumed, by file.


class Parts(NamedTuple):
    """Where things lie in the folder."""

    folder: Path
    key: str  # Of the settings and the model.

    @property
    def manifest(self) -> Path:
        return self.folder / MANIFEST

    @property
    def targets(self) -> Path:
        return self.scratch("targets") / self.key

    def key_of(self, held: Held) -> str:
        return digest(self.key, held)

    def part(self, key: str, number: int) -> Path:
        return self.folder / key / f"part-{number}.npz"

    def field(self, key: str) -> Path:
        return self.folder / key / "field.zarr"

    def scratch(self, key: str) -> Path:
        return self.folder / "scratch" / key

    def seal(self, summary: Summary) -> Summary:
        save_json(self.folder / f"{summary.key}.json", summary)
        return summary

    def summary(self, key: str) -> Summary:
        return Summary(*json.loads((self.folder / f"{key}.json").read_bytes()))

    def finished(self) -> set[str]:
        sealed = (path for path in self.folder.iterdir() if path.name != MANIFEST)
        return {path.stem for path in sealed if path.suffix == ".json"}


class Workspace:
    def __init__(self, outputs: Sequence[Path], parts: Parts, overwrite: bool) -> None:
        """The first of `outputs` is the main one."""
        self.outputs, self.parts = outputs, parts
        manifest = json.loads(parts.manifest.read_bytes()) if parts.manifest.exists() else {}
        # Killed while its outputs were going into place: whichever are there are its own.
        publishing = bool(manifest) and "outputs" not in manifest
        self.sealed: dict[str, Held] = {}
        for output in [] if publishing else outputs:
            if manifest.get("outputs", {}).get(output.name) != stamp(output):
                refuse_existing(output, overwrite)
        if overwrite:
            for key in manifest.get("pieces", {}):
                remove(parts.folder / f"{Path(key).name}.json")
                remove(parts.folder / Path(key).name)
        elif outputs[0].exists() and manifest["key"] != parts.key:
            raise RgscaleError(
                f"{outputs[0]} was made with other settings or another model. Change --out, or "
                "give --overwrite."
            )
        elif outputs[0].exists() or (publishing and manifest["key"] == parts.key):
            self.sealed = manifest["pieces"]
        if overwrite or not manifest:
            save_json(parts.manifest, {})
        remove(self.staging)

    @property
    def staging(self) -> Path:
        return self.parts.scratch("staging")

    @contextmanager
    def publishing(self, pieces: Mapping[str, Held]) -> Iterator[None]:
        """Put the outputs in place within this. They are recorded, and unused parts dropped."""
        manifest = {"key": self.parts.key, "pieces": pieces}
        save_json(self.parts.manifest, manifest)
        yield
        stamps = {output.name: stamp(output) for output in self.outputs}
        save_json(self.parts.manifest, manifest | {"outputs": stamps})
        for path in list(self.parts.folder.iterdir()):
            if path.name not in (MANIFEST, LOCK, GIVEN) and path.stem not in pieces:
                remove(path)

    def publish(self, staged: Sequence[Path], pieces: Mapping[str, Held]) -> None:
        """The main output goes last, so that it never stands beside older side tables."""
        with self.publishing(pieces):
            for source, output in reversed(list(zip(staged, self.outputs, strict=True))):
                move(source, output)


@contextmanager
def open_workspace(outputs: Sequence[Path], key: str, overwrite: bool) -> Iterator[Workspace]:
    parts = Parts(outputs[0].with_name(outputs[0].name + PARTS_SUFFIX), key)
    held = {path.name for path in parts.folder.iterdir()} if parts.folder.is_dir() else set()
    if held and not {MANIFEST, LOCK} & held:
        raise RgscaleError(f"{parts.folder} is in the way. Move it, or choose another --out.")
    with exclusively(parts.folder):
        try:
            yield Workspace(outputs, parts, overwrite)
        except RgscaleError:
            if not is_remote(parts.folder) and _is_unused(parts):
                remove(parts.folder)
            raise


def _is_unused(parts: Parts) -> bool:
    worked = any(path for path in parts.folder.rglob("*.npz") if "targets" not in path.parts[-3:])
    return not worked and not (parts.manifest.exists() and json.loads(parts.manifest.read_bytes()))


@contextmanager
def storage_faults(out: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_full(error):
            raise FatalError(
                f"The disk is full, or over its quota, while writing {out}. Free some space and "
                "run again: finished work is kept."
            ) from error
        if is_of_storage(error):
            raise FatalError(
                f"Storage failed while making {out}: {error}. Check the path, or for S3 the "
                "endpoint and the credentials, and run again: finished work is kept."
            ) from error
        raise
