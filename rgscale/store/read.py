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
from rgscale.core.rows import Rows, take
from rgscale.store.write import FORMAT, FORMAT_KEY


class Store:
    def __init__(self, path: Path, called: Path | None = None) -> None:
        self.path, self.name = path.absolute(), called or path
        with self._reading():
            self._root = zarr.open_group(self.path, mode="r", use_consolidated=True)
            self.provenance: dict[str, Any] = dict(self._root.attrs)
            check_format(path, "store", self.provenance.pop(FORMAT_KEY), FORMAT)

    def table(self, name: str) -> tuple[Rows, dict[str, Column]]:
        rows, columns = {}, {}
        with self._reading():
            group: Any = self._root[name]
            for column in group.attrs["columns"]:
                values, about = group[column][:], group[column].attrs
                rows[column] = (
                    np.array(values.tolist(), str) if values.dtype.kind == "T" else values
                )
                columns[column] = Column(
                    *(about.get(k, "") for k in ("description", "units", "ucd"))
                )
        return rows, columns

    def labelled(self) -> Rows:
        rows, _ = self.table("sources")
        if "label" not in rows:
            raise RgscaleError(
                f"{self.name}: it has no labels. Preprocess it with --labels TABLE, or put the "
                "cutouts in a folder for each class."
            )
        return take(rows, rows["label"] != "")

    def cutouts(self, names: tuple[str, ...]) -> dict[str, Any]:
        """Arrays that are read only where they are indexed."""
        with self._reading():
            return {name: self._root[f"cutouts/{name}"] for name in names}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise RgscaleError(
                f"{self.name}: this is not a whole store. Make it with `rgscale preprocess`."
            ) from error
