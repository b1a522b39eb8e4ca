"""Errors that a user can act on."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class RgscaleError(Exception):
    """A fault in what the user gave. Its message names the cause and the remedy."""


class FatalError(RgscaleError):
    """A fault of the machines rather than of one input, so there is no use in going on."""


class IncompleteError(RgscaleError):
    """Some of the work failed. The rest was written, and `result` holds it."""

    def __init__(self, summary: str, failures: Sequence[str] = (), result: object = None) -> None:
        super().__init__("\n  ".join([summary, *failures]))
        self.failures = list(failures)
        self.result = result


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Put the file that they are about before the messages raised within."""
    try:
        yield
    except RgscaleError as error:
        raise type(error)(f"{subject}: {error}") from error


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_of_storage(error: BaseException) -> bool:
    """The S3 client has errors of its own, as for no answer or no credentials."""
    return isinstance(error, OSError) or type(error).__module__.startswith("botocore")


def listed(items: Iterable[object], most: int = 20) -> str:
    """Items for a message, cut short if there are many."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
