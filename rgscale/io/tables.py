"""Users' tables, in any format, as plain columns."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy import units
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from rgscale.core.columns import Column
from rgscale.core.errors import RgscaleError, naming
from rgscale.core.rows import Rows
from rgscale.io.text import MISSING, parse_text

MAX_BYTES = 2 * 2**30
_ENDINGS = ("", "deg", "degree", "degrees", "j2000", "j2000deg", "2000", "icrs", "degcont", "rad")
RA = (*("ra" + end for end in _ENDINGS), "rightascension", "rahms", "rahmscont", "alphaj2000")
DEC = (
    *(start + end for end in _ENDINGS for start in ("dec", "de")),
    *("declination", "decdms", "decdmscont", "deltaj2000"),
)
_FORMATS = {
    "fits": (".fits", ".fit", ".fts", ".fits.gz"),
    "votable": (".xml", ".vot", ".votable"),
    "parquet": (".parquet",),
    "ascii.ecsv": (".ecsv",),
}
_SEXAGESIMAL = re.compile(r"([-+]?)(\d+)[hd°: ]+(\d+)[m'′: ]*(\d+\.?\d*)?[s\"″]?")  # noqa: RUF001


@dataclass(frozen=True)
class UserTable:
    path: Path
    rows: Rows
    columns: dict[str, Column]

    def find(self, aliases: Sequence[str]) -> str | None:
        return find_name(list(self.rows), aliases)

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Right ascension and declination in degrees; NaN where a row gives none."""
        with naming(self.path):
            return self._degrees(RA, 15, 360), self._degrees(DEC, 1, 90)

    def _degrees(self, aliases: Sequence[str], sexagesimal: int, limit: int) -> np.ndarray:
        name = self.find(aliases)
        if name is None:
            return np.full(len(next(iter(self.rows.values()))), np.nan)
        values = self.rows[name]
        unit = self.columns[name].unit.lower() or "rad" * _key(name).endswith("rad")
        factor = {"rad": np.degrees(1), "h": 15, "hourangle": 15}.get(unit, 1.0)
        if values.dtype.kind == "U":
            cells = enumerate(values.tolist(), 1)
            values = np.array([_angle(cell, sexagesimal, factor, name, n) for n, cell in cells])
        else:
            values = values * factor
        if len(beyond := np.flatnonzero(abs(values) > limit)):
            raise RgscaleError(
                f"{name} is {values[beyond[0]]:g} in row {beyond[0] + 1}. Give up to {limit} deg."
            )
        return values.astype(float)


def find_name(names: Sequence[str], aliases: Sequence[str]) -> str | None:
    """The name that matches the earliest alias, whatever its case and punctuation."""
    by_key = {_key(name): name for name in reversed(names)}
    return next((by_key[_key(alias)] for alias in aliases if _key(alias) in by_key), None)


def has_positions(names: Sequence[str]) -> bool:
    return bool(find_name(names, RA) and find_name(names, DEC))


def read_positions(path: Path) -> UserTable:
    return read_table(path, has_positions, "ra and dec")


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool], needs: str) -> UserTable:
    """`is_header` says whether names include the columns that `needs` describes."""
    with naming(path), warnings.catch_warnings(action="ignore", category=AstropyWarning):
        table = _load(path, is_header)
        if table is None or not is_header(table.colnames):
            raise RgscaleError(f"its columns do not include {needs}. Name them so in its header.")
        rows, columns = {}, {}
        for name, column in table.columns.items():
            values = _plain(column)
            unit = str(column.unit or column.meta.get("unit_text", "")).strip("-")
            about = Column(column.description or "", unit, column.meta.get("ucd", ""))
            flat = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
            for index, part in enumerate(flat, 1):
                # A store keeps each column in a folder of its name.
                safe = re.sub(r"[/\\]|^\.+|^__", "_", name) + f"_{index}" * (len(flat) > 1)
                while safe in rows:
                    safe += "_"
                rows[safe], columns[safe] = part, about
        return UserTable(path, rows, columns)


def _load(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
    name = path.name.lower()
    kind = next((kind for kind, suffixes in _FORMATS.items() if name.endswith(suffixes)), None)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RgscaleError(f"it is over {MAX_BYTES >> 30} GiB. Keep only the columns you need.")
        if kind is None:
            return parse_text(path.read_text("utf-8-sig"), is_header)
        if kind == "votable":
            return Table.read(path, format=kind, use_names_over_ids=True, table_id=0)
        return Table.read(path, format=kind)
    except UnicodeError as error:
        raise RgscaleError("it is not UTF-8 text. Save it as CSV in UTF-8, or as FITS.") from error
    except (OSError, ValueError, TypeError, KeyError, csv.Error, units.UnitsError) as error:
        cause = getattr(error, "strerror", None) or f"it is not a readable {kind or 'text'} table"
        raise RgscaleError(f"{cause}. Check the path, or save the table again.") from error


def _plain(column: np.ndarray) -> np.ndarray:
    """Numbers, booleans or text, with a gap as NaN or as empty text."""
    values, gaps = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    whole = values.dtype.kind in "iub"
    if values.dtype.kind == "f" or (whole and gaps.any() and (abs(values[~gaps]) < 2**53).all()):
        return np.where(gaps, np.nan, values)
    if whole and not gaps.any():
        return values.astype(values.dtype.newbyteorder("="))
    text = np.array([str(value).strip() for value in values.flat], str).reshape(values.shape)
    return np.where(gaps, "", text)


def _key(name: str) -> str:
    return re.sub(r"^col_|[\W_]", "", name.lower())


def _angle(cell: str, sexagesimal: int, factor: float, name: str, row: int) -> float:
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").strip()
    if text.lower() in MISSING:
        return np.nan
    if match := _SEXAGESIMAL.fullmatch(text):
        whole, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        in_degrees = text.lstrip("+-0123456789")[0] in "d°"
        if max(minutes, seconds) <= 60:
            size = (whole + minutes / 60 + seconds / 3600) * (1 if in_degrees else sexagesimal)
            return -size if match[1] == "-" else size
    try:
        return float(text.rstrip("°")) * factor
    except ValueError:
        raise RgscaleError(
            f"{name} is {cell!r} in row {row}. Give decimal degrees, or a form like 12:30:49.4."
        ) from None
