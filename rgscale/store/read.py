"""Reading a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from rgscale.core.columns import Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import check_format
from rgscale.core.rows import Rows, concatenate, take
from rgscale.store.write import FORMAT, FORMAT_KEY, TABLE_CHUNK


class Store:
    def __init__(self, path: Path, called: Path | None = None) -> None:
        self.path, self.name = path.absolute(), called or path
        with self._reading():
            self.root: Any = zarr.open_group(str(self.path), mode="r", use_consolidated=True)
            self.provenance: dict[str, Any] = dict(self.root.attrs)
            check_format(path, "store", self.provenance.pop(FORMAT_KEY), FORMAT)

    def count(self, name: str) -> int:
        with self._reading():
            group = self.root[name]
            return int(group[group.attrs["columns"][0]].shape[0])

    def columns(self, name: str) -> dict[str, Column]:
        with self._reading():
            group = self.root[name]
            return {
                column: Column(
                    *(group[column].attrs.get(k, "") for k in ("description", "units", "ucd"))
                )
                for column in group.attrs["columns"]
            }

    def batches(self, name: str) -> Iterator[Rows]:
        """At least one, though it may have no rows."""
        for start in range(0, max(self.count(name), 1), TABLE_CHUNK):
            with self._reading():
                rows = {
                    c: self.root[name][c][start : start + TABLE_CHUNK] for c in self.columns(name)
                }
            yield {
                c: np.array(v.tolist(), str) if v.dtype.kind == "T" else v for c, v in rows.items()
            }

    def table(self, name: str) -> Rows:
        return concatenate(list(self.batches(name)))

    def labelled(self) -> Rows:
        rows = self.table("sources")
        if "label" not in rows:
            raise RgscaleError(
                f"{self.name}: it has no labels. Preprocess it with --labels TABLE, or put the "
                "cutouts in a folder for each class."
            )
        return take(rows, rows["label"] != "")

    def cutouts(self, names: tuple[str, ...]) -> dict[str, Any]:
        with self._reading():
            return open_cutouts(self.path, names)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise RgscaleError(
                f"{self.name}: this is not a whole store. Make it with `rgscale preprocess`."
            ) from error


def open_cutouts(store: Path, names: tuple[str, ...]) -> dict[str, Any]:
    """Arrays that are read only where they are indexed. The store's root grows with its fields,
    so it is not opened.
    """
    return {name: zarr.open_array(str(store / "cutouts" / name), mode="r") for name in names}
