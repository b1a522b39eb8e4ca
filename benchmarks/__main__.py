"""Measure rgscale beside its peers. Run it on a quiet machine."""

import argparse
import tempfile
from functools import cache, partial
from pathlib import Path

import rgscale
from benchmarks import accuracy, commands, detector, finders, finding, kernels, networks, surveys
from benchmarks.fields import stitch
from benchmarks.point_sources import score_points, write_points
from benchmarks.timing import in_own_process

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("only", nargs="*", help="run only the measurements that start with these")
parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds data/ and tools/")
parser.add_argument("--keep", type=Path, help="a folder to keep the inputs and outputs in")
options = parser.parse_args()
data = options.shared / "data"
scratch = tempfile.TemporaryDirectory()
folder = options.keep or Path(scratch.name)
folder.mkdir(parents=True, exist_ok=True)


@cache
def mosaic(cells: int) -> Path:
    if not (path := folder / f"mosaic-{cells}.fits").exists():
        stitch(options.shared, path, cells)
    return path


@cache
def points(apart: float) -> tuple:
    path = folder / f"points-{apart}.fits"
    return path, write_points(path, "first", 4096, seed=11, apart=apart)


@cache
def cutouts(count: int) -> Path:
    return commands.write_cutouts(mosaic(24), folder / f"cutouts-{count}", count)


def first_files(count: int) -> Path:
    return surveys.write_files(mosaic(48), folder / "first", count, surveys.FIRST_SHAPE)


@cache
def small_fields() -> Path:
    return surveys.write_files(mosaic(15), folder / "small", 200, (300, 300))


def emu_field() -> Path:
    if not (path := folder / "emu.fits").exists():
        rgscale.simulate(path, survey="askap", size=14_332)
    return path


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
    "classify, 24 x 24 mosaic": lambda: commands.classify_beside_pybdsf(mosaic(24)),
    "inputs, start-up": lambda: commands.start_up(folder),
    "inputs, one cutout": lambda: commands.chain(cutouts(1) / "0/0.fits", folder, cutouts=True),
    "inputs, crowded": lambda: commands.chain(commands.crowded(data, folder), folder),
    "inputs, compressed": lambda: commands.chain(commands.compressed(mosaic(24)), folder),
    "inputs, wide beam": lambda: commands.chain(commands.wide_beam(folder), folder),
    "inputs, labelled": lambda: commands.both_ways(
        "evaluate", data / "radio-galaxy-dataset", 0, fold=0
    ),
    "inputs, 100,000 cutouts": lambda: surveys.classify(
        cutouts(100_000), "--cutouts", out=folder / "cutouts.parquet"
    ),
    "survey, large field": lambda: surveys.large_field(mosaic(15), mosaic(48)),
    "survey, EMU field": lambda: surveys.classify(emu_field(), out=folder / "emu.parquet"),
    "survey, 1,000 files": lambda: surveys.many_files(mosaic(48), first_files(1000)),
    "survey, two workers": lambda: surveys.two_workers(mosaic(24), 55_000),
    "survey, scheduling": lambda: surveys.scheduling(folder),
    "survey, 100,000 rows": lambda: surveys.given_rows(mosaic(24), 100_000),
    "survey, a million rows": lambda: surveys.given_rows(mosaic(24), 1_000_000),
    "faults, kills": lambda: surveys.kills(small_fields()),
    "faults, namespaces": lambda: surveys.namespaces(small_fields()),
    "finders, real pixels": lambda: finders.on_real_pixels(mosaic(14)),
    "detector, RadioGalaxyNET": lambda: detector.on_radiogalaxynet(data),
    "detector, simulated": lambda: detector.on_simulated_askap(folder),
    **{
        f"fit, {network}": partial(
            in_own_process, 1, finders.fit_sixteen, str(data), network, steps
        )
        for network, steps in finders.STEPS.items()
    },
}

with scratch:
    for title, measure in MEASUREMENTS.items():
        if title.startswith(tuple(options.only or [""])):
            print(title)
            for name, value in measure().items():
                print(f"    {name}: {value:.4g}", flush=True)
