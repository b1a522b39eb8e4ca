"""The first image of a FITS file, however it is packed."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from astropy import units
from astropy.io import fits

from rgscale.core.beam import Beam
from rgscale.core.errors import RgscaleError, is_full
from rgscale.core.files import atomically
from rgscale.core.places import is_remote
from rgscale.io.hdus import Cards, Hdu, read_hdus
from rgscale.io.header import janskys_per_unit, read_beam
from rgscale.io.pixels import Pixels, Stored

MAX_SIDE, MAX_PIXELS = 200_000, 2**32
MAX_PIXELS_IN_MEMORY = 2**26  # Of a compressed cutout.
MAX_INFLATED_BYTES, MAX_SKIPPED_BYTES = 2**36, 2**30  # Of an image, and of another extension.
DEFLATE_RATIO = 1032  # No gzip stream inflates by more.
SMALL_PIXELS, STRIP_PIXELS = 2**22, 2**23
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_DAMAGE = (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, fits.VerifyError)
_TRUNCATED = "it is truncated: its header promises more pixels than it holds. Fetch it again."


class FitsImage(NamedTuple):
    pixels: Pixels
    cards: Cards
    axes: tuple[int, int]  # The FITS axes that hold the image, counted from 1.
    place: dict[int, int]  # The plane's index along each other axis.
    beam: Beam | None


def open_fits(path: Path, scratch: Path | None = None, plane: int | None = None) -> FitsImage:
    """A compressed image is unpacked into `scratch` if it is large, and otherwise into memory."""
    with _opened(path) as (file, most_bytes):
        hdus, cards = read_hdus(file), Cards()
        for hdu in hdus:
            cards = cards or hdu.cards
            if len(hdu.sides) > 1:
                break
            _check_size(hdu, file, most_bytes, MAX_SKIPPED_BYTES)
        else:
            raise RgscaleError(
                "it holds no image, or is truncated. If it is a table of positions, give it as "
                "--catalogue."
            )
        axes, place = _choose_plane(hdu.sides, plane)
        shape = hdu.sides[axes[1] - 1], hdu.sides[axes[0] - 1]
        _check_size(hdu, file, most_bytes, MAX_INFLATED_BYTES)
        own = hdu.cards
        cards = cards | own | {"HISTORY": cards["HISTORY"] + own["HISTORY"]}
        bits, unit = own["ZBITPIX" if hdu.is_tiled else "BITPIX"], janskys_per_unit(cards)
        stored = Stored(
            path, _TYPES[bits], hdu.offset + (plane or 0) * math.prod(shape) * abs(bits) // 8
        )
        raw: Stored | np.ndarray = stored
        if hdu.is_tiled:
            raw = _unpacked(_tiles(file, hdu, axes, place), shape, scratch)
        elif isinstance(file, gzip.GzipFile):
            raw = _unpacked(_strips(file, stored, shape), shape, scratch)
        elif is_remote(path):
            raw = stored._replace(version=path.stat().st_mtime)
        beam = read_beam(cards, lambda: _beam_table(file, hdus, most_bytes, plane or 0))
        scale, zero = unit * own.get("BSCALE", 1), unit * own.get("BZERO", 0)
        pixels = Pixels(raw, shape, scale, zero, own.get("BLANK") if bits > 0 else None)
        return FitsImage(pixels, cards, axes, place, beam)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, int]]:
    """The file's FITS bytes, and how many it can have at most."""
    try:
        with ExitStack() as stack:
            small_reads: Any = {"block_size": 2**18} if is_remote(path) else {}
            file = stack.enter_context(path.open("rb", **small_reads))
            packed, size = file.read(2) == b"\x1f\x8b", file.seek(0, io.SEEK_END)
            file.seek(0)
            if packed:
                yield stack.enter_context(gzip.GzipFile(fileobj=file)), size * DEFLATE_RATIO
            else:
                yield file, size
    except _DAMAGE as error:
        if is_full(error):
            raise
        if isinstance(error, FileNotFoundError | PermissionError) or getattr(error, "errno", None):
            cause = getattr(error, "strerror", None) or "No such object, or no access"
            raise RgscaleError(f"{cause}. Check the path and its permissions.") from error
        raise RgscaleError(
            "it is not a FITS image, or it is damaged or truncated. Fetch or save it again."
        ) from error


def _check_size(hdu: Hdu, file: IO[bytes], most_bytes: int, most_inflated: int) -> None:
    if hdu.offset + hdu.size > most_bytes:
        raise RgscaleError(_TRUNCATED)
    if isinstance(file, gzip.GzipFile) and hdu.offset + hdu.size > most_inflated:
        raise RgscaleError(f"it inflates to over {most_inflated >> 30} GiB. Unpack it first.")
    if hdu.is_tiled:
        tiles = (
            math.ceil(side / max(hdu.cards.get(f"ZTILE{axis}", side if axis == 1 else 1), 1))
            for axis, side in enumerate(hdu.sides, 1)
        )
        if math.prod(tiles) > hdu.cards["NAXIS2"]:
            raise RgscaleError(_TRUNCATED)


