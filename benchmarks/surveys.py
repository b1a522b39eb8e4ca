"""Surveys' sizes, workers and faults, through the command line."""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path

import numpy as np
import psutil
from astropy.io import fits
from astropy.table import Table

from benchmarks.timing import measured
from rgscale.core.files import remove

FIRST_SHAPE, OVERLAP = (1150, 1550), 100
BASELINE_SECONDS = 0.224  # The authors' preprocessing and network, for one source.
ONE_THREAD = ["--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def classify(*arguments: object, out: Path) -> dict[str, float]:
    return measured("-m", "rgscale", "classify", *arguments, "--out", out, "--overwrite")


def large_field(small: Path, large: Path) -> dict[str, float]:
    runs = [
        classify(path, "--workers", 2, out=path.with_suffix(".parquet")) for path in (small, large)
    ]
    names = "a tenth", "whole"
    return {f"{n}, {k}": v for n, run in zip(names, runs, strict=True) for k, v in run.items()}


def write_rows(mosaic: Path, count: int) -> Path:
    """The stitched galaxies in a random order, each time at a slightly different position."""
    rng, truth = np.random.default_rng(0), Table.read(mosaic.with_suffix(".truth.csv"))
    rows = truth["ra", "dec", "label"][rng.integers(len(truth), size=count)]
    for axis in ("ra", "dec"):
        rows[axis] += rng.normal(0, 1 / 3600, count)
    rows.write(path := mosaic.with_name(f"rows-{count}.csv"), overwrite=True)
    return path


def given_rows(mosaic: Path, count: int) -> dict[str, float]:
    rows = write_rows(mosaic, count)
    run = classify(mosaic, "--catalogue", rows, "--as-given", out=rows.with_suffix(".parquet"))
    page = rows.with_suffix(".html")
    shown = measured(
        "-m", "rgscale", "report", rows.with_suffix(".parquet"), "--out", page, "--overwrite"
    )
    run |= {"times the baseline": BASELINE_SECONDS * count / run["seconds"]}
    return (
        run | {f"report {k}": v for k, v in shown.items()} | {"page MB": page.stat().st_size / 1e6}
    )


def write_files(mosaic: Path, folder: Path, count: int, shape: tuple[int, int]) -> Path:
    """Overlapping files cut from copies of the mosaic, each copy at its own right ascension."""
    pixels, header = fits.getdata(mosaic, header=True)
    spans = (range(0, len(pixels) - side + 1, side - OVERLAP) for side in shape)
    corners = list(product(*spans))
    folder.mkdir(exist_ok=True)
    for number in range(len(os.listdir(folder)), count):
        copy, place = divmod(number, len(corners))
        (top, left), own = corners[place], header.copy()
        own.update(
            CRPIX1=header["CRPIX1"] - left, CRPIX2=header["CRPIX2"] - top, CRVAL1=10.0 * copy
        )
        part = pixels[top : top + shape[0], left : left + shape[1]]
        fits.writeto(folder / f"{number:04d}.fits", np.array(part), own, overwrite=True)
    return folder


def many_files(mosaic: Path, files: Path) -> dict[str, float]:
    pixels = [fits.getval(mosaic, "NAXIS1") ** 2, len(os.listdir(files)) * np.prod(FIRST_SHAPE)]
    runs = [classify(path, out=path.with_suffix(".parquet")) for path in (mosaic, files)]
    one, many = (n / run["seconds"] / 1e6 for n, run in zip(pixels, runs, strict=True))
    return runs[1] | {"Mpixel/s, one field": one, "Mpixel/s, files": many, "ratio": many / one}


@contextmanager
def dask_cluster(folder: Path, places: list[tuple[list[str], str]]) -> Iterator[Path]:
    """The scheduler and then each worker, as a prefix to its command and its own address."""
    remove(file := folder / "scheduler.json")
    with ExitStack() as stack:
        for number, (prefix, host) in enumerate(places):
            role = ["worker", *ONE_THREAD] if number else ["scheduler", "--port=0", *ONE_THREAD[2:]]
            line = [*prefix, sys.executable, "-m", "dask", *role, "--host", host]
            started = subprocess.Popen([*line, "--scheduler-file", file], stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(started).terminate)
        while not file.exists():
            time.sleep(0.1)
        yield file


def two_workers(mosaic: Path, count: int) -> dict[str, float]:
    """On a cluster that is already up, and less the time of a job of one row."""
    seconds = []
    for workers in (1, 2):
        with dask_cluster(mosaic.parent, [([], "127.0.0.1")] * (1 + workers)) as file:
            runs = [
                classify(
                    mosaic,
                    "--catalogue",
                    rows,
                    "--as-given",
                    "--scheduler",
                    file,
                    out=rows.with_suffix(".fits"),
                )
                for rows in (write_rows(mosaic, n) for n in (2000, 1, count))
            ]
        seconds.append(runs[2]["seconds"] - runs[1]["seconds"])
    return {"one worker": seconds[0], "two": seconds[1], "ratio": seconds[0] / seconds[1]}


def scheduling(folder: Path, count: int = 3000) -> dict[str, float]:
    """Units that do nothing, through the runner that every job uses."""
    from rgscale.cluster.runner import start_runner
    from rgscale.core.settings import Resources

    with (
        dask_cluster(folder, [([], "127.0.0.1")] * 3) as file,
        start_runner(Resources(scheduler=str(file))) as runner,
    ):
        runner.run("", [int] * 100)
        started, client = time.perf_counter(), time.process_time()
        runner.run("", [int] * count)
        spent = time.perf_counter() - started, time.process_time() - client
    return {"ms a unit": 1e3 * spent[0] / count, "of it the client's": 1e3 * spent[1] / count}


def kills(files: Path, trials: int = 20) -> dict[str, float]:
    """Each trial kills the client or a worker at a seeded moment, and runs until it is done."""
    rng, out = random.Random(0), files.with_name("killed.parquet")
    whole = classify(files, "--workers", 2, out=out)["seconds"]
    expected, same, landed = out.read_bytes(), 0, 0
    line = [sys.executable, "-m", "rgscale", "classify", files, "--out", out, "--workers", "2"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for trial in range(trials):
        for written in list(out.parent.glob("killed.*")):
            remove(written)
        run = psutil.Popen(line, **quiet)
        time.sleep(rng.uniform(0.05, 0.9) * whole)
        with suppress(psutil.NoSuchProcess):
            while trial % 2 and run.poll() is None and not _workers(run):
                time.sleep(0.05)
            rng.choice(_workers(run) if trial % 2 else [run]).send_signal(signal.SIGKILL)
            landed += 1
        if run.wait() and not trial % 2:
            subprocess.run(line, check=True, **quiet)
        same += out.exists() and out.read_bytes() == expected
    return {"trials": trials, "kills that landed": landed, "the same bytes": same}


def _workers(run: psutil.Process) -> list[psutil.Process]:
    return [child for child in run.children(True) if "spawn_main" in " ".join(child.cmdline())]


def namespaces(files: Path) -> dict[str, float]:
    """The scheduler, two workers and the client, each a host of its own. It needs root."""
    names = [f"rgscale-{os.getpid()}-{n}" for n in range(4)]
    hub, out = names[0], files.with_name("apart.parquet")

    def ip(*words: str) -> None:
        subprocess.run(["ip", *words], check=True)

    with ExitStack() as stack:
        for number, name in enumerate(names):
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            if number:
                ip(
                    "-n",
                    hub,
                    "link",
                    "add",
                    f"to{number}",
                    "type",
                    "veth",
                    "peer",
                    "eth0",
                    "netns",
                    name,
                )
                ip("-n", hub, "link", "set", f"to{number}", "master", "eth0", "up")
            else:
                ip("-n", hub, "link", "add", "eth0", "type", "bridge")
            ip("-n", name, "address", "add", f"192.0.2.{number + 1}/24", "dev", "eth0")
            for link in ("eth0", "lo"):
                ip("-n", name, "link", "set", link, "up")
        places = [
            (["ip", "netns", "exec", name], f"192.0.2.{n + 1}") for n, name in enumerate(names)
        ]
        file = stack.enter_context(dask_cluster(files.parent, places[:3]))
        line = [sys.executable, "-m", "rgscale", "classify", files, "--out", out, "--overwrite"]
        subprocess.run([*places[3][0], *line, "--scheduler", file], check=True, capture_output=True)
    apart = out.read_bytes()
    classify(files, out=out)
    return {"the same bytes": apart == out.read_bytes(), "rows": len(Table.read(out))}
