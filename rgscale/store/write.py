"""Making a store. Arrays are created once, and then each shard has one writer."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from rgscale.core.columns import COLUMNS, SIDE_COLUMNS, Column
from rgscale.core.rows import Rows
from rgscale.core.stamps import CUTOUT, PAPER_SIDE
from rgscale.io.images import Image

FORMAT = 1
FORMAT_KEY = "rgscale_format"
FIELD_SHARD, FIELD_CHUNK = 2048, 512
CUTOUT_SHARD = 128
TABLE_CHUNK = 2**18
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
    group = zarr.create_group(path, attributes=about, overwrite=True)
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


def create_store(
    path: Path,
    sources: Rows,
    columns: Mapping[str, Column],
    beside: Mapping[str, Rows],
    cutouts: Rows,
    provenance: Mapping[str, Any],
) -> None:
    """`cutouts` holds one number or name for each cutout; the pictures are written afterwards."""
    root = zarr.create_group(path, attributes={FORMAT_KEY: FORMAT, **provenance})
    root.create_group("fields")
    _write_table(root, "sources", sources, columns, "source")
    for name, rows in beside.items():
        _write_table(root, f"tables/{name}", rows, COLUMNS | SIDE_COLUMNS, "row")
    group = root.create_group("cutouts")
    for name, values in cutouts.items():
        _write_column(group, name, values, "index", {})
    for name, (dtype, side, dimensions, description) in PICTURES.items():
        group.create_array(
            name,
            shape=(len(cutouts["source_id"]), side, side),
            dtype=dtype,
            chunks=(1, side, side),
            shards=(CUTOUT_SHARD, side, side),
            compressors=_COMPRESSOR,
            dimension_names=("index", *dimensions),
            attributes={"description": description},
        )


def write_shard(group: Path, where: slice | tuple[slice, slice], arrays: Rows) -> None:
    for name, values in arrays.items():
        zarr.open_array(group / name, mode="r+")[where] = values


def seal_store(path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(path)


def _write_table(
    root: zarr.Group, path: str, rows: Rows, columns: Mapping[str, Column], dimension: str
) -> None:
    table = root.create_group(path, attributes={"columns": list(rows)})
    for name, values in rows.items():
        about = columns[name]
        attributes = {"description": about.description, "units": about.unit, "ucd": about.ucd}
        _write_column(table, name, values, dimension, attributes)


def _write_column(
    group: zarr.Group, name: str, values: np.ndarray, dimension: str, about: dict[str, str]
) -> None:
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=str if values.dtype.kind == "U" else values.dtype,
        chunks=(min(max(len(values), 1), TABLE_CHUNK),),
        dimension_names=(dimension,),
        attributes={key: text for key, text in about.items() if text},
    )
    array[:] = values
