"""From a command's inputs to a list of image files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rgscale.core.errors import RgscaleError

_FITS = (".fits", ".fit", ".fts")
IMAGE_SUFFIXES = (".png", ".fz", *_FITS, *(suffix + ".gz" for suffix in _FITS))
PARTS_SUFFIX = ".parts"

StrPath = str | os.PathLike[str]
Inputs = StrPath | Iterable[StrPath]


def as_list(inputs: Inputs) -> list[str]:
    items = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return [os.fspath(item) for item in items]


def list_images(inputs: Inputs, ignored: Iterable[Path | None] = ()) -> list[Path]:
    """Each file once, in the order given. Folders are searched in depth, less `ignored`."""
    skipped = {path.resolve() for path in ignored if path}
    found: dict[Path, Path] = {}
    for item in as_list(inputs):
        for path in _listed(Path(item[1:])) if item.startswith("@") else [Path(item)]:
            files = [path]
            if path.is_dir():
                files = [file for file in _walk(path) if file.resolve() not in skipped]
            if not files:
                raise RgscaleError(f"{path}: this folder holds no FITS or PNG image. Give another.")
            for file in files:
                found.setdefault(file.resolve(), file)
    if not found:
        raise RgscaleError("No input was given. Name an image, a folder or @list.txt.")
    return list(found.values())


def _listed(listing: Path) -> Iterator[Path]:
    """A relative path counts from the working folder, or else from the list's own."""
    try:
        lines = listing.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise RgscaleError(f"{listing}: {error.strerror}. Check the list's path.") from error
    for line in (line.strip().strip("\"'") for line in lines):
        if "\0" in line:
            raise RgscaleError(f"{listing}: this is not UTF-8 text. Save it as that.")
        if line and not line.startswith("#"):
            path = Path(os.path.expanduser(line))
            beside = listing.parent / path
            yield beside if not os.path.exists(path) and os.path.exists(beside) else path


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.suffix in (PARTS_SUFFIX, ".zarr"):
            continue
        if not path.is_dir():
            yield from [path] * path.name.lower().endswith(IMAGE_SUFFIXES)
        elif not folder.resolve().is_relative_to(path.resolve()):
            yield from _walk(path)


def is_store(path: Path) -> bool:
    return path.suffix == ".zarr" or (path / "zarr.json").is_file()
