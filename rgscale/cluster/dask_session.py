"""Dask workers: the caller's, those of a scheduler, or local processes on loopback."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from rgscale.cluster.runner import CHECK_SECONDS, Crashed, Unit
from rgscale.core.errors import FatalError, RgscaleError, is_of_storage
from rgscale.core.settings import Resources

log = logging.getLogger(__name__)

CONNECT_SECONDS, WORKERLESS_SECONDS = 10, 60
RETRIES = 2  # Dask blames every task that a dead worker held, and gives up after three.
_LOCAL = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class DaskWorkers:
    def __init__(self, client: Any) -> None:
        self._client, self._address = client, client.scheduler.address
        self._threads, self._checked, self._last_seen = 0, 0.0, time.monotonic()
        self._units: dict[Any, Unit] = {}

    def count(self) -> int:
        now = time.monotonic()
        if now - self._checked > CHECK_SECONDS or not self._threads:
            with self._answering():
                threads = self._client.sync(self._client.scheduler.ncores, callback_timeout=30)
            if not (threads or self._checked):
                log.info("Waiting for workers to join %s.", self._address)
            self._threads, self._checked = sum(threads.values()), now
            self._last_seen = now if threads else self._last_seen
        if now - self._last_seen > WORKERLESS_SECONDS:
            raise FatalError(
                f"The scheduler at {self._address} has had no workers for {WORKERLESS_SECONDS} s. "
                "Start some, and run again."
            )
        return max(self._threads, 1)

    def submit(self, unit: Unit) -> Any:
        with self._answering():
            future = self._client.submit(unit, pure=False)
        self._units[future] = unit
        return future

    def result(self, future: Any) -> Any:
        unit, retries = self._units.pop(future), RETRIES
        while True:
            try:
                return future.result(CHECK_SECONDS)
            except TimeoutError:  # Its worker died with the result, so it is being done again.
                self.count()
            except KilledWorker:
                if not retries:
                    return Crashed()
                future, retries = self._client.submit(unit, pure=False), retries - 1
            except CancelledError as error:
                raise self._lost() from error
            except Exception as error:
                if isinstance(error, RgscaleError) or is_of_storage(error):
                    raise
                raise FatalError(
                    f"The cluster could not run a task ({type(error).__name__}: {error}). Install "
                    "the same rgscale for the scheduler and every worker."
                ) from error

    def abandon(self) -> None:
        """The caller's cluster should not go on with the tasks of a run that has ended."""
        for future in self._units:
            future.release()

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A closed client fails in many ways.
            raise self._lost() from error

    def _lost(self) -> FatalError:
        return FatalError(
            f"The Dask scheduler at {self._address} stopped answering. Start it, and run again: "
            "finished work is kept."
        )


@contextmanager
def dask_workers(resources: Resources, processes: int) -> Iterator[DaskWorkers]:
    with ExitStack() as stack:
        client = resources.client
        if client is None:
            stack.enter_context(dask.config.set({"distributed.comm.timeouts.connect": "10s"}))
            address = resources.scheduler or stack.enter_context(_local_cluster(processes))
            stack.callback((client := _connect(address)).close, timeout=CONNECT_SECONDS)
        stack.callback((workers := DaskWorkers(client)).abandon)
        yield workers


@contextmanager
def _local_cluster(processes: int) -> Iterator[str]:
    # A new process would run the caller's script again, unless that looks like a package's.
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("rgscale.__main__", None)
    try:
        with (
            TemporaryDirectory() as scratch,
            dask.config.set(_LOCAL | {"temporary-directory": scratch}),
            _started(processes) as cluster,
        ):
            yield cluster.scheduler_address
    finally:
        main.__spec__ = spec


def _started(processes: int, retries: int = RETRIES) -> Any:
    """Dask replaces a worker that dies later, but gives up if one dies while it is starting."""
    try:
        return LocalCluster(
            n_workers=processes,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Results are files, so there is nothing for Dask to spill.
            silence_logs=logging.CRITICAL,
            preload=["rgscale.cluster.worker"],
        )
    except RuntimeError as error:
        if retries:
            return _started(processes, retries - 1)
        raise FatalError(f"Local workers cannot start ({error}). Give --workers 1.") from error


def _connect(address: str) -> Any:
    """An address, or the file that `dask scheduler --scheduler-file` wrote."""
    try:
        if address.endswith(".json"):
            with open(address, "rb") as file:
                address = json.load(file)["address"]
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        raise FatalError(
            f"No Dask scheduler answers at {address}. Check the address, such as tcp://host:8786."
        ) from error
