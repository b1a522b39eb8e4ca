"""Writing files so that a crash leaves the old one or the new one, and never half of either."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rgscale.core.errors import RgscaleError
from rgscale.core.rows import Rows


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A free name beside `path`. The file or folder made there replaces `path` on success."""
    staged = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield staged
        if staged.is_dir() and path.exists():
            old = path.rename(staged.with_name(".old" + staged.name))
            staged.rename(path)
            remove(old)
        else:
            os.replace(staged, path)
    finally:
        remove(staged)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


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
    with np.load(path) as arrays:
        names = [name for name in arrays.files if name.startswith(table + ".")]
        return {name.split(".", 1)[1]: arrays[name] for name in names}
