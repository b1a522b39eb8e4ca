"""Train, validation and test sets that share no galaxy."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from rgscale.core.components import label_pairs
from rgscale.core.errors import RgscaleError, listed

log = logging.getLogger(__name__)

SPLITS = TRAIN, VALIDATION, TEST = "train", "validation", "test"
HELD_OUT_SHARE = 0.1
_ROLES = {
    TRAIN: ("", "train", "training"),
    VALIDATION: ("validation", "val", "valid", "dev"),
    TEST: ("test", "testing"),
}


def split_galaxies(
    labels: np.ndarray,
    folds: np.ndarray,
    pairs: np.ndarray,
    names: Sequence[str],
    chosen: dict[str, str | None],
    seed: int,
) -> dict[str, np.ndarray]:
    """`pairs` link copies and near neighbours; `chosen` may name the validation and test folds."""
    side = _sides_from_folds(folds, chosen)
    groups = label_pairs(len(labels), pairs)
    missing = [split for split in (TEST, VALIDATION) if SPLITS.index(split) not in side]
    _draw(side, missing, labels, groups, np.random.default_rng(seed))
    first, second = pairs.T
    dropped = np.union1d(first[side[first] < side[second]], second[side[second] < side[first]])
    if len(dropped):
        log.info(
            "Dropped %d training and %d validation galaxies that are copies or neighbours of a "
            "held-out one: %s",
            *(np.count_nonzero(side[dropped] == index) for index in (0, 1)),
            listed([names[index] for index in dropped], 5),
        )
    side[dropped] = -1
    for label in np.unique(labels).tolist():
        own = labels == label
        if lacking := [split for index, split in enumerate(SPLITS) if index not in side[own]]:
            raise RgscaleError(
                f"The class {label!r} is too small to split: its {own.sum()} galaxies, in "
                f"{len(set(groups[own]))} separate places, leave none for {lacking[0]}. Add more, "
                "correct its spelling or folds, or leave it out."
            )
    return {split: np.flatnonzero(side == index) for index, split in enumerate(SPLITS)}


def turn_taking_folds(folds: np.ndarray, test: str | None) -> list[str]:
    """The folds that can each validate in turn."""
    tested = _sides_from_folds(folds, {TEST: test}) == SPLITS.index(TEST)
    names = sorted(set(folds[~tested].tolist()) - {*_ROLES[TRAIN], *_ROLES[TEST]}, key=_natural)
    if len(names) < 2:
        raise RgscaleError(
            "cross_validate needs two folds beside the test fold. Add a `fold` column."
        )
    return names


def _sides_from_folds(folds: np.ndarray, chosen: dict[str, str | None]) -> np.ndarray:
    """Without folds of those names, the first numbered fold validates and the last one tests."""
    present = set(folds.tolist())
    named = {name for names in _ROLES.values() for name in names}
    wanted = {split: fold.lower() for split, fold in chosen.items() if fold is not None}
    if unknown := set(wanted.values()) - present:
        raise RgscaleError(
            f"No galaxy is in fold {min(unknown)!r}. Choose from: {listed(sorted(present))}."
        )
    spare = sorted(present - named - set(wanted.values()), key=_natural)
    side = np.zeros(len(folds), int)
    for split, end in ((TEST, -1), (VALIDATION, 0)):
        held = [wanted[split]] if split in wanted else sorted(present & set(_ROLES[split]))
        if not held and len(spare) + bool(present & set(_ROLES[TRAIN])) > 1:
            held = [spare.pop(end)]
        side[np.isin(folds, held)] = SPLITS.index(split)
    if TEST in wanted:  # A fold named for testing is never trained on.
        side[np.isin(folds, _ROLES[TEST]) & (side == 0)] = -1
    return side


def _draw(
    side: np.ndarray,
    splits: list[str],
    labels: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move whole groups out of training until each split has its share of each class."""
    classes, sizes = np.unique(labels, return_counts=True)
    for split in splits:
        index = SPLITS.index(split)
        for label, size in sorted(zip(classes, sizes, strict=True), key=lambda pair: pair[1]):
            own = labels == label
            share = max(1, round(HELD_OUT_SHARE * size))
            lacking = share - np.count_nonzero(own & (side == index))
            members = np.bincount(groups[own & (side == 0)], minlength=groups.max() + 1)
            candidates = rng.permutation(np.flatnonzero(members))
            # A group larger than the share goes only if nothing else can.
            candidates = candidates[np.argsort(members[candidates] > share, kind="stable")]
            before = np.cumsum(members[candidates]) - members[candidates]
            side[np.isin(groups, candidates[before < lacking]) & (side == 0)] = index


def _natural(name: str) -> list[str]:
    return [part.zfill(12) for part in re.split(r"(\d+)", name)]
