"""What a local worker process runs first."""

import gc
import signal
from typing import Any


def dask_setup(_worker: Any) -> None:
    # Ctrl-C reaches the whole process group, and it is the client's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)