def _choose_plane(sides: list[int], plane: int | None) -> tuple[tuple[int, int], dict[int, int]]:
    long = [axis for axis, side in enumerate(sides, 1) if side != 1]
    size, planes = [sides[axis - 1] for axis in long[:2]], [sides[axis - 1] for axis in long[2:]]
    shape = f"its shape is {' x '.join(map(str, sides))}"
    if len(size) < 2 or min(sides) < 1 or max(size) > MAX_SIDE or math.prod(size) > MAX_PIXELS:
        raise RgscaleError(
            f"{shape}. Give an image of at most {MAX_SIDE:,} pixels a side and "
            f"{MAX_PIXELS:,} in all."
        )
    count = math.prod(planes)
    if (plane is None and count > 1) or (plane or 0) >= count:
        raise RgscaleError(
            f"{shape}, so it has {count} plane{'s' * (count > 1)}. Choose one plane of Stokes I "
            f"with --plane N, from 0 to {count - 1}."
        )
    index = np.unravel_index(plane or 0, planes, "F") if planes else ()
    return (long[0], long[1]), dict(zip(long[2:], map(int, index), strict=True))


def _unpacked(
    strips: Iterator[np.ndarray], shape: tuple[int, int], scratch: Path | None
) -> Stored | np.ndarray:
    if scratch is None or math.prod(shape) <= SMALL_PIXELS:
        if math.prod(shape) > MAX_PIXELS_IN_MEMORY:
            raise RgscaleError(
                f"it inflates to over {MAX_PIXELS_IN_MEMORY:,} pixels, too many here. Unpack it."
            )
        return np.concatenate([strip.ravel() for strip in strips], dtype=np.float32).reshape(shape)
    if not (scratch / "unpacked").exists():
        with atomically(scratch / "unpacked") as staged, staged.open("wb") as file:
            for strip in strips:
                file.write(np.ascontiguousarray(strip, "<f4").data)
    return Stored(scratch / "unpacked", "<f4", 0)


def _strips(file: Any, stored: Stored, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    file.seek(stored.offset)
    for start in range(0, math.prod(shape), STRIP_PIXELS):
        size = min(STRIP_PIXELS, math.prod(shape) - start) * np.dtype(stored.dtype).itemsize
        if len(content := file.read(size)) < size:
            raise RgscaleError(_TRUNCATED)
        yield np.frombuffer(content, stored.dtype)


def _tiles(
    file: IO[bytes], hdu: Hdu, axes: tuple[int, int], place: dict[int, int]
) -> Iterator[np.ndarray]:
    tile = math.prod(hdu.cards.get(f"ZTILE{axis}", 1) for axis in range(1, len(hdu.sides) + 1))
    if tile > 4 * MAX_PIXELS_IN_MEMORY:
        raise RgscaleError(f"one of its tiles inflates to {tile:,} pixels. Unpack it first.")
    # Each tile is decompressed once.
    step = hdu.cards.get(f"ZTILE{axes[1]}", 1)
    rows = max(1, STRIP_PIXELS // hdu.sides[axes[0] - 1] // step) * step
    index: list[Any] = [place.get(axis, slice(None)) for axis in range(len(hdu.sides), 0, -1)]
    file.seek(0)
    try:
        image = fits.open(file, memmap=False, do_not_scale_image_data=True)[hdu.number]
        for top in range(0, hdu.sides[axes[1] - 1], rows):
            index[-axes[1]] = slice(top, top + rows)
            yield np.asarray(image.section[tuple(index)])
    except OSError:
        raise
    except Exception as error:  # The decompressors' own error class is private.
        raise ValueError(error) from error


def _beam_table(file: IO[bytes], later: Iterator[Hdu], most_bytes: int, plane: int) -> Beam | None:
    """CASA's, which has a row for each plane."""
    skipped = 0
    for hdu in later:
        if (
            hdu.offset + hdu.size > most_bytes
            or (skipped := skipped + hdu.size) > MAX_SKIPPED_BYTES
        ):
            break
        if hdu.cards.get("EXTNAME") == "BEAMS" and hdu.size < 2**24:
            file.seek(hdu.start)
            table = fits.BinTableHDU.fromstring(file.read(hdu.offset - hdu.start + hdu.size))
            row = table.data[min(plane, len(table.data) - 1)]
            arcsec = units.Unit(table.columns["BMAJ"].unit or "arcsec").to("arcsec")
            return Beam(float(row["BMAJ"]) * arcsec, float(row["BMIN"]) * arcsec, float(row["BPA"]))
    return None
