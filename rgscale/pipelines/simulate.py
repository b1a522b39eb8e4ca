"""`rgscale simulate`."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from rgscale import __version__
from rgscale.core.columns import COLUMNS, Column
from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, refuse_existing
from rgscale.core.settings import check_choice, check_range
from rgscale.io.catalogue import as_table, write_table
from rgscale.io.header import read_cards, read_sky
from rgscale.io.inputs import StrPath
from rgscale.simulate.field import Field
from rgscale.simulate.population import draw_population
from rgscale.simulate.surveys import SURVEYS

SIDES = 32, 100_000


def simulate(
    out: StrPath, *, survey: str = "first", size: int = 2048, seed: int = 0, overwrite: bool = False
) -> Table:
    """Write a synthetic field, and beside it `NAME.truth.csv`. Returns that truth."""
    check_choice("--survey", survey.lower(), *SURVEYS)
    check_range("--size", size, *SIDES)
    check_range("--seed", seed, 0)
    out = Path(out)
    if out.suffix.lower() != ".fits" or out.is_dir():
        raise RgscaleError(f"{out}: --out must be a file that ends in .fits.")
    for path in (out, truth_path(out)):
        refuse_existing(path, overwrite)
    field = Field(SURVEYS[survey.lower()], size, seed)
    truth, blobs = draw_population(field.survey, size, np.random.default_rng(seed))
    header = write_field(out, field, blobs)
    ra, dec, _ = read_sky(read_cards(header), (1, 2), None).positions(truth["x"], truth["y"])
    rows = {"ra": ra, "dec": dec, **truth, "rms": field.rms(truth["x"], truth["y"])}
    columns = COLUMNS | {"size": Column("Nominal length; 0 for a point", "arcsec")}
    table = as_table(rows, columns, {"file": str(truth_path(out))})
    write_table(table, truth_path(out))
    return table


def truth_path(image: Path) -> Path:
    return image.with_suffix(".truth.csv")


def write_field(path: Path, field: Field, blobs: np.ndarray) -> fits.Header:
    survey, side = field.survey, field.side
    header = fits.Header(
        {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}
    )
    for axis, kind, sign in ((1, "RA---SIN", -1), (2, "DEC--SIN", 1)):
        header[f"CTYPE{axis}"], header[f"CRVAL{axis}"] = kind, float(survey.centre[axis - 1])
        header[f"CRPIX{axis}"], header[f"CDELT{axis}"] = (side + 1) / 2, sign * survey.pixel / 3600
    header.update(RADESYS="ICRS", BUNIT="Jy/beam", RESTFRQ=survey.frequency, BPA=survey.beam.pa)
    header.update(BMAJ=survey.beam.major / 3600, BMIN=survey.beam.minor / 3600)
    header["ORIGIN"] = f"Simulated by rgscale {__version__}, seed {field.seed}"
    with atomically(path) as staged, fits.StreamingHDU(str(staged), header) as stream:
        for strip in field.strips(blobs):
            stream.write(strip)
    return header
