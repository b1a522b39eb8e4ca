"""The catalogue as an Astropy table, and in each file format."""

import json
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits, votable
from astropy.table import Table

from rgscale.core.columns import Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically
from rgscale.core.rows import Rows

# A spreadsheet would run these; a signed number or a sexagesimal angle is not among them.
_FORMULA = re.compile(r"[=@\t\r]|[-+].*[(|!]", re.S)


def as_table(rows: Rows, columns: Mapping[str, Column], provenance: Mapping[str, Any]) -> Table:
    table = Table(rows, meta=dict(provenance), copy=False)
    for name, column in table.columns.items():
        about = columns[name]
        column.description = about.description or None
        column.unit = units.Unit(about.unit, parse_strict="silent") if about.unit else None
        if about.ucd:
            column.meta["ucd"] = about.ucd
    return table


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise RgscaleError(f"{path}: --out must be a file that ends in {', '.join(_WRITERS)}.")


def write_table(table: Table, path: Path) -> None:
    with atomically(path) as staged, warnings.catch_warnings():
        for category in (units.UnitsWarning, votable.exceptions.VOWarning):
            warnings.simplefilter("ignore", category)
        _WRITERS[path.suffix.lower()](table, staged)


def _write_fits(table: Table, path: Path) -> None:
    plain = _with_text(table, _ascii)
    plain.meta = {}
    plain.rename_columns(plain.colnames, [_ascii(name)[:68] for name in plain.colnames])
    hdu = fits.table_to_hdu(plain, name="SOURCES")
    for index, column in enumerate(table.columns.values(), 1):
        for keyword, text in (("TCOMM", column.description), ("TUCD", column.meta.get("ucd"))):
            if text:
                hdu.header[f"{keyword}{index}"] = _ascii(text)
    for key, value in table.meta.items():
        if key == "inputs":
            for file in value:
                hdu.header.add_history(_ascii(f"input: {file}"))
        else:
            hdu.header[key.upper()] = _ascii(_as_text(value))
    hdu.writeto(path)


def _write_votable(table: Table, path: Path) -> None:
    document = votable.from_table(table)
    for key, value in table.meta.items():
        document.resources[0].infos.append(votable.tree.Info(name=key, value=_as_text(value)))
    document.to_xml(str(path), tabledata_format="binary2")


def _write_csv(table: Table, path: Path) -> None:
    def as_text(text: str) -> str:
        return "'" + text if _FORMULA.match(text) else text

    plain = _with_text(table, as_text)
    plain.rename_columns(plain.colnames, [as_text(name) for name in plain.colnames])
    with path.open("w", encoding="utf-8", newline="") as file:
        plain.write(file, format="ascii.csv")


def _with_text(table: Table, change: Callable[[str], str]) -> Table:
    plain = table.copy(copy_data=False)
    for name, column in table.columns.items():
        if column.dtype.kind == "U":
            plain.replace_column(name, np.array([change(text) for text in column.tolist()], str))
    return plain


def _ascii(text: str) -> str:
    return re.sub(r"[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


_WRITERS: dict[str, Callable[[Table, Path], None]] = {
    ".fits": _write_fits,
    ".xml": _write_votable,
    ".vot": _write_votable,
    ".csv": _write_csv,
    ".ecsv": lambda table, path: table.write(path, format="ascii.ecsv"),
    ".parquet": lambda table, path: table.write(path, format="parquet"),
}
