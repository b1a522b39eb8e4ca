"""Writing files so that a crash leaves the old one or the new one, and never half of either."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rgscale.core.errors import RgscaleError
from rgscale.core.places import file_system, is_remote
from rgscale.core.rows import Rows, as_records


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A free local name. The file or folder made there replaces `path` on success."""
    if is_remote(path):
        with TemporaryDirectory() as folder:
            yield (staged := Path(folder) / path.name)
            move(staged, path)
        return
    staged = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield staged
        move(staged, path)
    finally:
        remove(staged)


def move(source: Path, target: Path) -> None:
    """In one step, but that a folder which is replaced is missing for a moment."""
    if is_remote(target):
        file_system(target).put_file(str(source), str(target))
    elif source.is_dir() and target.exists():
        old = target.rename(source.with_name(".old" + source.name))
        source.rename(target)
        remove(old)
    else:
        os.replace(source, target)


def copy_folder(source: Path, target: Path) -> None:
    """By hard links, or within the object store."""
    if is_remote(source):
        held = [f"s3://{key}" for key in file_system(source).find(str(source))]
        file_system(source).copy(held, [str(target) + at.removeprefix(str(source)) for at in held])
    else:
        shutil.copytree(source, target, copy_function=_link_or_copy, dirs_exist_ok=True)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileExistsError:  # The task is being run again.
        pass
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)


def remove(path: Path) -> None:
    if is_remote(path):
        if held := file_system(path).find(str(path)):
            file_system(path).rm(held)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)  # A task of a killed run may still be writing.
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise RgscaleError(
            f"{path} exists. Choose another name, or give --overwrite to replace it."
        )


def check_format(path: Path, kind: str, version: object, supported: int) -> None:
    if version != supported:
        raise RgscaleError(
            f"{path}: this {kind} has format {version}, and this rgscale reads format {supported}. "
            "Upgrade rgscale."
        )


def save_json(path: Path, value: Any) -> None:
    with atomically(path) as staged:
        staged.write_text(json.dumps(value, indent=2, default=str) + "\n")


def save_tables(path: Path, **tables: Rows) -> None:
    arrays: dict[str, Any] = {
        f"{table}.{name}": values for table, rows in tables.items() for name, values in rows.items()
    }
    with atomically(path) as staged:
        np.savez(staged, **arrays)


def load_table(path: Path, table: str) -> Rows:
    return load_tables(path, table)[0]


def load_tables(path: Path, *tables: str) -> list[Rows]:
    with path.open("rb") as file, np.load(file) as arrays:
        names = [name.split(".", 1) for name in arrays.files]
        return [{n: arrays[f"{t}.{n}"] for t, n in names if t == table} for table in tables]


def save_rows(path: Path, **tables: Rows) -> None:
    """Each table as one array of records, which is far quicker than an array for each column."""
    records: dict[str, Any] = {name: as_records(rows) for name, rows in tables.items() if rows}
    with atomically(path) as staged:
        np.savez(staged, **records)


def load_rows(path: Path, *tables: str) -> list[Rows]:
    """A table that is not there has no columns."""
    with path.open("rb") as file, np.load(file, max_header_size=2**22) as arrays:
        records: list[Any] = [arrays[name] if name in arrays else np.empty(0) for name in tables]
    return [{name: own[name].copy() for name in own.dtype.names or ()} for own in records]
