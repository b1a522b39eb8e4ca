"""Clocks, and processes held to a number of cores."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def median_seconds(work: Callable[[], object], repeats: int = 5, warm: bool = True) -> float:
    if warm:
        work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def python(cores: int, *arguments: object) -> str:
    """Run Python on the first few cores, and return what it prints."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def in_own_process(cores: int, function: Callable[..., object], *arguments: object) -> dict:
    """Call a function of this package with plain arguments, in a fresh process."""
    call = f"{function.__name__}(*{list(arguments)!r})"
    script = f"import json; from {function.__module__} import *; print(json.dumps({call}))"
    return json.loads(python(cores, "-c", script).splitlines()[-1])


def measured(*arguments: object) -> dict[str, float]:
    """Run Python once. Its memory is the peak of the sum over all its processes, by RSS."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        while run.returncode is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (run, *_forked_fully(run))))
            with suppress(psutil.TimeoutExpired):
                run.wait(min(0.02 + (time.perf_counter() - started) / 200, 0.5))
        if run.returncode:
            raise RuntimeError(log.seek(0) or log.read()[-2000:])
    return {"seconds": time.perf_counter() - started, "GB": peak / 1e9}


def _forked_fully(run: psutil.Process) -> list[psutil.Process]:
    """Between fork and exec, a child shows its parent's command and shares its memory."""
    return [child for child in run.children(True) if child.cmdline() != child.parent().cmdline()]
