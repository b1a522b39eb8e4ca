"""From a labelled store to examples."""

import hashlib
import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from rgscale.core.columns import CLASSES, SUPPLIED, column_suffix
from rgscale.core.errors import RgscaleError, listed, naming
from rgscale.core.rows import Rows, count, take
from rgscale.core.stamps import FEATURES, PAPER_SIDE, SCALARS
from rgscale.io.labels import known_class
from rgscale.io.sky import unit_vectors
from rgscale.store.read import Store
from rgscale.training.examples import Examples
from rgscale.training.grid import GridFile
from rgscale.training.split import TEST, VALIDATION, split_galaxies, turn_taking_folds

log = logging.getLogger(__name__)

READ_AT_ONCE = 256


def load_examples(
    store: Store, grid: GridFile, trained_classes: tuple[str, ...] = ()
) -> tuple[dict[str, Examples], Rows, str]:
    """Examples that stream from the store, a table of their splits, and a digest of their content.

    The examples are keyed by validation fold under `cross_validate`, and otherwise by "".
    """
    rows = store.labelled()
    with naming(store.name):
        rows = take(rows, rows["cutout_index"] >= 0)
        classes = _classes(rows["label"], grid.classes, trained_classes)
        stamps = store.cutouts(("cutout", "neighbours", "mask", *SCALARS))
        stamps |= {name: stamps[name][:] for name in SCALARS}
        prints = _fingerprints(stamps["cutout"], rows["cutout_index"])
        beam = np.sqrt(rows["beam_major"] * rows["beam_minor"])
        width = beam * PAPER_SIDE / stamps["beam_pixels"][rows["cutout_index"]]
        pairs = np.concatenate([_copies(prints), _neighbours(rows, width)])
        folds, names = rows.get("fold", np.full(count(rows), "")), rows["name"].tolist()
        splits = {}
        for turn in turn_taking_folds(folds, grid.test_fold) if grid.cross_validate else [""]:
            chosen = {VALIDATION: turn or grid.validation_fold, TEST: grid.test_fold}
            splits[turn] = split_galaxies(
                rows["label"], folds, pairs, names, chosen, grid.split_seed
            )
    labels = np.array([classes.index(label) for label in rows["label"].tolist()])
    features = np.column_stack([_feature(rows, name) for name in FEATURES])
    about = {"beam": beam, "frequency": rows["frequency"], "beams": rows["size_deconv"] / beam}
    table = {name: rows[name] for name in ("source_id", "name", "label")}
    content = hashlib.sha256(repr((classes, store.provenance["settings"])).encode())
    for turn, split in splits.items():
        column = table["split" + f"_{turn}" * bool(turn)] = np.full(count(rows), "dropped", "U10")
        for name, galaxies in split.items():
            column[galaxies] = name
        content.update(column.tobytes())
    for values in (prints, labels, features):
        content.update(values.tobytes())
    shared = stamps, rows["cutout_index"], classes, labels, features, about
    return (
        {turn: Examples(*shared, split) for turn, split in splits.items()},
        table,
        content.hexdigest(),
    )


def in_memory(folds: dict[str, Examples], names: set[str], budget: float) -> dict[str, Examples]:
    """The examples with their own cutouts loaded, if the named arrays fit in `budget` bytes."""
    examples = next(iter(folds.values()))
    stamps = {name: examples.stamps[name] for name in names}
    each = sum(array.dtype.itemsize * np.prod(array.shape[1:]) for array in stamps.values())
    if each * len(examples.rows) > budget:
        log.info("The cutouts are too large to hold in memory, so trials read them from the store.")
        return folds
    stamps, rows = take(stamps, examples.rows), np.arange(len(examples.rows))
    return {turn: replace(own, stamps=stamps, rows=rows) for turn, own in folds.items()}


def _classes(
    labels: np.ndarray, declared: list[str] | None, trained: tuple[str, ...]
) -> tuple[str, ...]:
    found = set(labels.tolist())
    allowed = tuple(dict.fromkeys(known_class(name) or name for name in declared or ()))
    if not allowed and found & set(trained):
        allowed = trained
    if allowed and (unknown := found - set(allowed)):
        raise RgscaleError(
            f"unknown label {listed(map(repr, sorted(unknown)))}: the classes are "
            f"{listed(allowed)}. Correct the labels, or list every class under `classes` in a grid."
        )
    classes = allowed or (
        *(name for name in CLASSES if name in found),
        *sorted(found - set(CLASSES)),
    )
    if len(found) < 2:
        raise RgscaleError(f"it has only the class {listed(found)}. Label at least two classes.")
    suffix, uses = Counter(map(column_suffix, classes)).most_common(1)[0]
    if uses > 1:
        alike = listed(repr(name) for name in classes if column_suffix(name) == suffix)
        raise RgscaleError(f"the labels {alike} differ only in punctuation. Respell them.")
    return classes


def _feature(rows: Rows, name: str) -> np.ndarray:
    supplied = rows.get(SUPPLIED + name, rows[name])
    return np.where(np.isnan(supplied), rows[name], supplied)


def _fingerprints(cutouts: Any, indices: np.ndarray) -> np.ndarray:
    """Equal for copies of a cutout, even turned or mirrored ones."""
    prints = []
    for start in range(0, len(indices), READ_AT_ONCE):
        for cutout in cutouts[indices[start : start + READ_AT_ONCE]]:
            prints.append(hashlib.sha256(np.sort(cutout[cutout > 0]).tobytes()).hexdigest()[:24])
    return np.array(prints)


def _copies(prints: np.ndarray) -> np.ndarray:
    kinds = np.unique(prints, return_inverse=True)[1]
    return KDTree(kinds[:, None]).query_pairs(0.5, output_type="ndarray")


def _neighbours(rows: Rows, width: np.ndarray) -> np.ndarray:
    placed = np.flatnonzero(np.isfinite(rows["cutout_ra"] + rows["cutout_dec"]))
    points = unit_vectors(rows["cutout_ra"], rows["cutout_dec"])
    pairs = placed[KDTree(points[placed]).query_pairs(width.max(), output_type="ndarray")]
    distance = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return pairs[distance <= width[pairs].max(axis=1)]
