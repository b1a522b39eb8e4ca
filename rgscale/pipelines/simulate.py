"""`rgscale simulate`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.table import Table

from rgscale import __version__
from rgscale.core.beam import Beam
from rgscale.core.columns import COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, refuse_existing
from rgscale.core.places import StrPath
from rgscale.core.region import Region
from rgscale.core.rows import Rows, take
from rgscale.core.settings import Settings, check_choice, check_range
from rgscale.io.annotations import MASKS_SUFFIX, write_masks
from rgscale.io.catalogue import as_table, write_table
from rgscale.io.header import read_sky
from rgscale.io.images import Image, is_png, open_image
from rgscale.io.sky import ARCSEC, Sky
from rgscale.pipelines.selection import finder_of
from rgscale.simulate.field import STRIP_PIXELS, Field, add_blobs
from rgscale.simulate.masks import true_objects
from rgscale.simulate.population import draw_blobs, draw_population
from rgscale.simulate.surveys import SURVEYS, Survey

SIDES, MOST_MASKED_SIDE, MOST_DENSITY = (32, 100_000), 10_000, 10_000
INJECTED_A_BEAM = 1e-3  # Enough to measure completeness on one field, and too few to blend much.


def simulate(
    out: StrPath,
    *,
    survey: str = "first",
    size: int | None = None,
    seed: int = 0,
    into: StrPath | None = None,
    density: float | None = None,
    masks: bool = False,
    overwrite: bool = False,
) -> Table:
    """Write a synthetic field, or a copy of `into` with sources added.

    Returns the truth, which is also written beside it as `NAME.truth.csv`. With `masks`, what
    each pixel is of goes to `NAME.masks.fits`.
    """
    check_choice("--survey", survey.lower(), *SURVEYS)
    check_range("--size", size, *SIDES)
    check_range("--seed", seed, 0)
    out, like = Path(out), SURVEYS[survey.lower()]
    check_range("--density", density, 1, MOST_DENSITY)
    like = replace(like, density=density or like.density)
    if into and (masks or density):
        raise RgscaleError("--masks and --density are for new fields. Leave out --into.")
    if masks:
        check_range("With --masks, --size", size, SIDES[0], MOST_MASKED_SIDE)
    if out.suffix.lower() != ".fits" or out.is_dir():
        raise RgscaleError(f"{out}: --out must be a file that ends in .fits.")
    if into and (size or is_png(Path(into)) or Path(into).resolve() == out.resolve()):
        raise RgscaleError("--into takes a FITS field, keeps its size, and needs a separate --out.")
    masks_path = out.with_suffix(MASKS_SUFFIX)
    for path in (out, truth_path(out), *[masks_path] * masks):
        refuse_existing(path, overwrite)
    if into:
        with TemporaryDirectory() as scratch:
            image = open_image(Path(into), Settings(), Path(scratch))
            truth, sky = inject(out, image, like, INJECTED_A_BEAM, seed)[0], image.sky
    else:
        field = Field(like, size or 2048, seed)
        truth, blobs, sky = draw_field(out, field)
        if masks:
            with atomically(masks_path) as staged:
                pixels = fits.getdata(out).astype(np.float32)
                write_masks(staged, *true_objects(field, pixels, blobs, truth["length"] > 0))
    ra, dec, scale = sky.positions(truth["x"], truth["y"])
    turn = truth.pop("turn")
    east, north = (scale @ np.column_stack([np.cos(turn), np.sin(turn)])[..., None])[..., 0].T
    truth |= {"size": truth.pop("length") * np.hypot(east, north)}
    truth["angle"] = np.where(truth["size"] > 0, np.degrees(np.arctan2(east, north)) % 180, np.nan)
    columns = COLUMNS | {"size": Column("Nominal length; 0 for a point", "arcsec")}
    table = as_table({"ra": ra, "dec": dec, **truth}, columns, {"file": str(truth_path(out))})
    write_table(table, truth_path(out))
    return table


def truth_path(image: Path) -> Path:
    return image.with_suffix(".truth.csv")


def draw_field(path: Path, field: Field) -> tuple[Rows, Rows, Sky]:
    """Write a field of the survey's own population. Returns the truth, its blobs and the sky."""
    survey, rng = field.survey, np.random.default_rng(field.seed)
    density = survey.density * (survey.beam.major / ARCSEC) ** 2
    truth = draw_population(survey, (field.side, field.side), field.beam.width, density, rng)
    truth |= {
        "total_flux": truth.pop("sigmas") * survey.noise,
        "rms": field.rms(truth["x"], truth["y"]),
    }
    blobs = draw_blobs(truth, rng)
    return truth, blobs, write_field(path, field, blobs)


def inject(
    path: Path, image: Image, survey: Survey, density: float, seed: int
) -> tuple[Rows, Rows]:
    """Write the image with `density` sources a square beam added, each scaled to its own noise."""
    rng, beam = np.random.default_rng(seed), image.pixel_beam
    truth = draw_population(survey, image.shape, beam.width, density, rng)
    rms = finder_of(image, Settings()).noise_at(truth["x"], truth["y"])[1]
    truth = take(truth | {"total_flux": truth["sigmas"] * rms, "rms": rms}, np.isfinite(rms))
    del truth["sigmas"]
    blobs = draw_blobs(truth, rng)

    def strips() -> Iterable[np.ndarray]:
        height, width = image.shape
        for top in range(0, height, rows := max(1, STRIP_PIXELS // width)):
            strip = image.pixels.read(Region(top, min(top + rows, height), 0, width))
            padding = strip == 0
            add_blobs(strip, top, blobs, beam)
            yield np.where(padding & np.roll(padding, 1, axis=1), np.float32(0), strip)

    cards = fits.Header.fromstring(image.sky.header)
    _write(path, image.shape, cards, image.beam, image.frequency, strips())
    return truth, blobs


def write_field(path: Path, field: Field, blobs: Rows) -> Sky:
    survey, side = field.survey, field.side
    cards = fits.Header({"RADESYS": "ICRS", "TELESCOP": survey.telescope})
    for axis, kind, sign in ((1, "RA---SIN", -1), (2, "DEC--SIN", 1)):
        cards[f"CTYPE{axis}"], cards[f"CRVAL{axis}"] = kind, float(survey.centre[axis - 1])
        cards[f"CRPIX{axis}"], cards[f"CDELT{axis}"] = (side + 1) / 2, sign * survey.pixel / ARCSEC
    _write(path, (side, side), cards, survey.beam, survey.frequency, field.strips(blobs))
    return read_sky(dict(cards), (1, 2), None)


def _write(
    path: Path,
    shape: tuple[int, int],
    celestial: fits.Header,
    beam: Beam,
    frequency: float,
    strips: Iterable[np.ndarray],
) -> None:
    header = fits.Header(
        {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": shape[1], "NAXIS2": shape[0]}
    )
    header.update(celestial)
    header.update(BUNIT="Jy/beam", BMAJ=beam.major / ARCSEC, BMIN=beam.minor / ARCSEC, BPA=beam.pa)
    if math.isfinite(frequency):
        header["RESTFRQ"] = frequency
    header["ORIGIN"] = f"Holds sources simulated by rgscale {__version__}"
    with atomically(path) as staged, fits.StreamingHDU(str(staged), header) as stream:
        for strip in strips:
            stream.write(strip)
