"""A field's sources as catalogue rows."""

import hashlib
from collections.abc import Iterable

import numpy as np

from rgscale.core.columns import SHAPES
from rgscale.core.rows import Rows
from rgscale.core.settings import Settings
from rgscale.finding.sources import Sources
from rgscale.io.images import Image
from rgscale.io.sky import ARCSEC

FLUXES = ("peak_flux", "peak_flux_err", "total_flux", "total_flux_err", "rms")


def on_the_sky(image: Image, sources: Rows) -> Rows:
    x, y = sources["x"], sources["y"]
    ra, dec, scale = image.sky.positions(x, y)
    size = np.linalg.norm(scale @ sources["span"][..., None], axis=(1, 2))
    spread = scale @ sources["spread"] @ scale.swapaxes(1, 2)
    east, mixed, north = spread[:, 0, 0], spread[:, 0, 1], spread[:, 1, 1]
    scatter = np.where(np.isnan(ra), np.nan, sources["centre_scatter"]) / ARCSEC
    measured = {name: sources.get(name, sources["rms"]) for name in FLUXES} | {
        **{name: sources[name] for name in ("p_chance", *SHAPES)},
        "ra_err": scatter * np.sqrt(east),
        "dec_err": scatter * np.sqrt(north),
        "size": size,
        "margin": sources["margin"] * image.sky.pixel,
        "size_deconv": size * sources["deconvolved_share"],
        "angle": np.degrees(np.arctan2(2 * mixed, north - east) / 2).round(4) % 180,
    }
    return {
        "source_id": identifiers(image, sources["peak_index"].tolist()),
        "name": names(image, ra, dec, x, y),
        "ra": ra,
        "dec": dec,
        "x": x,
        "y": y,
        **{name: values.astype(np.float32) for name, values in measured.items()},
        **{name: sources[name] for name in ("n_components", "flags", "background")},
        **{name: sources[name] for name in ("found_as", "found_score") if name in sources},
    }


def components(image: Image, islands: Rows) -> Rows:
    """`reach` is how far off the centre of a piece of the island could lie; 0 for a whole point."""
    ra, dec, _ = image.sky.positions(islands["x"], islands["y"])
    reach = 2 * np.sqrt(np.trace(islands["spread"], axis1=1, axis2=2)) * image.sky.pixel
    return {
        "ra": ra,
        "dec": dec,
        **{name: islands[name] for name in ("x", "y", "resolved")},
        **{name: islands[name].astype(np.float32) for name in FLUXES if name in islands},
        "reach": (reach * (islands["resolved"] | islands["edge"])).astype(np.float32),
    }


def field_report(image: Image, sources: Sources, settings: Settings) -> Rows:
    islands = sources.islands
    return about_the_image(image, 1) | {
        "pixel_scale": np.array([image.sky.pixel]),
        "plane": np.array([settings.plane or 0], np.int32),
        "area": np.array([islands.area * (image.sky.pixel / ARCSEC) ** 2]),
        "rms": np.array([islands.noise], np.float32),
        "n_islands": np.array([len(islands.table["x"])]),
        "n_sources": np.array([len(sources.table["x"])]),
        "n_negative": np.array([islands.negatives]),
    }


def about_the_image(image: Image, count: int) -> Rows:
    beam = {
        "beam_major": image.beam.major,
        "beam_minor": image.beam.minor,
        "beam_pa": image.beam.pa,
    }
    return {
        "file": np.full(count, str(image.path).encode(errors="backslashreplace").decode()),
        **{name: np.full(count, value, np.float32) for name, value in beam.items()},
        "frequency": np.full(count, image.frequency),
    }


def identifiers(image: Image, places: Iterable[object]) -> np.ndarray:
    """The letter keeps a spreadsheet from reading one as a number."""
    identity = image.identity
    hashes = (hashlib.sha256(f"{identity} {place}".encode()).hexdigest() for place in places)
    return np.array(["s" + text[:16] for text in hashes], str)


def names(
    image: Image, ra: np.ndarray, dec: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    if not image.sky.header:
        return np.array(
            [f"{image.path.stem} {a:.0f} {b:.0f}" for a, b in zip(x, y, strict=True)], str
        )
    return np.array([iau_name(a, b) for a, b in zip(ra.tolist(), dec.tolist(), strict=True)], str)


def iau_name(ra: float, dec: float) -> str:
    """Truncated, not rounded, as the IAU asks."""
    if np.isnan(ra):
        return ""
    tenths, arcsec = int(ra % 360 * 2400), int(abs(dec) * ARCSEC)
    hours = f"{tenths // 36000:02d}{tenths // 600 % 60:02d}{tenths % 600 / 10:04.1f}"
    degrees = f"{arcsec // 3600:02d}{arcsec // 60 % 60:02d}{arcsec % 60:02d}"
    return f"RGS J{hours}{'-' if dec < 0 else '+'}{degrees}"
