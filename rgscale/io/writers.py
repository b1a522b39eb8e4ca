"""Each catalogue format. Astropy describes the columns, and the rows are streamed after that."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
from astropy.io import fits, votable
from astropy.table import Table

from rgscale.core.columns import colour_of
from rgscale.core.rows import Rows, as_records

Batches = Callable[[], Iterator[Rows]]

# A spreadsheet would run these; a signed number or a sexagesimal angle is not among them.
_FORMULA = re.compile(r"[=@\t\r]|[-+].*[(|!]", re.S)


def _write_fits(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    widths = dict.fromkeys(_text_columns(empty), 1)
    for batch in batches():
        widths = {
            name: max(most, _ascii_bytes(batch[name]).itemsize) for name, most in widths.items()
        }

    def encoded(batch: Rows) -> Rows:
        return batch | {
            name: _ascii_bytes(batch[name]).astype(f"S{n}") for name, n in widths.items()
        }

    plain = Table(encoded({name: np.asarray(column) for name, column in empty.columns.items()}))
    plain.rename_columns(plain.colnames, [_ascii(name)[:68] for name in plain.colnames])
    header = fits.table_to_hdu(plain, name="SOURCES").header
    header.update(NAXIS2=rows, LONGSTRN="OGIP 1.0")
    for index, column in enumerate(empty.columns.values(), 1):
        about = {"TUNIT": _unit(column, "fits"), "TCOMM": column.description}
        for keyword, text in (about | {"TUCD": column.meta.get("ucd")}).items():
            if text:
                header[f"{keyword}{index}"] = _ascii(text)
    for key, value in empty.meta.items():
        if key == "inputs":
            for name in value:
                header.add_history(_ascii(f"input: {name}"))
        else:
            header[key.upper()] = _ascii(_as_text(value))
    file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
    for batch in batches():
        file.write(_big_endian(encoded(batch)))
    file.write(bytes(-file.tell() % 2880))


def _write_votable(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    """As BINARY2, with each row's flags for missing values left clear: NaN says that."""
    wide = {
        n
        for batch in batches()
        for n in _text_columns(empty)
        if _codes(batch[n]).max(initial=0) > 127
    }
    bare = Table({name: np.asarray(column) for name, column in empty.columns.items()})
    document = votable.from_table(bare)
    for field, column in zip(
        document.get_first_table().fields, empty.columns.values(), strict=True
    ):
        field.description, field.ucd = column.description, column.meta.get("ucd") or None
        field.unit = _unit(column, "vounit") or None
        if column.dtype.kind in "Ub":
            text = "unicodeChar" if column.name in wide else "char"
            field.datatype = text if column.dtype.kind == "U" else "boolean"
    for key, value in empty.meta.items():
        document.resources[0].infos.append(votable.tree.Info(name=key, value=_as_text(value)))
    document.to_xml(described := io.BytesIO())
    head, _, tail = described.getvalue().rpartition(b"</TABLE>")
    file.write(head + b'<DATA><BINARY2><STREAM encoding="base64">\n')
    left = b""
    for batch in batches():
        for name in _text_columns(empty):
            codes = _codes(batch[name])
            batch = batch | {
                name: np.where(codes > 0xFFFF, 0xFFFD, codes).astype("u2" if name in wide else "u1")
            }
        flags = np.zeros((len(batch[empty.colnames[0]]), -(-len(batch) // 8)), np.uint8)
        left += _big_endian({" flags": flags} | batch)
        whole = len(left) - len(left) % 57  # Full lines, so that no padding falls within.
        file.write(base64.encodebytes(left[:whole]))
        left = left[whole:]
    file.write(base64.encodebytes(left) + b"</STREAM></BINARY2></DATA></TABLE>" + tail)


def _write_csv(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    def inert(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "U" or not np.isin(values.astype("U1"), list("=@\t\r-+")).any():
            return values
        return np.array(["'" * bool(_FORMULA.match(text)) + text for text in values.tolist()])

    names = inert(np.array(empty.colnames)).tolist()
    quoted = ('"' + n.replace('"', '""') + '"' if re.search('[",\r\n]', n) else n for n in names)
    file.write((",".join(quoted) + "\n").encode())
    for batch in batches():
        _write_lines(file, {name: inert(values) for name, values in batch.items()})


def _write_ecsv(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    empty.write(described := io.StringIO(), format="ascii.ecsv", delimiter=",")
    file.write(described.getvalue().encode())
    for batch in batches():
        _write_lines(file, batch)


def _write_lines(file: IO[bytes], batch: Rows) -> None:
    import pyarrow as pa
    from pyarrow import csv

    spelt = {n: np.where(v, "True", "False") if v.dtype == bool else v for n, v in batch.items()}
    csv.write_csv(pa.table(spelt), lines := io.BytesIO(), csv.WriteOptions(include_header=False))
    file.write(lines.getbuffer())


def _write_parquet(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    with TemporaryDirectory() as folder:
        empty.write(described := f"{folder}/empty.parquet")
        schema = parquet.read_schema(described)
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in batches():
            writer.write_table(pa.table(batch, schema))


def _write_regions(file: IO[bytes], empty: Table, rows: int, batches: Batches) -> None:
    """A circle round each source. One with no sky position is placed in pixels, as a point."""
    file.write(b"# Region file format: DS9\n")
    frame = ""
    for batch in batches():
        radii = np.fmax(batch["size"] * 0.6, batch["beam_major"])
        columns = (batch[name].tolist() for name in ("ra", "dec", "x", "y", "name", "label"))
        for radius, ra, dec, x, y, name, label in zip(radii.tolist(), *columns, strict=True):
            if x != x:
                continue
            own = "icrs" if ra == ra else "image"
            shape = (
                f'circle({ra:.7f},{dec:.7f},{radius:.2f}")'
                if ra == ra
                else f"point({x + 1:.2f},{y + 1:.2f})"
            )
            name, tag = (
                re.sub(r"[^\w .+-]", "_", text, flags=re.A) for text in (name, label or "none")
            )
            line = f"{shape} # color={colour_of(label)} text={{{name} {tag}}} tag={{{tag}}}\n"
            file.write((f"{own}\n" * (own != frame) + line).encode())
            frame = own


def _text_columns(table: Table) -> list[str]:
    return [name for name, column in table.columns.items() if column.dtype.kind == "U"]


def _codes(text: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(text).view(np.uint32).reshape(len(text), text.itemsize // 4)


def _ascii_bytes(text: np.ndarray) -> np.ndarray:
    codes = _codes(text)
    if ((codes > 126) | ((codes < 32) & (codes > 0))).any():
        return np.array([_ascii(each) for each in text.tolist()], bytes)
    return codes.astype(np.uint8).view(f"S{codes.shape[1]}").ravel()


def _ascii(text: str) -> str:
    return re.sub(r"[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def _big_endian(batch: Rows) -> bytes:
    """Rows as FITS and VOTable both lay them out."""
    spelt = {n: np.where(v, b"T", b"F") if v.dtype == bool else v for n, v in batch.items()}
    return as_records({n: v.astype(v.dtype.newbyteorder(">")) for n, v in spelt.items()}).tobytes()


def _unit(column: Table, style: str) -> str:
    """Left out if the format has no way to spell it."""
    try:
        return str(column.unit.to_string(style)) if column.unit else ""
    except ValueError:
        return ""


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


WRITERS: dict[str, Callable[[IO[bytes], Table, int, Batches], None]] = {
    ".fits": _write_fits,
    ".xml": _write_votable,
    ".vot": _write_votable,
    ".csv": _write_csv,
    ".ecsv": _write_ecsv,
    ".parquet": _write_parquet,
    ".reg": _write_regions,
}
