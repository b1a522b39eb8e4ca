"""The catalogue as an Astropy table, and as a file that is written a batch at a time."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from rgscale.core.columns import Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, load_rows, save_rows
from rgscale.core.rows import Rows, concatenate, count
from rgscale.io.writers import WRITERS


def as_table(rows: Rows, columns: Mapping[str, Column], provenance: Mapping[str, Any]) -> Table:
    table = Table(rows, meta=dict(provenance), copy=False)
    for name, column in table.columns.items():
        about = columns.get(name, Column(""))
        column.description = about.description or None
        column.unit = units.Unit(about.unit, parse_strict="silent") if about.unit else None
        if about.ucd:
            column.meta["ucd"] = about.ucd
    return table


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in WRITERS or path.is_dir():
        raise RgscaleError(f"{path}: --out must be a file that ends in {', '.join(WRITERS)}.")


class Spool:
    """Holds batches on disk, since a file's header needs their count and their widest text."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._spilled, self._latest = folder, 0, dict[str, np.ndarray]()
        self._types: dict[str, np.dtype] = {}
        self.count = 0

    def add(self, rows: Rows) -> None:
        if self._latest:
            save_rows(self._folder / f"{self._spilled}.npz", rows=self._latest)
            self._spilled += 1
        self._latest, self.count = rows, self.count + count(rows)
        for name, values in rows.items():
            self._types[name] = np.promote_types(self._types.get(name, values.dtype), values.dtype)

    def batches(self) -> Iterator[Rows]:
        for number in range(self._spilled + 1):
            last = number == self._spilled
            rows = self._latest if last else load_rows(self._folder / f"{number}.npz", "rows")[0]
            yield {name: rows[name].astype(kind, copy=False) for name, kind in self._types.items()}

    def table(self, columns: Mapping[str, Column], provenance: Mapping[str, Any]) -> Table:
        return as_table(concatenate(list(self.batches())), columns, provenance)

    def write(
        self, path: Path, columns: Mapping[str, Column], provenance: Mapping[str, Any]
    ) -> None:
        empty = {name: np.empty(0, kind) for name, kind in self._types.items()}
        _write(path, as_table(empty, columns, provenance), self.count, self.batches)


def write_table(table: Table, path: Path) -> None:
    rows = {name: np.asarray(column) for name, column in table.columns.items()}
    _write(path, table[:0], len(table), lambda: iter([rows]))


def _write(path: Path, empty: Table, rows: int, batches: Any) -> None:
    with atomically(path) as staged, staged.open("wb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        WRITERS[path.suffix.lower()](file, empty, rows, batches)
