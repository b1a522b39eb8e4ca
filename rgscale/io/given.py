"""Images that a program holds in memory. They are written out, so that workers can read them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically
from rgscale.core.places import StrPath
from rgscale.io.inputs import is_named

Input: TypeAlias = (
    StrPath | fits.HDUList | fits.PrimaryHDU | fits.ImageHDU | tuple[np.ndarray, WCS] | np.ndarray
)
Inputs: TypeAlias = Input | Iterable[Input]


def as_list(inputs: Inputs) -> list[Any]:
    pair = (
        isinstance(inputs, tuple) and len(inputs) == 2 and isinstance(inputs[1], WCS | fits.Header)
    )
    alone = pair or is_named(inputs) or isinstance(inputs, fits.HDUList | np.ndarray)
    return list(inputs) if not alone and isinstance(inputs, Iterable) else [inputs]


def write_given(item: Any, folder: Path) -> Path:
    """Named by its contents, so that running again continues."""
    hdus, content = _as_hdus(item), hashlib.sha256()
    for hdu in hdus:
        content.update(hdu.header.tostring().encode())
        if hdu.is_image and hdu.data is not None:
            content.update(np.ascontiguousarray(hdu.data).data)
    path = folder / f"image-{content.hexdigest()[:12]}.fits"
    if not path.exists():
        with atomically(path) as staged:
            hdus.writeto(staged, output_verify="ignore")
    return path


def _as_hdus(item: Any) -> fits.HDUList:
    if isinstance(item, fits.HDUList | fits.PrimaryHDU | fits.ImageHDU):
        given = item if isinstance(item, fits.HDUList) else [item]
        # Reading `data` first applies any scaling, which the header then no longer claims.
        copies = [fits.ImageHDU(h.data, h.header) if h.is_image else h.copy() for h in given]
        shared = (
            given[0].header
            if isinstance(given[0], fits.PrimaryHDU) and given[0].data is None
            else None
        )
        return fits.HDUList([fits.PrimaryHDU(header=shared), *copies])
    values, about = item if isinstance(item, tuple) and len(item) == 2 else (item, fits.Header())
    if not (isinstance(values, np.ndarray) and isinstance(about, WCS | fits.Header)):
        raise RgscaleError(
            f"An input is of type {type(item).__name__}. Give a path, an HDU, or (array, WCS)."
        )
    header = about.to_header(relax=True) if isinstance(about, WCS) else about.copy()
    if unit := getattr(values, "unit", None):
        header["BUNIT"] = unit.to_string("fits")
    pixels = np.where(np.ma.getmaskarray(values), np.nan, np.asarray(values, np.float32))
    return fits.HDUList([fits.PrimaryHDU(pixels, header)])
