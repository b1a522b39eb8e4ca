"""`OUT.parts/`: finished units, and the record of what the output holds."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rgscale.core.errors import RgscaleError
from rgscale.core.files import refuse_existing, remove, save_json
from rgscale.io.inputs import PARTS_SUFFIX

MANIFEST, LOCK = "manifest.json", "lock"

# A piece is a folder of parts: one field, or one batch of cutout files. It maps each of its
# input files to that file's stamp.
Pieces = dict[str, dict[str, str]]


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def stamp(path: Path) -> str:
    """Changes whenever the file, or any file of the folder, does. Empty if there is none."""
    if not os.path.exists(path):
        return ""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return digest([(file.stat().st_size, file.stat().st_mtime_ns) for file in files])


class Workspace:
    def __init__(self, outputs: Sequence[Path], key: str, overwrite: bool) -> None:
        """The first of `outputs` is the main one."""
        self.outputs, self.key, self.folder = outputs, key, _parts_folder(outputs[0])
        path = self.folder / MANIFEST
        manifest = json.loads(path.read_text()) if path.exists() else {}
        self.sealed: Pieces = {}
        for output in outputs:
            if manifest.get("outputs", {}).get(output.name) != stamp(output):
                refuse_existing(output, overwrite)
        if overwrite:
            for piece in manifest.get("pieces", {}):
                remove(self.folder / Path(piece).name)
        elif outputs[0].exists() and manifest["key"] != key:
            raise RgscaleError(
                f"{outputs[0]} was made with other settings. Change --out, or give --overwrite."
            )
        elif outputs[0].exists():
            self.sealed = manifest["pieces"]
        if overwrite or not manifest:
            save_json(path, {})

    def seal(self, pieces: Pieces) -> None:
        """Record the output that was just written, and drop the parts that it does not use."""
        stamps = {output.name: stamp(output) for output in self.outputs}
        manifest = {"key": self.key, "outputs": stamps, "pieces": pieces}
        save_json(self.folder / MANIFEST, manifest)
        for path in self.folder.iterdir():
            if path.name not in (MANIFEST, LOCK) and path.name not in pieces:
                remove(path)


@contextmanager
def open_workspace(outputs: Sequence[Path], key: str, overwrite: bool) -> Iterator[Workspace]:
    folder = _parts_folder(outputs[0])
    if folder.exists() and not {MANIFEST, LOCK} & set(os.listdir(folder)) and os.listdir(folder):
        raise RgscaleError(f"{folder} is in the way. Move it, or choose another --out.")
    with exclusively(folder):
        try:
            yield Workspace(outputs, key, overwrite)
        finally:
            unused = not any(folder.glob("*/*.npz")) and not _is_sealed(folder)
            if unused:
                remove(folder)


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise RgscaleError(
            f"Another run is writing {folder}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise RgscaleError(f"{folder}: {error.strerror}. Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()


def _is_sealed(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and bool(json.loads((folder / MANIFEST).read_text()))


def _parts_folder(out: Path) -> Path:
    return out.absolute().with_name(out.name + PARTS_SUFFIX)
