"""Which columns of a table are its positions, and what they say."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgscale.core.errors import RgscaleError, listed, naming
from rgscale.core.rows import Rows, count, take
from rgscale.io.sky import separation
from rgscale.io.tables import UserTable, find_name, key_of, read_table
from rgscale.io.text import MISSING

AGREE_ARCSEC = 2  # Two forms of one position differ only by rounding.
_ENDINGS = ("deg", "degree", "degrees", "degcont", "j2000deg", "", "j2000", "2000", "icrs", "rad")
RA = (*("ra" + end for end in _ENDINGS), "rightascension", "rahms", "rahmscont", "alphaj2000")
DEC = (
    *(start + end for end in _ENDINGS for start in ("dec", "de")),
    *("declination", "decdms", "decdmscont", "deltaj2000"),
)
_QUALIFIED = r"(?i)(\w+_)?(?:{})(_\w+)?"  # Such as host_ra or RA_radio.
_NOT_A_POSITION = re.compile(r"(?i)(^|_)(e|err|error|sigma|offset|off|pm|delta)(_|$)|1950")
_SEXAGESIMAL = re.compile(r"([-+]?)(\d+)[hd°: ]+(\d+)[m'′: ]*(\d+\.?\d*)?[s\"]?")  # noqa: RUF001


@dataclass(frozen=True)
class Positions:
    table: UserTable
    ra: str
    dec: str

    def of(self, rows: Rows, before: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Degrees; NaN where a row gives none. `before` rows came earlier."""
        with naming(self.table.path):
            return self._degrees(rows, self.ra, 15, before), self._degrees(
                rows, self.dec, 1, before
            )

    def _degrees(self, rows: Rows, name: str, sexagesimal: int, before: int) -> np.ndarray:
        values, limit = rows[name], 90 if sexagesimal == 1 else 360
        unit = self.table.columns[name].unit.lower() or "rad" * key_of(name).endswith("rad")
        factor = {"rad": np.degrees(1), "h": 15, "hourangle": 15}.get(unit, 1.0)
        if values.dtype.kind == "U":
            cells = enumerate(values.tolist(), before + 1)
            values = np.array([_angle(cell, sexagesimal, factor, name, n) for n, cell in cells])
        else:
            values = values.astype(float) * factor
        if len(beyond := np.flatnonzero(abs(values) > limit)):
            row = before + beyond[0] + 1
            raise RgscaleError(
                f"{name} is {values[beyond[0]]:g} in row {row}. Give up to {limit} deg."
            )
        return values


def has_positions(names: Sequence[str], chosen: str | None = None) -> bool:
    if chosen:
        return all(find_name(names, [name]) for name in _pair(chosen))
    return all(_candidates(names))


def read_positions(path: Path, chosen: str | None = None) -> Positions:
    """`chosen` is the value of --position-columns."""
    needs = " and ".join(_pair(chosen)) if chosen else "ra and dec, or those of --position-columns"
    return find_positions(
        read_table(path, lambda names: has_positions(names, chosen), needs), chosen
    )


def find_positions(table: UserTable, chosen: str | None) -> Positions:
    names = list(table.columns)
    if chosen:
        ra, dec = (n if n in names else find_name(names, [n]) or n for n in _pair(chosen))
        return Positions(table, ra, dec)
    ras, decs = _candidates(names)
    best = Positions(table, ras[0], decs[0])
    if len(ras) + len(decs) > 2:
        rows = next(table.batches())
        rows = take(rows, slice(None, None, count(rows) // 1000 + 1))
        others = [(ra, decs[0]) for ra in ras[1:]] + [(ras[0], dec) for dec in decs[1:]]
        if not all(_agree(best, Positions(table, *pair), rows) for pair in others):
            raise RgscaleError(
                f"{table.path}: its position could be in {listed(ras)} and {listed(decs)}, which "
                f"differ. Choose with --position-columns {ras[0]},{decs[0]}."
            )
    return best


def _agree(first: Positions, second: Positions, rows: Rows) -> bool:
    one, other = first.of(rows), second.of(rows)
    lost = np.isnan(one[0] + one[1]) & np.isfinite(other[0] + other[1])
    return not (lost | (separation(*one, *other) > AGREE_ARCSEC)).any()


def _pair(chosen: str) -> list[str]:
    names = [name.strip() for name in chosen.split(",")]
    if len(names) != 2 or not all(names):
        raise RgscaleError(f"--position-columns is {chosen!r}. Give two names, such as RA,DEC.")
    return names


def _candidates(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those with a usual name, the most precise first. Failing any, those with a qualifier."""
    keys = {name: key_of(name) for name in names}
    ras, decs = (
        sorted(
            (name for name in names if keys[name] in aliases), key=lambda n: aliases.index(keys[n])
        )
        or [
            name
            for name in names
            if re.fullmatch(_QUALIFIED.format(stems), name) and not _NOT_A_POSITION.search(name)
        ]
        for aliases, stems in ((RA, "ra|raj2000"), (DEC, "dec?|dec?j2000"))
    )
    return ras, decs


def _angle(cell: str, sexagesimal: int, factor: float, name: str, row: int) -> float:
    text = unicodedata.normalize("NFKC", cell.replace("\N{DOUBLE PRIME}", '"'))
    text = text.replace(",", ".").replace("\N{MINUS SIGN}", "-").strip()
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
