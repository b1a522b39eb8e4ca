"""Making a store. Arrays are created once, and then each shard has one writer."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from rgscale.core.columns import Column
from rgscale.core.rows import Rows, concatenate, count
from rgscale.core.stamps import CUTOUT, PAPER_SIDE, SCALARS
from rgscale.io.images import Image

FORMAT = 1
FORMAT_KEY = "rgscale_format"
FIELD_SHARD, FIELD_CHUNK = 2048, 512
CUTOUT_SHARD = 128
TABLE_CHUNK = 2**15
PICTURES = {
    "cutout": ("float32", CUTOUT, ("y", "x"), "Unclipped pixels, wide enough to rotate"),
    "neighbours": ("bool", CUTOUT, ("y", "x"), "Sidelobes and unrelated sources"),
    "mask": ("bool", PAPER_SIDE, ("mask_y", "mask_x"), "The thresholded source"),
    "derotated": ("float32", PAPER_SIDE, ("mask_y", "mask_x"), "The mask's axis along x"),
}
_COMPRESSOR = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")


def create_field(path: Path, image: Image) -> None:
    about = {
        "file": str(image.path),
        "wcs": image.sky.header,
        "beam": [image.beam.major, image.beam.minor, image.beam.pa],
    }
    group = zarr.create_group(str(path), attributes=about, overwrite=True)
    for name in ("image", "noise"):
        group.create_array(
            name,
            shape=image.shape,
            dtype="float32",
            chunks=(FIELD_CHUNK, FIELD_CHUNK),
            shards=(FIELD_SHARD, FIELD_SHARD),
            compressors=_COMPRESSOR,
            fill_value=np.nan,
            dimension_names=("y", "x"),
            attributes={"units": "Jy/beam"},
        )


class StoreWriter:
    """Tables are added a batch at a time. Until it is sealed, it does not open as a store."""

    def __init__(self, path: Path) -> None:
        self._path, self._root = path, zarr.create_group(str(path))
        self._held: dict[str, list[Rows]] = defaultdict(list)
        self._columns: dict[str, Mapping[str, Column]] = {}
        self._arrays: dict[str, dict[str, Any]] = {}
        self._root.create_group("fields")

    def create_pictures(self, total: int) -> None:
        group = self._root.create_group("cutouts")
        for name, (dtype, side, dimensions, description) in PICTURES.items():
            group.create_array(
                name,
                shape=(total, side, side),
                dtype=dtype,
                chunks=(1, side, side),
                shards=(CUTOUT_SHARD, side, side),
                compressors=_COMPRESSOR,
                dimension_names=("index", *dimensions),
                attributes={"description": description},
            )
        if not total:
            self.append(
                "cutouts", dict.fromkeys(SCALARS, np.empty(0)) | {"source_id": np.empty(0, str)}, {}
            )

    def append(self, table: str, rows: Rows, columns: Mapping[str, Column]) -> None:
        self._held[table].append(rows)
        self._columns[table] = columns
        if sum(map(count, self._held[table])) >= TABLE_CHUNK:
            self._flush(table)

    def seal(self, provenance: Mapping[str, Any]) -> None:
        for table in [table for table, held in self._held.items() if held]:
            self._flush(table, last=True)
        self._root.update_attributes({FORMAT_KEY: FORMAT, **provenance})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(str(self._path))

    def _flush(self, table: str, last: bool = False) -> None:
        rows = concatenate(self._held.pop(table))
        if table in self._arrays:
            for name, values in rows.items():
                self._arrays[table][name].append(values)
            return
        group = self._root.require_group(table).update_attributes({"columns": list(rows)})
        self._arrays[table] = {}
        for name, values in rows.items():
            about = self._columns[table].get(name, Column(""))
            attributes = {"description": about.description, "units": about.unit, "ucd": about.ucd}
            self._arrays[table][name] = array = group.create_array(
                name,
                shape=values.shape,
                dtype=str if values.dtype.kind in "UT" else values.dtype,
                chunks=(max(len(values), 1) if last else TABLE_CHUNK,),
                dimension_names=({"sources": "source", "cutouts": "index"}.get(table, "row"),),
                attributes={key: text for key, text in attributes.items() if text},
            )
            array[:] = values


def write_shard(group: Path, where: slice | tuple[slice, slice], arrays: Rows) -> None:
    for name, values in arrays.items():
        zarr.open_array(str(group / name), mode="r+")[where] = values
