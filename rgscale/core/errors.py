"""Errors that a user can act on."""

from collections.abc import Sequence


class RgscaleError(Exception):
    """A fault in what the user gave. Its message names the cause and the remedy."""


class IncompleteError(RgscaleError):
    """Some of the work failed. The rest was written, and `result` holds it."""

    def __init__(self, summary: str, failures: Sequence[str] = (), result: object = None) -> None:
        super().__init__("\n  ".join([summary, *failures]))
        self.failures = list(failures)
        self.result = result
