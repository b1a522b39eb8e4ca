"""From parts to the output's tables, a block at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rgscale.cluster.runner import Runner
from rgscale.core.columns import COLUMNS, SIDE_COLUMNS, STORE_COLUMNS, Column, unclaimed
from rgscale.core.files import load_rows
from rgscale.core.rows import Rows, batched, concatenate, count, rank_within, rebatched, take
from rgscale.core.sheet import Sheet
from rgscale.io.tables import UserTable
from rgscale.pipelines import blocks
from rgscale.pipelines.blocks import BLOCK_ROWS, Part
from rgscale.pipelines.job import Job
from rgscale.pipelines.workspace import Summary

BLOCK_PARTS = 256
NEAR_ARCSEC = 600  # A galaxy that straddles two fields may reach this far into a third.


class Gathered(NamedTuple):
    job: Job
    parts: list[Part]  # Every one, in the output's order.
    blocks: list[Path]
    catalogue: UserTable | None
    distinct_blocks: bool  # Whether each piece is a field whose duplicates have been dropped.

    @property
    def input_columns(self) -> dict[str, tuple[str, Column]]:
        """The catalogue's own, by their names in the output."""
        taken, renamed = {*COLUMNS, *STORE_COLUMNS, "source"}, {}
        for name, about in self.catalogue.columns.items() if self.catalogue else ():
            free = unclaimed(name, taken)
            taken.add(free.lower())
            renamed[free] = name, about
        return renamed

    @property
    def columns(self) -> dict[str, Column]:
        return {name: about for name, (_, about) in self.input_columns.items()}

    def sheets(self) -> Iterator[Sheet]:
        """The final rows and islands."""
        given = rebatched(self.catalogue.batches(), BLOCK_ROWS) if self.catalogue else None
        for group in [[block] for block in self.blocks] if self.distinct_blocks else [self.blocks]:
            counts, start = self._repeats(group), 0
            for block in group:
                sheet = Sheet(*load_rows(block, "rows", "components"))
                before = take(counts, slice(start, start := start + count(sheet.rows)))
                rows, components = self._finished(sheet, before)
                if given:
                    own = next(given)
                    rows |= {free: own[name] for free, (name, _) in self.input_columns.items()}
                yield Sheet(rows, components)

    def batches(self) -> Iterator[tuple[str, Rows]]:
        """Those of every table, each with its table's name. The main one has none."""
        for rows, components in self.sheets():
            yield from (("", rows), ("components", components))
        firsts = {part.field: part.path for part in reversed(self.parts)}
        for batch in batched(sorted(firsts), 1000):
            yield "fields", concatenate([load_rows(firsts[field], "fields")[0] for field in batch])

    def _repeats(self, group: Sequence[Path]) -> Rows:
        keys = concatenate([load_rows(block, "keys")[0] for block in group])

        def before(name: str, *costs: np.ndarray) -> np.ndarray:
            return rank_within(keys[name], *costs) * (keys[name] != 0)  # Blanks never repeat.

        if self.catalogue and not self.job.settings.as_given:
            return {"nearer": before("source_id", keys["separation"])}
        return {name: before(name) for name in ("source_id", "name")}

    def _finished(self, sheet: Sheet, before: Rows) -> tuple[Rows, Rows]:
        rows, listed = sheet.rows, before.pop("nearer", np.zeros(count(sheet.rows))) == 0
        # Copies of one image or one row would otherwise share a name.
        for name, earlier in before.items():
            if earlier.any():
                rows[name] = rows[name] + np.where(earlier, "-" + (earlier + 1).astype(str), "")
        if self.catalogue:
            rows["is_primary"] = listed & np.isfinite(rows["separation"])
        owners = sheet.owners()
        components = {"source_id": rows["source_id"][owners], "component": rank_within(owners) + 1}
        components |= {n: v for n, v in sheet.components.items() if n in COLUMNS | SIDE_COLUMNS}
        return in_order(rows), take(components, listed[owners])


