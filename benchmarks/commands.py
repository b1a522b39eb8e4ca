"""Whole commands on two cores, start-up and all."""

from pathlib import Path

from benchmarks.timing import median_seconds, python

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
