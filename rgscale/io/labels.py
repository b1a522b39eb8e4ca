"""Class labels: from folder names, FRGMRC file names or a table."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.columns import SUPPLIED
from rgscale.core.errors import RgscaleError, listed
from rgscale.core.rows import Rows, count, take_or_blank
from rgscale.core.stamps import FEATURES
from rgscale.io.positions import find_positions, has_positions
from rgscale.io.sky import unit_vectors
from rgscale.io.tables import UserTable, find_name, read_table
from rgscale.io.text import MISSING

log = logging.getLogger(__name__)

LABEL = ("label", "class", "classification", "morphology", "type")
FILE = ("file", "filename", "filepath", "path", "image")
MATCH_BEAMS = 3
MATCHED_BY = ("source_id", "name", "file", "cutout_ra", "cutout_dec", "beam_major", "size")
_KNOWN = {
    "Compact": ("compact", "comp"),
    "FRI": ("fri", "fr1"),
    "FRII": ("frii", "fr2"),
    "Bent": ("bent", "bentnat", "bentwat", "nat", "wat"),
}
_SPELLINGS = {spelling: label for label, spellings in _KNOWN.items() for spelling in spellings}
_YES_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def known_class(text: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"[\s_.-]", "", text.lower()))


def read_labels(
    path: Path, column: str | None = None, positions: str | None = None
) -> tuple[Rows, UserTable]:
    """Each row's label, fold, file, position and any features, and the table itself."""
    aliases = (column,) if column else LABEL

    def is_header(names: Sequence[str]) -> bool:
        return bool(
            find_name(names, aliases)
            and (find_name(names, (*FILE, "source_id")) or has_positions(names, positions))
        )

    table = read_table(path, is_header, f"{aliases[0]} with either file or ra and dec")
    ra, dec = np.full((2, count(table.rows)), np.nan)
    if has_positions(list(table.columns), positions):
        ra, dec = find_positions(table, positions).of(table.rows)
    rows = {
        "label": _one_spelling(_text(table, aliases)),
        "fold": np.char.lower(_text(table, ("fold", "split"))),
        "file": _text(table, FILE),
        "source_id": _text(table, ("source_id",)),
        "ra": ra,
        "dec": dec,
    }
    for feature in FEATURES:
        if table.find([feature]):
            rows[SUPPLIED + feature] = _numbers(table, feature)
    return rows, table


def labels_from_paths(files: np.ndarray) -> np.ndarray:
    """An FRGMRC name's class, or else the folder's where files lie in several. May be empty."""
    paths = [Path(file).absolute() for file in files]
    folders = {path.parent for path in paths}
    by_folder = len({folder.name for folder in folders}) > 1
    labels = []
    for path in paths:
        prefix = re.match(r"([A-Za-z_]+)_\d", path.name)
        named = (prefix and known_class(prefix[1])) or known_class(path.parent.name)
        labels.append(named or path.parent.name * by_folder)
    return _one_spelling(np.array(labels, str))


def join_labels(sources: Rows, labels: Rows, table: UserTable, by_file: np.ndarray) -> Rows:
    """The label columns for each source. Sources marked `by_file` are a whole cutout file."""
    matches = _match_files(sources["file"], by_file, labels["file"], table.path.parent)
    by_id = {name: n for n, name in enumerate(sources["source_id"].tolist()) if name}
    for row, name in enumerate(labels["source_id"].tolist()):
        matches[row] = [by_id[name]] if name in by_id else matches[row]
    unplaced = np.flatnonzero([not found for found in matches])
    for row, found in zip(
        unplaced.tolist(), _match_positions(sources, labels, unplaced), strict=True
    ):
        matches[row] = found
    chosen = np.full(count(sources), -1)
    unmatched, conflicts = [], set()
    for row, found in enumerate(matches):
        if labels["label"][row] and not found:
            unmatched.append(str(labels["file"][row]) or f"row {row + 1}")
        for source in found:
            earlier = labels["label"][chosen[source]] if chosen[source] >= 0 else ""
            if not earlier:
                chosen[source] = row
            elif labels["label"][row] not in ("", earlier):
                conflicts.add(source)
    chosen[sorted(conflicts)] = -1
    if unmatched:
        log.warning("%s: labels that match no source: %s", table.path, listed(unmatched))
    if conflicts:
        names = listed(sources["name"][sorted(conflicts)])
        log.warning(
            "%s: sources left unlabelled, since their labels conflict: %s", table.path, names
        )
    joined = take_or_blank(labels, chosen)
    del joined["file"], joined["source_id"]
    for axis in ("ra", "dec"):
        own = sources[f"cutout_{axis}"]
        joined[f"cutout_{axis}"] = np.where(np.isnan(own), joined.pop(axis), own)
    return joined


