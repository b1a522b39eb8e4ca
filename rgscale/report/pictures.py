"""Pixels as small images within a page, with what is drawn over them."""

import base64
import io
import math
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from matplotlib import colormaps

from rgscale.core.beam import PixelBeam
from rgscale.core.region import Reader, Region

OVERVIEW_PIXELS = 900
_LEVELS = 48  # Enough for the eye, and noise then compresses.
_BARS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 18000)


class Picture(NamedTuple):
    """A square about a source, in its own pixels. `axis` is in radians from +x towards +y."""

    pixels: np.ndarray
    mask: np.ndarray
    arcsec: float  # A pixel's side.
    beam: PixelBeam
    axis: float
    rms: float  # NaN for a picture that is already clipped.


def drawing(picture: Picture) -> dict[str, Any]:
    """For SVG, whose y runs down."""
    side, beam = len(picture.pixels), picture.beam
    own = np.nan_to_num(picture.pixels[picture.mask] if picture.mask.any() else picture.pixels)
    peak = float(own.max(initial=0))
    bar = max(length for length in _BARS if length <= max(side * picture.arcsec / 3, 1))
    radii = [beam.width / 2 * beam.ratio**power for power in (0.5, -0.5)]
    return {
        "image": _png(picture.pixels, picture.rms if picture.rms > 0 else peak / 50, peak, "magma"),
        "side": side,
        "outline": _outline(picture.mask[::-1]),
        "beam": [round(value, 2) for value in (*radii, -math.degrees(beam.angle))],
        "axis": round(-math.degrees(picture.axis), 1) if math.isfinite(picture.axis) else None,
        "bar": [
            round(bar / picture.arcsec, 2),
            f"{bar}\N{DOUBLE PRIME}" if bar < 60 else f"{bar // 60}\N{PRIME}",
        ],
    }


def overview(read: Reader, shape: tuple[int, ...], rms: float) -> dict[str, Any]:
    """A whole field, shrunk by the brightest of each block so that no point is lost."""
    block = -(-max(shape) // OVERVIEW_PIXELS)
    width = -(-shape[1] // block) * block
    strips = (read(Region(top, top + block, 0, width)) for top in range(0, shape[0], block))
    pooled = np.array([np.fmax.reduce(s.reshape(block, -1, block), axis=(0, 2)) for s in strips])
    image = _png(pooled - np.nanmedian(pooled), rms, 30 * rms, "gray")
    return {"image": image, "width": width, "height": len(pooled) * block}


def data_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _png(pixels: np.ndarray, rms: float, peak: float, colours: str) -> str:
    soft = 4 * rms or 1.0
    low, high = math.asinh(-0.25), math.asinh(max(peak / soft, 1))
    shares = np.clip(
        (np.arcsinh(np.nan_to_num(pixels, nan=-np.inf) / soft) - low) / (high - low), 0, 1
    )
    image = PIL.Image.fromarray((shares[::-1] * (_LEVELS - 1)).round().astype(np.uint8))
    image.putpalette(colormaps[colours](np.linspace(0, 1, _LEVELS), bytes=True)[:, :3].tobytes())
    image.save(file := io.BytesIO(), "PNG")
    return data_address(file.getvalue())


def _outline(mask: np.ndarray) -> str:
    """The pixel edges between the mask and the rest, as a path of straight runs."""
    steps = []
    for values, form in ((mask, "M{1} {0}h{2}"), (mask.T, "M{0} {1}v{2}")):
        edges = np.diff(np.pad(values, 1).astype(np.int8), axis=0) != 0
        ends = np.argwhere(np.diff(edges, axis=1)).reshape(-1, 4).tolist()
        steps += [form.format(line, start, stop - start) for line, start, _, stop in ends]
    return "".join(steps)
