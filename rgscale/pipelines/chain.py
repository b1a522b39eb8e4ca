"""The one chain from images to parts, which `classify` and `preprocess` share."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rgscale.cluster.runner import Crashed, Plan, Runner, Step
from rgscale.core.places import locate, stamp
from rgscale.core.rows import batched
from rgscale.io.images import is_png
from rgscale.pipelines import units
from rgscale.pipelines.job import Failure, Job, attempt
from rgscale.pipelines.workspace import Held, Summary, Workspace

log = logging.getLogger(__name__)

# From these on, a local job is given processes.
MANY_FIELDS, MANY_BATCHES, MANY_ROWS = 200, 30, 20_000


class Chain:
    """After `run`, `pieces` and `summaries` say what the output is made of, in its order."""

    def __init__(self, job: Job, workspace: Workspace, files: Sequence[Path]) -> None:
        self.job, self.failures = job, list[str]()
        self.pieces: dict[str, Held] = {}
        self._done: dict[str, Summary] = {}
        stamps, finished = {str(file): stamp(file) for file in files}, job.parts.finished()
        for key, held in workspace.sealed.items():
            if key in finished and all(stamps.get(file, was) == was for file, was in held.items()):
                self.pieces[key] = held
            else:
                stamps = {file: stamp(locate(file)) for file in held} | stamps
        kept = {file for held in self.pieces.values() for file in held}
        if earlier := kept - set(stamps):
            log.info(
                "Extending %s, which holds %d other inputs.", workspace.outputs[0], len(earlier)
            )
        new = [file for file in stamps if file not in kept]
        cutouts = dict.fromkeys(f for f in new if job.settings.cutouts or is_png(Path(f)))

        def unfinished(groups: Any) -> list[str]:
            pieces = ({file: stamps[file] for file in group} for group in groups)
            keyed = {job.parts.key_of(held): held for held in pieces}
            self.pieces |= keyed
            return [key for key in keyed if key not in finished]

        self._fields = unfinished([file] for file in new if file not in cutouts)
        self._batches = unfinished(batched(cutouts, units.BATCH))
        self._done = {key: job.parts.summary(key) for key in self.pieces if key in finished}

    def is_long(self, rows: int) -> bool:
        """Whether much of what is left is spent in Python, rather than in kernels."""
        files = (locate(file) for key in self._fields[:MANY_FIELDS] for file in self.pieces[key])
        heavy = len(self._fields) > 2 and sum(f.stat().st_size for f in files if f.exists()) > 2**31
        many_rows = bool(self._fields) and rows >= MANY_ROWS
        return (
            heavy
            or many_rows
            or len(self._fields) >= MANY_FIELDS
            or len(self._batches) >= MANY_BATCHES
        )

    @property
    def summaries(self) -> list[Summary]:
        return [self._done[key] for key in self.pieces]

    def run(self, runner: Runner) -> None:
        renamed: dict[str, str] = {}

        def plans() -> Iterator[Plan]:
            for title, keys, plan in (
                ("Fields", self._fields, self._field),
                ("Batches of cutouts", self._batches, self._batch),
            ):
                shown = title if len(keys) > 1 else ""
                runner.progress.add(shown, len(keys))
                for key in keys:
                    yield recorded(shown, key, plan(key))

        def recorded(title: str, key: str, plan: Plan) -> Plan:
            if summary := (yield from self._until_failure(key, plan)):
                self._done[summary.key], renamed[key] = summary, summary.key
            runner.progress.advance(title)

        try:
            runner.drive(plans())
        finally:
            units.forget_fields()
        pieces = ((renamed.get(key, key), held) for key, held in self.pieces.items())
        self.pieces = {key: held for key, held in pieces if key in self._done}
        self.failures.sort()
        self._log_notes()

    def _field(self, key: str) -> Plan:
        (file,) = self.pieces[key]
        as_unit = partial(self._unit, key)
        (opened,) = yield Step("", [as_unit(units.open_field, key, file)])
        if isinstance(opened, Summary):
            return opened
        return (yield from units.field_steps(self.job, opened, as_unit))

    def _batch(self, key: str) -> Plan:
        held = self.pieces[key]
        ((summary, failures),) = yield Step("", [self._unit(key, units.cut_files, held)])
        self.failures += failures.values()
        self.pieces[key] = {file: was for file, was in held.items() if file not in failures}
        return summary

    def _unit(self, key: str, unit: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        return partial(attempt, self.job, self.pieces[key], unit, *arguments)

    def _until_failure(self, key: str, plan: Plan) -> Plan:
        results: Any = None
        while True:
            try:
                results = yield plan.send(results)
            except StopIteration as end:
                return end.value
            for result in results:
                if isinstance(result, Crashed):
                    cause = "it kills its workers, perhaps for lack of memory. Give them more."
                    result = Failure(f"{next(iter(self.pieces[key]))}: {cause}")
                if isinstance(result, Failure):
                    self.failures.append(result.message)
                    return None

    def _log_notes(self) -> None:
        files = defaultdict(list)
        for summary in self.summaries:
            for file, notes in summary.notes.items():
                for note in notes:
                    files[note].append(file)
        for note, (first, *others) in files.items():
            log.info("%s%s: %s.", first, f" and {len(others)} more" * bool(others), note)
