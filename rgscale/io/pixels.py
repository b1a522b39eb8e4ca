"""A FITS image's pixels, read a region at a time."""

import gzip
import math
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits

from rgscale.core.errors import RgscaleError
from rgscale.core.region import Region, crop
from rgscale.io.header import Cards, janskys_per_unit, read_cards

MAX_SIDE = 200_000
STRIP_PIXELS = 2**24
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_DAMAGE = (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, fits.VerifyError)


class Stored(NamedTuple):
    path: Path
    dtype: str
    offset: int


@dataclass(frozen=True)
class Pixels:
    """Raw values in a file or in memory, and how they become Jy/beam."""

    raw: Stored | np.ndarray
    shape: tuple[int, int]
    scale: float = 1.0
    zero: float = 0.0
    blank: int | None = None

    def read(self, region: Region, step: int = 1) -> np.ndarray:
        return self._in_janskys(crop(self._array(), region, step))

    def sample(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = np.rint(x).astype(int), np.rint(y).astype(int)
        inside = (x >= 0) & (y >= 0) & (y < self.shape[0]) & (x < self.shape[1])
        values = np.full(x.shape, np.nan, np.float32)
        values[inside] = self._array()[y[inside], x[inside]]
        values[np.isinf(values)] = np.nan
        return self._in_janskys(values)

    def _array(self) -> np.ndarray:
        if not isinstance(self.raw, Stored):
            return self.raw
        # Mapped afresh, so that the pages of a large field do not pile up in this process.
        return np.memmap(self.raw.path, self.raw.dtype, "r", self.raw.offset, self.shape)

    def _in_janskys(self, values: np.ndarray) -> np.ndarray:
        if self.blank is not None:
            values[values == np.float32(self.blank)] = np.nan
        if (self.scale, self.zero) != (1, 0):
            values = (values * np.float64(self.scale) + self.zero).astype(np.float32)
        return values


class OpenFits(NamedTuple):
    pixels: Pixels
    cards: Cards
    axes: tuple[int, int]  # The FITS axes that hold the image, counted from 1.
    hdus: fits.HDUList


@contextmanager
def open_fits(path: Path, scratch: Path | None) -> Iterator[OpenFits]:
    """The file's first image. A compressed one is unpacked into `scratch`, or else into memory."""
    try:
        if scratch and path.suffix.lower() == ".gz":
            scratch.mkdir(parents=True, exist_ok=True)
            with gzip.open(path) as packed, (scratch / "inflated.fits").open("wb") as plain:
                shutil.copyfileobj(packed, plain, 2**20)
            path = scratch / "inflated.fits"
        with path.open("rb") as file, fits.open(file, do_not_scale_image_data=True) as hdus:
            yield _first_image(path, hdus, scratch)
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise RgscaleError(f"{error.strerror}. Check the path and its permissions.") from error
        raise RgscaleError(
            "it is not a FITS image, or it is damaged or truncated. Fetch or save it again."
        ) from error


def _first_image(path: Path, hdus: fits.HDUList, scratch: Path | None) -> OpenFits:
    hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) > 1), None)
    if hdu is None:
        raise RgscaleError(
            "it holds no image, or is truncated. If it is a table of positions, give it as "
            "--catalogue."
        )
    axes = [axis for axis, side in enumerate(reversed(hdu.shape), 1) if side != 1]
    if len(axes) != 2 or not 0 < min(hdu.shape) <= max(hdu.shape) <= MAX_SIDE:
        raise RgscaleError(
            f"its shape is {' x '.join(map(str, reversed(hdu.shape)))}. Save one plane of "
            f"Stokes I, at most {MAX_SIDE:,} pixels a side."
        )
    shape = hdu.shape[-axes[1]], hdu.shape[-axes[0]]
    cards = read_cards(*([] if hdu is hdus[0] else [hdus[0].header]), hdu.header)
    dtype, place = _TYPES[cards["BITPIX"]], hdu.fileinfo()
    raw: Stored | np.ndarray
    if isinstance(hdu, fits.CompImageHDU) or place["file"].compression:
        raw = _unpack(hdu, shape, axes[1], scratch)
    elif path.stat().st_size < place["datLoc"] + math.prod(shape) * np.dtype(dtype).itemsize:
        raise RgscaleError("it is truncated: the pixels end early. Fetch or save it again.")
    else:
        raw = Stored(path.absolute(), dtype, place["datLoc"])
    unit = janskys_per_unit(cards)
    scale, zero = unit * hdu.header.get("BSCALE", 1), unit * hdu.header.get("BZERO", 0)
    blank = hdu.header.get("BLANK") if cards["BITPIX"] > 0 else None
    return OpenFits(Pixels(raw, shape, scale, zero, blank), cards, (axes[0], axes[1]), hdus)


def _unpack(
    hdu: fits.ImageHDU, shape: tuple[int, int], row_axis: int, scratch: Path | None
) -> Stored | np.ndarray:
    try:
        if scratch is None:
            return np.array(hdu.data, np.float32).reshape(shape)
        scratch.mkdir(parents=True, exist_ok=True)
        rows = max(1, STRIP_PIXELS // shape[1])
        index = [slice(None)] * len(hdu.shape)
        with (scratch / "unpacked").open("wb") as file:
            for top in range(0, shape[0], rows):
                index[-row_axis] = slice(top, top + rows)
                np.asarray(hdu.section[tuple(index)], "<f4").tofile(file)
    except OSError:
        raise
    except Exception as error:  # The decompressors' own error class is private.
        raise ValueError(error) from error
    return Stored((scratch / "unpacked").absolute(), "<f4", 0)
