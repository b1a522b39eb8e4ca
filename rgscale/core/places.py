"""Files by path, or by `s3://` URL. A URL becomes an object with the same methods as a path."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, cast

from rgscale.core.errors import RgscaleError

StrPath = str | os.PathLike[str]
# A server that does not answer must end the run soon, and listings must show other writers.
_S3 = {
    "use_listings_cache": False,
    "config_kwargs": {"connect_timeout": 5, "read_timeout": 30, "retries": {"max_attempts": 1}},
}


def locate(name: StrPath) -> Path:
    """Absolute, since workers may have another working folder."""
    text = os.fspath(name) if isinstance(name, os.PathLike) else str(name)
    if not (scheme := re.match(r"(\w{2,})://", text)):
        return Path(os.path.abspath(text))
    if scheme[1] != "s3":
        raise RgscaleError(f"{text}: only s3:// URLs can be read. Download it first.")
    from upath import UPath

    return cast(Path, UPath(text.rstrip("/"), **cast(Any, _S3)))


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def file_system(path: Path) -> Any:
    """The fsspec file system of a remote path."""
    return cast(Any, path).fs


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def stamp(path: Path) -> str:
    """Changes whenever the file, or any file of the folder, does. Empty if there is none."""
    if is_remote(path):
        found = file_system(path).find(str(path), detail=True)
        return digest([(at["size"], at["ETag"]) for _, at in sorted(found.items())]) * bool(found)
    if not os.path.exists(path):
        return ""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return digest([(about.st_size, about.st_mtime_ns) for about in map(os.stat, files)])
