"""Measure rgscale beside its peers. Run it on a quiet machine."""

import argparse
import tempfile
from functools import cache
from pathlib import Path

from benchmarks import accuracy, commands, finding, kernels, networks
from benchmarks.fields import stitch
from benchmarks.point_sources import score_points, write_points
from benchmarks.timing import in_own_process

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("only", nargs="*", help="run only the measurements that start with these")
parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds data/ and tools/")
options = parser.parse_args()
data = options.shared / "data"
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


@cache
def mosaic(cells: int) -> Path:
    stitch(options.shared, folder / f"mosaic-{cells}.fits", cells)
    return folder / f"mosaic-{cells}.fits"


@cache
def points(apart: float) -> tuple:
    path = folder / f"points-{apart}.fits"
    return path, write_points(path, "first", 4096, seed=11, apart=apart)


def beside_sep(path: Path) -> dict:
    return in_own_process(1, kernels.islands_beside_sep, str(path))


MEASUREMENTS = {
    "points, at random": lambda: score_points(*points(0)),
    "points, 4 beams apart": lambda: score_points(*points(4)),
    "finding, real mosaic": lambda: finding.one_row_a_galaxy(options.shared, folder),
    "finding, simulated FIRST": lambda: finding.simulated_field("first", folder),
    "finding, simulated EMU": lambda: finding.simulated_field("askap", folder),
    "finding, wide sources": lambda: finding.wide_sources(folder),
    "finding, derotation": lambda: finding.derotation(options.shared, folder),
    "accuracy, cutouts": lambda: accuracy.cutouts(options.shared, folder),
    "accuracy, mosaics": lambda: accuracy.mosaics(options.shared, folder),
    "accuracy, novelty": lambda: accuracy.novelty(options.shared, folder),
    "accuracy, EMU": lambda: accuracy.emu_galaxies(options.shared, folder),
    "islands, simulated": lambda: beside_sep(points(0)[0]),
    "islands, 14 x 14 mosaic": lambda: beside_sep(mosaic(14)),
    "features": lambda: in_own_process(1, kernels.paper_preprocessing, str(data)),
    "inference": lambda: in_own_process(1, networks.inference),
    "training": lambda: in_own_process(1, networks.training),
    "ray": lambda: in_own_process(2, networks.ray_overhead),
    "xor": lambda: commands.xor_grid(folder),
    "classify, one cutout": lambda: {"seconds": commands.classify_seconds(mosaic(1))},
    "classify, 24 x 24 mosaic": lambda: commands.classify_beside_pybdsf(mosaic(24)),
}

with scratch:
    for title, measure in MEASUREMENTS.items():
        if title.startswith(tuple(options.only or [""])):
            print(title)
            for name, value in measure().items():
                print(f"    {name}: {value:.4g}", flush=True)
