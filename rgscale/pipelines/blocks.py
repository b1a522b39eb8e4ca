"""The units that turn parts into blocks: the output's rows, in order and each only once."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgscale.core.files import load_rows, save_rows
from rgscale.core.flags import Flag
from rgscale.core.rows import Rows, best_of_each, count, take_or_blank
from rgscale.core.sheet import Sheet
from rgscale.finding.sightings import first_sightings, flaws
from rgscale.io.sky import unit_vectors
from rgscale.pipelines.job import check_sees

BLOCK_ROWS = 2**13
_RANKED_BY = ("ra", "dec", "size", "margin", "beam_major", "flags", "rms", "field", "n_components")


class Part(NamedTuple):
    path: Path
    field: int  # Its piece's place in the output.
    rows: int
    first_cutout: int
    cutouts: int
    on_sky: bool = False  # Whether it is of a field that others may overlap.

    def sheet(self) -> Sheet:
        check_sees(self.path)
        rows, components = load_rows(self.path, "rows", "components")
        rows["cutout_index"][rows["cutout_index"] >= 0] += self.first_cutout
        return Sheet(rows | {"field": np.full(count(rows), self.field)}, components)


def write_fields_block(own: Sequence[Part], neighbours: Sequence[Part], block: Path) -> None:
    """`own`, less the sources that another field shows better."""
    sheet = Sheet.joined([part.sheet() for part in own])
    placed = np.isin(sheet.rows["field"], [part.field for part in own if part.on_sky])
    placed &= np.isfinite(sheet.rows["ra"])
    if len({part.field for part in (*own, *neighbours) if part.on_sky}) > 1:
        others = (part.sheet() for part in neighbours)
        seen = Sheet.joined([_slim(sheet.take(placed)), *(_slim(other) for other in others)])
        islands = {
            "row": seen.owners(),
            "point": _points(seen.components),
            "reach": seen.components["reach"],
        }
        kept = np.ones(len(placed), bool)
        kept[placed] = first_sightings(seen.rows, _points(seen.rows), islands)[: placed.sum()]
        sheet = sheet.take(kept)
    _save_block(block, sheet)


def scatter(parts: Sequence[Part], out: Path) -> list[int]:
    """File a catalogue's rows by the block that they belong in. Returns those blocks."""
    sheet = Sheet.joined([part.sheet() for part in parts])
    numbers, tables = sheet.rows["row"] // BLOCK_ROWS, {}
    for number in (blocks := np.unique(numbers).tolist()):
        tables[f"rows{number}"], tables[f"components{number}"] = sheet.take(numbers == number)
    save_rows(out, **tables)
    return list(blocks)


def write_rows_block(
    scattered: Sequence[Path], blank: Sheet, number: int, total: int, block: Path
) -> None:
    """One row for each of a catalogue's positions, from the field that shows it best."""
    names = f"rows{number}", f"components{number}"
    sheet = Sheet.joined([blank, *(Sheet(*load_rows(path, *names)) for path in scattered)])
    place = sheet.rows["row"] - number * BLOCK_ROWS
    best = best_of_each(place, *flaws(sheet.rows, _points(sheet.rows), place))
    chosen = np.full(min(BLOCK_ROWS, total - number * BLOCK_ROWS), -1)
    chosen[place[best]] = best
    rows = take_or_blank(sheet.rows, chosen)
    rows["flags"][chosen < 0], rows["cutout_index"][chosen < 0] = Flag.OUTSIDE, -1
    _save_block(block, Sheet(rows, sheet.take(best).components))


def _save_block(path: Path, sheet: Sheet) -> None:
    """`keys` lets the client find repeats across blocks without holding their text."""
    keys = {name: _hashes(sheet.rows[name]) for name in ("source_id", "name")}
    keys |= {name: sheet.rows[name] for name in ("separation",) if name in sheet.rows}
    save_rows(path, rows=sheet.rows, components=sheet.components, keys=keys)


def _hashes(texts: np.ndarray) -> np.ndarray:
    digests = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8) for text in texts.tolist()
    )
    return np.frombuffer(b"".join(each.digest() for each in digests), np.uint64) * (texts != "")


def _slim(sheet: Sheet) -> Sheet:
    sheet = sheet.take(np.isfinite(sheet.rows["ra"]))
    islands = {name: sheet.components[name] for name in ("ra", "dec", "reach")}
    return Sheet({name: sheet.rows[name] for name in _RANKED_BY}, islands)


def _points(rows: Rows) -> np.ndarray:
    return unit_vectors(rows["ra"], rows["dec"])
