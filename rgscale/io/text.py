"""Text tables as source finders, VizieR, spreadsheets and people write them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from astropy.table import Column, Table

from rgscale.core.errors import RgscaleError

SEPARATORS = ("\t", ";", ",", "|", " ")
HEADER_LINES = 1000
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "--", "-"}
_UNIT = re.compile(r"\[.*\]|-*|deg(rees?)?|rad|arc(sec|min)|[mu]?jy(/beam)?|h:m:s|d:m:s", re.I)
_CODE = re.compile(r"[-+]?(0\d+|\d{19,})|.*_.*")  # Reads as a number, but would lose digits.


def parse_text(text: str, is_header: Callable[[Sequence[str]], bool]) -> Table | None:
    """The table under the first line that `is_header` accepts, or None if there is none."""
    lines = re.split(r"\r\n|\r|\n", text)
    for start, line in enumerate(lines[:HEADER_LINES]):
        for separator in SEPARATORS:
            names = next(
                _split([re.sub("^#+", lambda hashes: " " * len(hashes[0]), line)], separator)
            )
            if not is_header(names):
                continue
            try:
                return _table(names, lines, start, separator)
            except RgscaleError:
                # A title or comment can name the columns too, so look for a header below it.
                below = parse_text("\n".join(lines[start + 1 : start + 30]), is_header)
                if below is None:
                    raise
                return parse_text("\n" * (start + 1) + "\n".join(lines[start + 1 :]), is_header)
    return None


def _split(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    kept = (line + "\n" for line in lines)
    for cells in csv.reader(kept, delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _table(names: list[str], lines: list[str], start: int, separator: str) -> Table:
    numbers = [n for n in range(start + 1, len(lines)) if not lines[n].lstrip().startswith("#")]
    rows: list[list[str]] = []
    units = [""] * len(names)
    for number, cells in zip(numbers, _split([lines[n] for n in numbers], separator), strict=False):
        if not any(cells) or cells == names:
            continue
        if not rows and _is_units(cells):
            if any(cell.strip("-") for cell in cells):
                units = (cells + units)[: len(names)]
            continue
        if separator == " " and len(cells) != len(names):
            cells = _fixed_width(lines[number], lines[start], len(names)) or cells
        if any(cells[len(names) :]) or len(cells) < (len(names) if separator == " " else 2):
            raise RgscaleError(
                f"line {number + 1} has {len(cells)} values under {len(names)} column names. "
                "Correct or delete that line, or save the table as CSV."
            )
        rows.append((cells + [""] * len(names))[: len(names)])
    table = Table()
    for index, name in enumerate(names):
        cells = [row[index] for row in rows]
        if name or any(cells):
            column = Column(_typed(cells), name or f"column_{index + 1}")
            column.meta["unit_text"] = units[index].strip("[]")
            table.add_column(column, rename_duplicate=True)
    return table


def _is_units(cells: list[str]) -> bool:
    known = [cell for cell in cells if cell and _UNIT.fullmatch(cell)]
    has_number = any(re.match(r"[-+]?\.?\d", cell) for cell in cells)
    return not has_number and 2 * len(known) >= sum(map(bool, cells))


def _fixed_width(line: str, header: str, count: int) -> list[str] | None:
    """Selavy aligns values under the right end of their names, and leaves some blank."""
    ends = [match.end() for match in re.finditer(r"[^\s#]\S*", header)][:-1]
    if len(ends) + 1 != count or any(line[end : end + 1].strip() for end in ends):
        return None
    return [line[start:end].strip() for start, end in pairwise([0, *ends, len(line)])]


def _typed(cells: list[str]) -> np.ndarray:
    if not any(_CODE.fullmatch(cell) for cell in cells):
        numbers = ["nan" if cell.lower() in MISSING else cell for cell in cells]
        exact_as_float = not any(cell.lstrip("+-").isdigit() and len(cell) > 15 for cell in cells)
        for kind in (np.int64, np.float64) if exact_as_float else (np.int64,):
            try:
                return np.array(numbers, kind)
            except ValueError:
                continue
    return np.array(cells, str)
