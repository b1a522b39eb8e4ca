"""Keeping two runs out of one folder."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rgscale.core.errors import RgscaleError
from rgscale.core.places import is_remote, stamp

LOCK = "lock"
RENEW_SECONDS, LEASE_SECONDS = 2, 10


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Make the folder, and hold it. A run that is killed lets go."""
    try:
        release = _lease(folder / LOCK) if is_remote(folder) else _lock(folder / LOCK)
    except (Timeout, FileExistsError) as error:
        busy = f"Another run is writing {folder}. Wait, or choose another --out."
        blocked = not is_remote(folder) and not folder.is_dir()
        raise RgscaleError(
            f"{folder}: a file is in the way. Move it." if blocked else busy
        ) from error
    except OSError as error:
        raise RgscaleError(f"{folder}: {error.strerror or error}. Choose another --out.") from error
    try:
        yield
    finally:
        release()


def _lock(path: Path) -> Callable[[], None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, blocking=False)
    lock.acquire()
    return lock.release


def _lease(path: Path) -> Callable[[], None]:
    """An object store has no locks. The holder keeps changing a file; one left alone is free."""
    # Stamped, not read: a read is two requests, and fails if a renewal comes between them.
    if seen := stamp(path):
        for _ in range(LEASE_SECONDS):
            time.sleep(1)
            if stamp(path) not in (seen, ""):
                raise FileExistsError
        # Only one of those who waited can create this.
        with path.with_name(f"{LOCK}-{seen}").open("xb") as claim:
            claim.write(b"taken")
        path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.write(uuid.uuid4().hex.encode())
    stop = threading.Event()

    def renew() -> None:
        while not stop.wait(RENEW_SECONDS):
            with suppress(Exception):  # The run's own requests will report a server that is down.
                path.write_text(uuid.uuid4().hex)

    (thread := threading.Thread(target=renew, daemon=True)).start()

    def release() -> None:
        stop.set()
        thread.join()
        path.unlink(missing_ok=True)

    return release
