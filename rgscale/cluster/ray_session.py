"""Starting or joining Ray, and sharing its machines between trials."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rgscale.cluster.limits import allowed_cores
from rgscale.core.errors import RgscaleError

SMALL_TRIALS_A_GPU = 4
LARGE_TRIAL_CORES = 4
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # A trial that has no GPU sees none.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


@dataclass(frozen=True)
class Machines:
    gpus: float
    least_cores: int  # On any node that runs trials.
    least_shared_bytes: float

    def share(self, large: bool, uses_gpu: bool) -> dict[str, float]:
        """A small network gets one core whatever is free, so that its sums never reorder."""
        cores = min(LARGE_TRIAL_CORES, self.least_cores) if large else 1
        if self.gpus and uses_gpu:
            return {"CPU": 1, "GPU": 1 if large else 1 / SMALL_TRIALS_A_GPU}
        return {"CPU": cores}


@contextmanager
def ray_session(address: str | None, cores: int | None) -> Iterator[Machines]:
    """A session that the caller's program already has is used, and left running."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if not address:
        # Despite its name, this keeps a Linux Ray on loopback too. Ray reads it on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        if constants := sys.modules.get("ray._private.ray_constants"):
            constants.ENABLE_RAY_CLUSTER = False  # type: ignore[attr-defined]
    import ray

    ours = not ray.is_initialized()
    if ours:
        _start(address, cores or allowed_cores())
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        working = [node for node in nodes if node.get("CPU", 0) >= 1] or nodes
        yield Machines(
            sum(node.get("GPU", 0) for node in working),
            max(1, int(min(node.get("CPU", 1) for node in working))),
            min(node.get("object_store_memory", 0) for node in nodes),
        )
    finally:
        if ours:
            ray.shutdown()


def _start(address: str | None, cores: int) -> None:
    import ray

    if not address:
        ray.init(
            "local",
            num_cpus=cores,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
        return
    try:
        _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, ValueError) as error:
        raise RgscaleError(
            f"No Ray cluster answers at {address}. Run this on one of its nodes, with the address "
            "that `ray start --head` printed."
        ) from error


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    import socket

    host, _, port = address.rpartition(":")
    if port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def limit_threads(cores: int) -> None:
    """Call in a worker before it first imports TensorFlow."""
    os.environ.update(
        TF_NUM_INTRAOP_THREADS=str(cores),
        TF_NUM_INTEROP_THREADS="1",
        OMP_NUM_THREADS=str(cores),
        TF_FORCE_GPU_ALLOW_GROWTH="true",
        KERAS_BACKEND="tensorflow",
    )
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
