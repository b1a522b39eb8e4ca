"""From a command's inputs to a list of image files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rgscale.core.errors import RgscaleError
from rgscale.core.places import StrPath, file_system, is_remote, locate

_FITS = (".fits", ".fit", ".fts")
IMAGE_SUFFIXES = (".png", ".fz", *_FITS, *(suffix + ".gz" for suffix in _FITS))
PARTS_SUFFIX = ".parts"


def is_named(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(item, "protocol")


def list_images(inputs: Iterable[StrPath], ignored: Iterable[Path] = ()) -> list[Path]:
    """Each file once, in the order given. Folders are searched in depth, less `ignored`."""
    skipped = set(map(_real, ignored))
    found: dict[str, Path] = {}
    for item in inputs:
        for path in _listed(locate(str(item)[1:])) if str(item).startswith("@") else [locate(item)]:
            if not path.is_dir():
                found.setdefault(_real(path), path)
                continue
            files = [pair for pair in _walk(path) if pair[0] not in skipped]
            if not files:
                raise RgscaleError(f"{path}: this folder holds no FITS or PNG image. Give another.")
            for real, file in files:
                found.setdefault(real, file)
    if not found:
        raise RgscaleError("No input was given. Name an image, a folder or @list.txt.")
    return list(found.values())


def _real(path: Path) -> str:
    return str(path) if is_remote(path) else os.path.realpath(path)


def _listed(listing: Path) -> Iterator[Path]:
    """A relative path counts from the working folder, or else from the list's own."""
    try:
        lines = listing.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise RgscaleError(f"{listing}: {error.strerror}. Check the list's path.") from error
    for line in (os.path.expanduser(line.strip().strip("\"'")) for line in lines):
        if "\0" in line:
            raise RgscaleError(f"{listing}: this is not UTF-8 text. Save it as that.")
        if line and not line.startswith("#"):
            path = locate(line)
            here = is_remote(path) or os.path.exists(path)
            yield path if here or not (listing.parent / line).exists() else listing.parent / line


def _walk(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each image, with the name that it has whatever links lead to it."""
    real = _real(folder)
    if is_remote(folder):
        for key in sorted(file_system(folder).find(real)):
            parts = f"s3://{key}".removeprefix(real).strip("/").split("/")
            if not any(map(_is_ours, parts)) and key.lower().endswith(IMAGE_SUFFIXES):
                yield f"s3://{key}", folder.joinpath(*parts)
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_ours(entry.name):
            continue
        own = os.path.realpath(entry) if entry.is_symlink() else os.path.join(real, entry.name)
        if not entry.is_dir():
            yield from [(own, folder / entry.name)] * entry.name.lower().endswith(IMAGE_SUFFIXES)
        elif not Path(real).is_relative_to(own):
            yield from _walk(folder / entry.name)


def _is_ours(name: str) -> bool:
    return name.startswith(".") or name.endswith((PARTS_SUFFIX, ".zarr", ".masks.fits"))


def is_store(path: Path) -> bool:
    return path.suffix == ".zarr" or (not is_remote(path) and (path / "zarr.json").is_file())
