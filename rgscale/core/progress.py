"""Progress bars on standard error."""

from typing import Self

import rich.progress
from rich.console import Console


class Progress:
    """One bar for each title. A bar's total may grow as more work is found."""

    def __init__(self, shown: bool) -> None:
        self._bars = rich.progress.Progress(
            "{task.description}",
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            redirect_stdout=False,
        )
        self._shown = shown
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._totals: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown and self._tasks:
            self._bars.stop()

    def add(self, title: str, steps: int) -> None:
        if not (steps and title):
            return
        if self._shown:
            self._bars.start()
        if title not in self._tasks:
            self._tasks[title] = self._bars.add_task(title)
        self._totals[title] = self._totals.get(title, 0) + steps
        self._bars.update(self._tasks[title], total=self._totals[title])

    def advance(self, title: str) -> None:
        if title:
            self._bars.advance(self._tasks[title])