def _match_files(
    files: np.ndarray, by_file: np.ndarray, names: np.ndarray, folder: Path
) -> list[list[int]]:
    """A name is a path from the table's folder, or the end of just one input's path."""
    exact, by_ending = {}, defaultdict(list)
    for source in np.flatnonzero(by_file).tolist():
        path = Path(files[source]).absolute()
        exact[os.path.realpath(path)] = [source]
        for ending in _endings(path.parts):
            by_ending[ending].append(source)
    matches = []
    for name in names.tolist():
        given = PurePosixPath(name.replace("\\", "/"))
        found = exact.get(os.path.realpath(os.path.join(str(folder), given))) if name else []
        if found is None:
            found = next((by_ending[end] for end in _endings(given.parts) if end in by_ending), [])
        matches.append(found if len(found) == 1 else [])
    return matches


def _endings(parts: Sequence[str]) -> Iterable[str]:
    path = re.sub(r"(\.(png|fits?|fts|fz|gz))+$", "", "/".join(parts).lower()).split("/")
    return ("/".join(path[start:]) for start in range(len(path)))


def _match_positions(sources: Rows, labels: Rows, rows: np.ndarray) -> list[list[int]]:
    """The nearest cutout centre, within a few beams or half the source's size."""
    matches: list[list[int]] = [[] for _ in rows]
    placed = np.flatnonzero(np.isfinite(sources["cutout_ra"]))
    given = np.flatnonzero(np.isfinite(labels["ra"][rows] + labels["dec"][rows]))
    if len(placed):
        tree = KDTree(unit_vectors(sources["cutout_ra"][placed], sources["cutout_dec"][placed]))
        distances, nearest = tree.query(unit_vectors(labels["ra"], labels["dec"])[rows[given]])
        reach = np.fmax(MATCH_BEAMS * sources["beam_major"], sources["size"] / 2)
        for row, distance, source in zip(given, distances, placed[nearest], strict=True):
            matches[row] = [int(source)] * bool(distance <= reach[source])
    return matches


def _text(table: UserTable, aliases: Sequence[str]) -> np.ndarray:
    name = table.find(aliases)
    values = table.rows[name].tolist() if name else [""] * count(table.rows)
    cells = (f"{value:.15g}" if isinstance(value, float) else str(value) for value in values)
    return np.array(["" if cell.lower() in MISSING else cell for cell in cells], str)


def _numbers(table: UserTable, feature: str) -> np.ndarray:
    cells = [_YES_NO.get(cell.lower(), cell) for cell in _text(table, [feature]).tolist()]
    try:
        return np.array([cell.replace(",", ".") or "nan" for cell in cells], np.float32)
    except ValueError as error:
        raise RgscaleError(f"{table.path}: {feature} must hold numbers ({error}).") from error


def _one_spelling(labels: np.ndarray) -> np.ndarray:
    """The four classes by their own names, and any other by its commonest letter case."""
    common = reversed(Counter(labels.tolist()).most_common())
    spelling = {label.lower(): known_class(label) or label for label, _ in common}
    return np.array([spelling[label.lower()] for label in labels.tolist()], str)