def in_order(rows: Rows) -> Rows:
    """The declared columns, with each class's probability after `label`."""
    names = [name for name in COLUMNS | STORE_COLUMNS if name in rows]
    if "label" in rows:
        at = names.index("label") + 1
        names[at:at] = [name for name in rows if name.startswith("p_") and name not in COLUMNS]
    return {name: rows[name] for name in names}


def gather(
    job: Job,
    summaries: Sequence[Summary],
    catalogue: UserTable | None,
    total: int,
    runner: Runner,
    folder: Path,
) -> Gathered:
    """Have the blocks written into `folder`. `total` is the catalogue's length."""
    of_piece, cutouts = [], 0
    for field, summary in enumerate(summaries):
        of_piece.append(list[Part]())
        for number, (rows, own) in enumerate(summary.sizes):
            path = job.parts.part(summary.key, number)
            of_piece[-1].append(Part(path, field, rows, cutouts, own, bool(summary.footprint)))
            cutouts += own
    parts = [part for piece in of_piece for part in piece]
    if catalogue:
        groups = _grouped([[part] for part in parts], 2 * BLOCK_ROWS)
        units = _rows_blocks(groups, total, runner, folder)
    else:
        groups = _grouped(of_piece, BLOCK_ROWS)
        near = _neighbours(summaries)
        units = []
        for group in groups:
            own_fields = {part.field for part in group}
            others = sorted({other for field in own_fields for other in near(field)} - own_fields)
            around = [part for field in others for part in of_piece[field]]
            units.append(partial(blocks.write_fields_block, group, around))
    paths = [folder / f"block-{number}.npz" for number in range(len(units))]
    runner.run("Gathering", [partial(unit, path) for unit, path in zip(units, paths, strict=True)])
    distinct = not catalogue and all(summary.footprint for summary in summaries)
    return Gathered(job, parts, paths, catalogue, distinct)


def _grouped(runs: Sequence[list[Part]], rows: int) -> list[list[Part]]:
    groups, held = [list[Part]()], 0
    for run in runs:
        if held >= rows or len(groups[-1]) >= BLOCK_PARTS:
            groups, held = [*groups, []], 0
        groups[-1] += run
        held += sum(part.rows for part in run)
    return groups


def _rows_blocks(groups: list[list[Part]], total: int, runner: Runner, folder: Path) -> list[Any]:
    """A sort on disk: rows were done in the order of the sky, and go out in the input's."""
    paths = [folder / f"scattered-{number}.npz" for number in range(len(groups))]
    units = [partial(blocks.scatter, *pair) for pair in zip(groups, paths, strict=True)]
    holding = defaultdict(list)
    for path, numbers in zip(paths, runner.run("Sorting", units), strict=True):
        for number in numbers:
            holding[number].append(path)
    blank = groups[0][0].sheet().take(slice(0))
    numbers = range(max(-(-total // BLOCK_ROWS), 1))
    return [partial(blocks.write_rows_block, holding[n], blank, n, total) for n in numbers]


def _neighbours(summaries: Sequence[Summary]) -> Callable[[int], list[int]]:
    """The pieces whose footprints come near a piece's."""
    placed = np.flatnonzero([bool(summary.footprint) for summary in summaries])
    balls = np.array([summaries[n].footprint for n in placed.tolist()]).reshape(-1, 4)
    tree, widest = KDTree(balls[:, :3]), balls[:, 3].max(initial=0)

    def near(field: int) -> list[int]:
        if not (ball := summaries[field].footprint):
            return []
        reach = ball[3] + NEAR_ARCSEC
        found = np.array(tree.query_ball_point(ball[:3], reach + widest))
        close = np.linalg.norm(balls[found, :3] - ball[:3], axis=1) <= reach + balls[found, 3]
        return list(placed[found[close]].tolist())

    return near
