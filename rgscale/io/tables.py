"""Users' tables, in any format, as batches of plain columns."""

import csv
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from rgscale.core.columns import Column
from rgscale.core.errors import RgscaleError, naming
from rgscale.core.rows import Rows, concatenate
from rgscale.io.table_formats import IsHeader, Stream, open_stream

_DAMAGE = (OSError, EOFError, ValueError, TypeError, KeyError, IndexError, csv.Error, zlib.error)


@dataclass(frozen=True)
class UserTable:
    path: Path
    columns: dict[str, Column]
    stream: Stream

    def batches(self) -> Iterator[Rows]:
        """At least one, though it may have no rows."""
        tables = self.stream()
        while True:
            with _reading(self.path):
                table = next(tables, None)
                if table is None:
                    return
                rows = {name: values for name, values, _ in _flattened(table)}
            yield rows

    @cached_property
    def rows(self) -> Rows:
        return concatenate(list(self.batches()))

    def find(self, aliases: Sequence[str]) -> str | None:
        return find_name(list(self.columns), aliases)


def find_name(names: Sequence[str], aliases: Sequence[str]) -> str | None:
    """The name that matches the earliest alias, whatever its case and punctuation."""
    by_key = {key_of(name): name for name in reversed(names)}
    return next((by_key[key_of(alias)] for alias in aliases if key_of(alias) in by_key), None)


def key_of(name: str) -> str:
    return re.sub(r"^col_|[\W_]", "", name.lower())


def read_table(path: Path, is_header: IsHeader, needs: str) -> UserTable:
    """`is_header` says whether names include the columns that `needs` describes."""
    with _reading(path):
        stream = open_stream(path, is_header)
        if stream is None or not is_header((first := next(stream())).colnames):
            raise RgscaleError(f"its columns do not include {needs}. Name them so in its header.")
        return UserTable(path, {name: about for name, _, about in _flattened(first)}, stream)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with naming(path), warnings.catch_warnings(action="ignore", category=AstropyWarning):
        try:
            yield
        except UnicodeError as error:
            raise RgscaleError(
                "it is not UTF-8 text. Save it as CSV in UTF-8, or as FITS."
            ) from error
        except (*_DAMAGE, units.UnitsError, fits.VerifyError) as error:
            cause = getattr(error, "strerror", None) or "it is not a readable table"
            raise RgscaleError(f"{cause}. Check the path, or save the table again.") from error


def _flattened(table: Table) -> Iterator[tuple[str, np.ndarray, Column]]:
    taken = set()
    for name, column in table.columns.items():
        values = _plain(column)
        unit = str(column.unit or column.meta.get("unit_text", "")).strip("-")
        about = Column(str(column.description or ""), unit, str(column.meta.get("ucd", "")))
        flat = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
        for index, part in enumerate(flat, 1):
            # A store keeps each column in a folder of its name.
            safe = re.sub(r"[/\\]|^\.+|^__", "_", name) + f"_{index}" * (len(flat) > 1)
            while safe in taken:
                safe += "_"
            taken.add(safe)
            yield safe, part, about


def _plain(column: Any) -> np.ndarray:
    """Numbers that every format holds, booleans or text, with a gap as NaN or as empty text."""
    values, gaps = np.asarray(column), np.ma.getmaskarray(column)
    kind, size = values.dtype.kind, values.dtype.itemsize
    # In FITS, whether a column may have gaps is known from its header, so every batch agrees.
    may_gap = hasattr(column, "mask")
    if kind == "f" or (kind in "iub" and may_gap and size < 8):
        return np.where(gaps, np.nan, values).astype("f4" if kind == "f" and size <= 4 else "f8")
    if kind in "iub" and not may_gap and (kind, size) != ("u", 8):
        return values.astype(bool if kind == "b" else f"i{max(size * (1 + (kind == 'u')), 2)}")
    if kind == "S":
        values = np.char.decode(values, errors="replace")
    elif kind != "U":
        values = np.array([str(value) for value in values.flat], str).reshape(values.shape)
    return np.where(gaps, "", np.strings.strip(values))
