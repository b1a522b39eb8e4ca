"""Text tables as source finders, VizieR, spreadsheets and people write them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import IO

import numpy as np

from rgscale.core.errors import RgscaleError

SEPARATORS = ("\t", ";", ",", "|", " ")
HEADER_LINES, TRIED_LINES = 1000, 30
MAX_LINE = 2**20
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "--", "-"}
KINDS = (np.int64, np.float64, str)  # Each holds what the one before does.
_UNIT = re.compile(r"\[.*\]|-*|deg(rees?)?|rad|arc(sec|min)|[mu]?jy(/beam)?|h:m:s|d:m:s", re.I)
_CODE = re.compile(r"\n[-+]?(0\d+|\d{19,})\n|_")  # Reads as a number, but would lose digits.
_LONG = re.compile(r"\n[-+]?\d{16,}\n")
_TRIPLES = re.compile(
    r"(?<!\S)(\d\d?) +(\d\d?) +(\d\d?\.?\d*) +([-+]?\d\d?) +(\d\d?) +(\d\d?\.?\d*)(?!\S)"
)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: str
    line: int  # The header's, from 0.
    separator: str

    def rows(self, lines: Iterable[str], units: list[str]) -> Iterator[list[str]]:
        """The cells of each row of the whole file's `lines`. Any row of units goes to `units`."""
        count, started = len(self.names), False
        latest: tuple[int, str] | None = None

        def uncommented() -> Iterator[str]:
            nonlocal latest
            for number, line in islice(enumerate(lines, 1), self.line + 1, None):
                if not line.lstrip().startswith("#"):
                    latest = latest or (number, line)  # A quoted cell may run on.
                    yield line

        for cells in _split(uncommented(), self.separator):
            first, latest = latest or (0, ""), None
            if not any(cells) or cells == self.names:
                continue
            if not started and _is_units(cells):
                if any(cell.strip("-") for cell in cells):
                    units[:] = (cells + [""] * count)[:count]
                continue
            started = True
            yield cells if len(cells) == count else self._mended(cells, *first)

    def _mended(self, cells: list[str], number: int, line: str) -> list[str]:
        count, spaced = len(self.names), self.separator == " "
        if spaced and len(cells) == count + 4:  # As FIRST writes positions: 12 30 49.4 +12 23 28.
            cells = _TRIPLES.sub(r"\1:\2:\3 \4:\5:\6", line, count=1).split()
        elif spaced:
            cells = _fixed_width(line, self.header, count) or cells
        if any(cells[count:]) or len(cells) < (count if spaced else 2):
            raise RgscaleError(
                f"line {number} has {len(cells)} values under {count} column names. "
                "Correct or delete that line, or save the table as CSV."
            )
        return (cells + [""] * count)[:count]


def read_lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise RgscaleError(f"a line is over {MAX_LINE:,} characters. Put one row on each line.")
        yield line


def find_layout(lines: Iterable[str], is_header: Callable[[Sequence[str]], bool]) -> Layout | None:
    """The first line that `is_header` accepts and that the lines below fit, if there is one."""
    top, misfit = list(islice(lines, HEADER_LINES + TRIED_LINES)), None
    for number, line in enumerate(top[:HEADER_LINES]):
        bare = re.sub("^#+", lambda hashes: " " * len(hashes[0]), line)
        for separator in SEPARATORS:
            names = next(_split([bare], separator))
            if is_header(names) and not (misfit and number > misfit.line + TRIED_LINES):
                layout = Layout(names, line.rstrip(), number, separator)
                try:  # A title or comment can name the columns too.
                    list(layout.rows(top[: number + TRIED_LINES], []))
                    return layout
                except RgscaleError:
                    misfit = misfit or layout
    return misfit


def kind_of(cells: Sequence[str], least: int) -> int:
    """The first of `KINDS`, from `least` on, that holds the cells exactly."""
    text = "\n".join(["", *cells, ""])
    if least < len(KINDS) - 1 and not _CODE.search(text):
        for kind in range(least, 1 if _LONG.search(text) else 2):
            try:
                typed(cells, kind)
                return kind
            except ValueError:
                continue
    return len(KINDS) - 1


def typed(cells: Sequence[str], kind: int) -> np.ndarray:
    try:
        return np.array(cells, KINDS[kind])
    except ValueError:
        return np.array(["nan" if cell.lower() in MISSING else cell for cell in cells], KINDS[kind])


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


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
