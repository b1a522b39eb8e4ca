"""Running plans, each a chain of steps, with a bounded window of their units under way."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from rgscale.cluster.limits import allowed_bytes, allowed_cores, memory_bytes
from rgscale.core.errors import RgscaleError
from rgscale.core.progress import Progress
from rgscale.core.settings import Resources

Unit = Callable[[], Any]

UNITS_A_WORKER = 4
BASE_BYTES, TILE_BYTES_A_PIXEL = 400e6, 30
PROCESS_BYTES = 1e9  # A process's own libraries, and the joining of a large field.
CHECK_SECONDS = 2


class Step(NamedTuple):
    """Units that may run together. A plan yields one, and is sent their results in order."""

    title: str
    units: Sequence[Unit]


Plan = Generator[Step, list[Any], Any]


class Crashed(NamedTuple):
    """The result of a unit that kills each worker that it is given to."""


class Workers(Protocol):
    def count(self) -> int:
        """Raises if there will never be any."""

    def submit(self, unit: Unit) -> Any:
        """Returns a future."""

    def result(self, future: Any) -> Any: ...


@dataclass
class _Underway:
    plan: Plan
    title: str
    results: list[Any]
    left: int


class Runner:
    def __init__(self, workers: Workers, progress: Progress) -> None:
        self._workers, self.progress = workers, progress

    def run(self, title: str, units: Sequence[Unit]) -> list[Any]:
        """Each unit's result, in order."""
        results: list[Any] = []

        def plan() -> Plan:
            results.extend((yield Step(title, units)))

        self.drive([plan()])
        if any(isinstance(result, Crashed) for result in results):
            raise RgscaleError("Workers keep dying. Give each more memory, and run again.")
        return results

    def drive(self, plans: Iterable[Plan]) -> None:
        """A plan starts only when those before it have nothing waiting, so few are open at once."""
        unstarted, finished = iter(plans), SimpleQueue[Any]()
        waiting: deque[tuple[_Underway, int, Unit]] = deque()
        running: dict[Any, tuple[_Underway, int]] = {}

        def advance(plan: Plan, results: Any) -> None:
            try:
                while not (step := plan.send(results)).units:
                    results = []
            except StopIteration:
                return
            self.progress.add(step.title, len(step.units))
            underway = _Underway(plan, step.title, [None] * len(step.units), len(step.units))
            waiting.extend((underway, index, unit) for index, unit in enumerate(step.units))

        while True:
            while len(running) < UNITS_A_WORKER * self._workers.count():
                if waiting:
                    underway, index, unit = waiting.popleft()
                    running[future := self._workers.submit(unit)] = underway, index
                    future.add_done_callback(finished.put)
                elif plan := next(unstarted, None):
                    advance(plan, None)
                else:
                    break
            if not running:
                return
            try:
                underway, index = running.pop(future := finished.get(timeout=CHECK_SECONDS))
            except Empty:
                continue
            underway.results[index] = self._workers.result(future)
            underway.left -= 1
            self.progress.advance(underway.title)
            if not underway.left:
                advance(underway.plan, underway.results)


def run_here(plan: Plan) -> Any:
    """A whole plan within one unit. Returns what the plan does."""
    results: Any = None
    try:
        while True:
            results = [unit() for unit in plan.send(results).units]
    except StopIteration as end:
        return end.value


class _Threads:
    """The kernels and the network release the GIL, and threads need no start-up."""

    def __init__(self, threads: int) -> None:
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)

    def count(self) -> int:
        return self._threads

    def submit(self, unit: Unit) -> Any:
        return self._pool.submit(unit)

    def result(self, future: Any) -> Any:
        return future.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def start_runner(resources: Resources, long_job: bool = False) -> Iterator[Runner]:
    """A `long_job` repays the start of a local cluster, whose processes share no GIL."""
    with ExitStack() as stack:
        workers: Workers
        threads, processes = _local_workers(resources)
        may_start = processes > 1 and not multiprocessing.current_process().daemon
        if resources.client or resources.scheduler or (long_job and may_start):
            from rgscale.cluster.dask_session import dask_workers

            workers = stack.enter_context(dask_workers(resources, processes))
        else:
            workers = pool = _Threads(threads)
            stack.callback(pool.close)
        yield Runner(workers, stack.enter_context(Progress(resources.progress)))


def _local_workers(resources: Resources) -> tuple[int, int]:
    """How many fit as threads, and how many as processes."""
    workers = resources.workers or allowed_cores()
    budget = allowed_bytes() if resources.memory is None else memory_bytes(resources.memory)
    each = TILE_BYTES_A_PIXEL * min(max(resources.tile, 1500), 20_000) ** 2
    if resources.memory is not None and budget < BASE_BYTES + each:
        least = (BASE_BYTES + each) / 1e6
        raise RgscaleError(f"--memory is too small for one worker. Give at least {least:.0f}MB.")
    threads, processes = (int((budget - BASE_BYTES) // n) for n in (each, each + PROCESS_BYTES))
    return max(1, min(workers, threads)), min(workers, processes)
