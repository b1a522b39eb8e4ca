"""The labelled data that `tune` and `evaluate` take."""

from pathlib import Path
from typing import Any

from rgscale.core.errors import RgscaleError
from rgscale.io.inputs import is_store
from rgscale.pipelines.preprocess import preprocess
from rgscale.store.read import Store


def labelled_store(data: Path, made_at: Path, **options: Any) -> Store:
    """The store itself, or one made from a folder of cutouts."""
    if is_store(data):
        return Store(data)
    if not data.is_dir():
        raise RgscaleError(
            f"{data}: no such folder. Give a store, or a folder of labelled cutouts."
        )
    preprocess(data, made_at, cutouts=True, **options)
    return Store(made_at, called=data)
