"""Whole commands on two cores, start-up and all."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits

from benchmarks.timing import measured, median_seconds, python
from rgscale.pipelines.simulate import draw_field
from rgscale.simulate.field import Field
from rgscale.simulate.surveys import SURVEYS

PYBDSF = """
import bdsf, sys
bdsf.process_image(sys.argv[1], rms_box=(150, 50), rms_map=True, mean_map="zero", thresh="hard",
                   frequency=1.4e9, ncores=2, quiet=True)
"""


def classify_seconds(field: Path) -> float:
    line = ["-m", "rgscale", "classify", field, "--out", field.with_name("out.fits"), "--overwrite"]
    return median_seconds(lambda: python(2, *line))


def classify_beside_pybdsf(field: Path) -> dict[str, float]:
    ours = classify_seconds(field)
    theirs = median_seconds(lambda: python(2, "-c", PYBDSF, field), repeats=1, warm=False)
    return {"rgscale seconds": ours, "PyBDSF seconds": theirs, "times faster": theirs / ours}


def xor_grid(folder: Path) -> dict[str, float]:
    line = ["-m", "rgscale", "tune", "--grid", "xor", "--out", folder / "xor"]
    return {"seconds": median_seconds(lambda: python(2, *line), repeats=1, warm=False)}


API = """
import time, rgscale
times = []
for run in range({runs}):
    started = time.perf_counter()
    rgscale.{call}
    times.append(time.perf_counter() - started)
print(times[-1])
"""


def both_ways(verb: str, given: Path | None, runs: int = 2, **options: object) -> dict[str, float]:
    """A command once, and its function's last of `runs` calls. With none, only the command."""
    named = [str(given)] * bool(given)
    flags = [f"--{k}" if v is True else f"--{k}={v}" for k, v in options.items()]
    line = measured("-m", "rgscale", verb, *named, *flags)
    result = {f"{verb}, command {name}": value for name, value in line.items()}
    if runs:
        plain = {k: str(v) if isinstance(v, Path) else v for k, v in options.items()}
        script = API.format(runs=runs, call=f"{verb}(*{named!r}, **{plain!r})")
        result[f"{verb}, function seconds"] = float(python(2, "-c", script).split()[-1])
    return result


def chain(image: Path, folder: Path, runs: int = 2, **options: object) -> dict[str, float]:
    catalogue, same = folder / f"{image.stem}.out.fits", {"overwrite": True, "runs": runs}
    result = both_ways("classify", image, out=catalogue, **same, **options)
    result |= both_ways("preprocess", image, out=catalogue.with_suffix(".zarr"), **same, **options)
    return result | both_ways("report", catalogue, out=catalogue.with_suffix(".html"), **same)


def write_cutouts(mosaic: Path, folder: Path, count: int, side: int = 132) -> Path:
    """The mosaic's galaxies over and over, each file at its own place on the sky."""
    pixels, header = fits.getdata(mosaic, header=True)
    cells, margin = len(pixels) // 300, (300 - side) // 2
    header.update(NAXIS1=side, NAXIS2=side, CRPIX1=side / 2, CRPIX2=side / 2, CRVAL1=123.456789)
    text = header.tostring()
    for number in range(count):
        top, left = (300 * at + margin for at in divmod(number % cells**2, cells))
        own = text.replace("123.456789", f"{number * 359 / count:10.6f}").encode()
        content = own + pixels[top : top + side, left : left + side].tobytes()
        (path := folder / f"{number // 1000}/{number}.fits").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(content + bytes(-len(content) % 2880))
    return folder


def compressed(mosaic: Path) -> Path:
    path = mosaic.with_name("rice.fits.fz")
    fits.CompImageHDU(*fits.getdata(mosaic, header=True)).writeto(path, overwrite=True)
    return path


def crowded(data: Path, folder: Path, copies: int = 4) -> Path:
    """A real Galactic-plane field, repeated along both axes."""
    pixels, header = fits.getdata(data / "real-files/askap-racs-low.fits", header=True)
    tiled = np.tile(pixels, (copies, copies))
    fits.writeto(path := folder / "plane.fits", tiled, header, "ignore", overwrite=True)
    return path


def wide_beam(folder: Path, side: int = 6000) -> Path:
    """A simulated field with 30 pixels to the beam."""
    survey = replace(SURVEYS["askap"], pixel=0.5)
    draw_field(path := folder / "wide.fits", Field(survey, side, seed=5))
    return path


def start_up(folder: Path) -> dict[str, float]:
    result = {"--help seconds": median_seconds(lambda: python(2, "-m", "rgscale", "--help"))}
    for size in (132, 6000):
        timed = both_ways("simulate", None, out=folder / "made.fits", size=size, overwrite=True)
        result |= {f"{size} pixels: {name}": value for name, value in timed.items()}
    return result
