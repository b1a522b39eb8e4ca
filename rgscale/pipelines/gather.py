"""From parts to one table of sources."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgscale.core.columns import COLUMNS, SIDE_TABLES, STORE_COLUMNS, Column
from rgscale.core.files import load_table
from rgscale.core.flags import Flag
from rgscale.core.rows import Rows, best_of_each, concatenate, count, take, take_or_blank
from rgscale.core.stamps import FEATURES
from rgscale.io.tables import UserTable
from rgscale.pipelines.units import BATCH, ROWS, batch_part


@dataclass
class Gathered:
    rows: Rows
    columns: dict[str, Column]
    beside: dict[str, Rows]
    results: Rows  # One row for each cutout; empty if there are none.
    batches: list[tuple[Path, int]]  # The parts that hold the cutouts, with how many each.


def gather(pieces: Sequence[Path], catalogue: UserTable | None, as_given: bool) -> Gathered:
    tables, batches, cutouts = [], [], 0
    for piece in pieces:
        rows, total = load_table(piece / ROWS, "rows"), count(load_table(piece / ROWS, "boxes"))
        rows["cutout_index"][rows["cutout_index"] >= 0] += cutouts
        tables.append(rows)
        for batch in range(math.ceil(total / BATCH)):
            batches.append((batch_part(piece, batch), min(BATCH, total - batch * BATCH)))
        cutouts += total
    rows = concatenate(tables)
    results = concatenate([load_table(part, "results") for part, _ in batches]) if batches else {}
    if catalogue:
        rows = _in_catalogue_order(rows, count(catalogue.rows))
    if as_given or not catalogue:
        rows |= {name: _made_unique(rows[name]) for name in ("source_id", "name")}
    if catalogue:
        rows["is_primary"] = np.zeros(count(rows), bool)
        rows["is_primary"][best_of_each(rows["source_id"], rows["separation"])] = True
        rows["is_primary"] &= np.isfinite(rows["separation"])
    features = {name: results.get(name, np.empty(0, np.float32)) for name in FEATURES}
    rows |= take_or_blank(features, rows["cutout_index"])
    rows["flags"][(rows["cutout_index"] >= 0) & np.isnan(rows["bent"])] |= Flag.EMPTY_MASK.value
    beside = {
        name: concatenate([load_table(piece / ROWS, name) for piece in pieces])
        for name in SIDE_TABLES
    }
    beside["components"] = take(
        beside["components"], np.isin(beside["components"]["source_id"], rows["source_id"])
    )
    columns = {name: about for name, about in (COLUMNS | STORE_COLUMNS).items() if name in rows}
    gathered = Gathered({name: rows[name] for name in columns}, columns, beside, results, batches)
    if catalogue:
        _keep_input_columns(gathered, catalogue)
    return gathered


def _in_catalogue_order(rows: Rows, total: int) -> Rows:
    """One row for each position, from the field that shows it best."""
    flaws = (rows["flags"] & flag.value for flag in (Flag.OUTSIDE, Flag.NO_EMISSION, Flag.EDGE))
    best = best_of_each(rows["row"], *flaws, rows["rms"])
    chosen = np.full(total, -1)
    chosen[rows["row"][best]] = best
    ordered = take_or_blank(rows, chosen)
    ordered["flags"][chosen < 0], ordered["cutout_index"][chosen < 0] = Flag.OUTSIDE, -1
    return ordered


def _made_unique(names: np.ndarray) -> np.ndarray:
    """Copies of one image or one row would otherwise share a name."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names.tolist():
        seen[name] += bool(name)
        unique.append(f"{name}-{seen[name]}" if seen[name] > 1 else name)
    return np.array(unique, str)


def _keep_input_columns(gathered: Gathered, catalogue: UserTable) -> None:
    # FITS ignores case, and a model's classes or a label table may add columns later.
    taken = {*COLUMNS, *STORE_COLUMNS, "source"}
    for name, values in catalogue.rows.items():
        free = name
        while free.lower() in taken or free.lower().startswith(("p_", "manual_")):
            free = "input_" + free
        taken.add(free.lower())
        gathered.rows[free], gathered.columns[free] = values, catalogue.columns[name]
