"""A table file of each format, as a stream of Astropy tables with the same columns and types."""

import gzip
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table

from rgscale.core.errors import RgscaleError
from rgscale.core.rows import batched
from rgscale.io import text
from rgscale.io.hdus import read_hdus

BATCH_CELLS = 2**18
MAX_ROWS, MAX_COLUMNS = 50_000_000, 900
MAX_CELL, MAX_INFLATION = 4000, 100
MAX_WHOLE_BYTES = 2 * 2**30  # Of what has to be read at once.
IsHeader = Callable[[Sequence[str]], bool]
Stream = Callable[[], Iterator[Table]]  # It gives at least one table.


def open_stream(path: Path, is_header: IsHeader) -> Stream | None:
    """None if a text file has no line that `is_header` accepts."""
    name = path.name.lower().removesuffix(".gz")
    with _bytes(path) as file:
        most = MAX_INFLATION * path.stat().st_size + 2**22
        if isinstance(file, gzip.GzipFile) and file.seek(most) == most:
            raise RgscaleError(f"it inflates over {MAX_INFLATION} times. Unpack it first.")
    if name.endswith((".fits", ".fit", ".fts")):
        return lambda: _fits(path)
    if name.endswith(".parquet"):
        return lambda: _parquet(path)
    if name.endswith((".xml", ".vot", ".votable")):
        return _whole(path, format="votable", use_names_over_ids=True, table_id=0)
    if name.endswith(".ecsv"):
        return _whole(path, format="ascii.ecsv")
    return _text(path, is_header)


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise RgscaleError(
            f"it has over {MAX_ROWS:,} rows or {MAX_COLUMNS} columns. Split it, or drop columns."
        )


def _check_cells(cells: Sequence[str]) -> None:
    """An array of text is as wide as its longest cell."""
    if max(map(len, cells), default=0) > MAX_CELL:
        raise RgscaleError(f"a cell is over {MAX_CELL:,} characters. Drop that column.")


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file


def _settled(table: Table) -> Table:
    """With every row in sight, whole numbers need another type only if they do have gaps."""
    for name, column in list(table.columns.items()):
        if hasattr(column, "mask") and column.dtype.kind in "iub":
            if not column.mask.any():
                table.replace_column(name, column.filled())
            elif (abs(column.compressed()) < 2**53).all():
                table.replace_column(name, column.astype(float))
    return table


def _too_large() -> RgscaleError:
    return RgscaleError(
        f"it holds over {MAX_WHOLE_BYTES >> 30} GiB that must be read at once. Save it as CSV, or "
        "as FITS or Parquet with plain columns."
    )


