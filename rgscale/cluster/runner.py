"""Running a stream of units as Dask tasks, in this process or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task
from dask.utils import parse_bytes

from rgscale.core.errors import RgscaleError
from rgscale.core.progress import Progress
from rgscale.core.settings import Resources

Result = TypeVar("Result")
Unit = Callable[[], Result]

UNITS_A_WORKER = 64
BASE_BYTES = 400e6
TILE_BYTES_A_PIXEL = 30
CONNECT_SECONDS = 10


class Runner:
    def __init__(self, workers: int, progress: Progress, client: Any = None) -> None:
        self.workers, self._progress, self._client = workers, progress, client

    def run(self, title: str, units: Sequence[Unit[Result]]) -> list[Result]:
        """Each unit's result, in order. Only a bounded window of them is ever submitted."""
        self._progress.add(title, len(units))
        results: list[Result] = []
        for window in batched(units, UNITS_A_WORKER * self.workers):
            run = self._on_cluster if self._client else self._in_threads
            results += run(window, lambda *_: self._progress.advance(title))
        return results

    def _in_threads(self, units: list[Unit[Result]], done: Callable[..., None]) -> list[Result]:
        # The kernels and the network release the GIL, and threads need no start-up.
        graph = {n: Task(n, _call, DataNode(None, unit)) for n, unit in enumerate(units)}
        after_each = [(None, None, None, done, None)]
        results = dask.threaded.get(
            graph, list(graph), num_workers=self.workers, callbacks=after_each
        )
        return list(results)

    def _on_cluster(self, units: list[Unit[Result]], done: Callable[..., None]) -> list[Result]:
        from distributed import KilledWorker, as_completed

        futures = [self._client.submit(unit, pure=False) for unit in units]
        for _ in as_completed(futures, loop=self._client.loop):
            done()
        try:
            return list(self._client.gather(futures))
        except KilledWorker as error:
            raise RgscaleError(
                "Workers keep dying, perhaps for lack of memory. Run again with a smaller --tile."
            ) from error


def batched(items: Iterable[Result], size: int) -> Iterator[list[Result]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _call(unit: Unit[Result]) -> Result:
    return unit()


@contextmanager
def start_runner(resources: Resources) -> Iterator[Runner]:
    with ExitStack() as stack:
        client = stack.enter_context(_connect(resources.scheduler)) if resources.scheduler else None
        workers = max(1, sum(client.nthreads().values())) if client else _local_workers(resources)
        yield Runner(workers, stack.enter_context(Progress(resources.progress)), client)


def memory_bytes(size: str | int) -> int:
    try:
        return int(parse_bytes(size))
    except ValueError:
        raise RgscaleError(f"--memory is {size!r}. Give a size such as 4GB.") from None


def _local_workers(resources: Resources) -> int:
    workers = resources.workers or CPU_COUNT
    if resources.memory is None:
        return workers
    budget = memory_bytes(resources.memory)
    each = TILE_BYTES_A_PIXEL * max(resources.tile, 1500) ** 2
    if budget < BASE_BYTES + each:
        least = (BASE_BYTES + each) / 1e6
        raise RgscaleError(f"--memory is too small for one worker. Give at least {least:.0f}MB.")
    return min(workers, int((budget - BASE_BYTES) // each))


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RgscaleError(
            f"No Dask scheduler answers at {address}. Check the address, such as tcp://host:8786."
        ) from error