def _fits(path: Path) -> Iterator[Table]:
    with _bytes(path) as file:
        tables = (h for h in read_hdus(file) if "TABLE" in h.cards.get("XTENSION", ""))
        hdu = next((hdu for hdu in tables if not hdu.is_tiled), None)
        if hdu is None:
            raise RgscaleError("it holds no table. Give a table of positions.")
        file.seek(hdu.start)
        header = fits.Header.fromstring(file.read(hdu.offset - hdu.start))
        width, rows = header["NAXIS1"], header["NAXIS2"]
        check_size(rows, header["TFIELDS"])
        heap = hdu.size - width * rows  # Arrays of varying length, which any row may point into.
        step = max(
            rows if heap else min(BATCH_CELLS // max(header["TFIELDS"], 1), 2**26 // max(width, 1)),
            1,
        )
        if min(step, rows) * width + heap > MAX_WHOLE_BYTES:
            raise _too_large()
        kind = fits.BinTableHDU if hdu.cards["XTENSION"] == "BINTABLE" else fits.TableHDU
        for start in range(0, max(rows, 1), step):
            header["NAXIS2"] = min(step, rows - start)
            size = header["NAXIS2"] * width + heap
            if len(content := file.read(size)) < size:
                raise RgscaleError("it is truncated: its rows end early. Fetch or save it again.")
            content = header.tostring().encode() + content + bytes(-size % 2880)
            table = Table.read(kind.fromstring(content, uint=True))
            for number, column in enumerate(table.columns.values(), 1):
                column.description = header.get(f"TCOMM{number}")
                column.meta["ucd"] = header.get(f"TUCD{number}", "")
            yield _settled(table) if rows <= step else table


def _parquet(path: Path) -> Iterator[Table]:
    from astropy.table import meta
    from pyarrow import parquet

    with path.open("rb") as file:
        source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        schema, rows = source.schema_arrow, source.metadata.num_rows
        check_size(rows, len(schema))
        groups = map(source.metadata.row_group, range(source.num_row_groups))
        if (
            sum(group.total_byte_size for group in groups)
            > 2**22 + rows * len(schema) * 4 * MAX_CELL
        ):
            raise RgscaleError(
                f"its cells inflate to over {MAX_CELL:,} characters. Drop the long ones."
            )
        about = (schema.metadata or {}).get(b"table_meta_yaml", b"").decode().splitlines()
        described = meta.get_header_from_yaml(about)["datatype"] if about else []
        by_name = {column["name"]: column for column in described}
        masks = {f"{name}.mask" for name in schema.names} & set(schema.names)  # Astropy's.
        step = BATCH_CELLS // max(len(schema), 1)
        gappy = _with_gaps(source)
        for batch in (
            source.iter_batches(step, use_threads=False) if rows else [schema.empty_table()]
        ):
            table = Table()
            for name in (name for name in schema.names if name not in masks):
                column, own = _from_arrow(batch[name], name in gappy), by_name.get(name, {})
                if f"{name}.mask" in masks:
                    column = MaskedColumn(column, mask=np.asarray(batch[f"{name}.mask"]))
                table[name] = column
                table[name].unit, table[name].description = own.get("unit"), own.get("description")
                table[name].meta.update(own.get("meta", {}))
            yield _settled(table) if rows <= step else table


def _with_gaps(source: Any) -> set[str]:
    """Whole numbers with a gap anywhere must be read alike in every batch."""
    kinds = {field.name: str(field.type) for field in source.schema_arrow}
    whole = [name for name, kind in kinds.items() if re.fullmatch(r"u?int\d+|bool", kind)]
    batches = source.iter_batches(columns=whole) if whole else ()
    return {name for batch in batches for name in whole if batch[name].null_count}


def _from_arrow(values: Any, gappy: bool) -> Any:
    if gappy:
        filled = values.fill_null(False if str(values.type) == "bool" else 0)
        return MaskedColumn(np.asarray(filled), mask=np.asarray(values.is_null()))
    if re.fullmatch(r"u?int\d+|bool|float|double", str(values.type)):
        return np.asarray(values)
    _check_cells(cells := [_as_text(cell) for cell in values.to_pylist()])
    return np.array(cells, str)


def _as_text(cell: object) -> str:
    return (
        cell.decode(errors="replace")
        if isinstance(cell, bytes)
        else ""
        if cell is None
        else str(cell)
    )


def _whole(path: Path, **options: Any) -> Stream:
    with _bytes(path) as file:
        if file.seek(MAX_WHOLE_BYTES) >= MAX_WHOLE_BYTES and file.read(1):
            raise _too_large()
        file.seek(0)
        table = Table.read(io.BytesIO(file.read()), **options)
    check_size(len(table), len(table.columns))
    _settled(table)
    return lambda: iter([table])


def _text(path: Path, is_header: IsHeader) -> Stream | None:
    @contextmanager
    def lines() -> Iterator[Iterator[str]]:
        with _bytes(path) as file:
            decoded: IO[str] = io.TextIOWrapper(file, "utf-8-sig")
            yield text.read_lines(decoded)

    with lines() as top:
        layout = text.find_layout(top, is_header)
    if layout is None:
        return None
    names = layout.names
    units, kinds, used, rows = [""] * len(names), [0] * len(names), list(map(bool, names)), 0

    def batches() -> Iterator[list[tuple[str, ...]]]:
        with lines() as all_lines:
            for batch in batched(layout.rows(all_lines, units), max(BATCH_CELLS // len(names), 1)):
                yield list(zip(*batch, strict=True))

    for columns in batches():  # A column's type is known only once all its cells are seen.
        check_size(rows := rows + len(columns[0]), len(names))
        for cells in columns:
            _check_cells(cells)
        kinds = [text.kind_of(cells, least) for cells, least in zip(columns, kinds, strict=True)]
        used = [was or any(cells) for was, cells in zip(used, columns, strict=True)]

    def stream() -> Iterator[Table]:
        no_rows: list[list[tuple[str, ...]]] = [[()] * len(names)]
        for columns in batches() if rows else no_rows:
            table = Table()
            for n in (n for n, wanted in enumerate(used) if wanted):
                column = Column(text.typed(columns[n], kinds[n]), names[n] or f"column_{n + 1}")
                column.meta["unit_text"] = units[n].strip("[]")
                table.add_column(column, rename_duplicate=True)
            yield table

    return stream
