"""The one chain from images to parts, which `classify` and `preprocess` share."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rgscale.cluster.runner import Runner, batched
from rgscale.core.files import remove, save_json
from rgscale.core.region import tiles
from rgscale.io.images import Image, is_png, open_image
from rgscale.pipelines import units
from rgscale.pipelines.units import Failure, Job, attempt
from rgscale.pipelines.workspace import Pieces, Workspace, digest, stamp

log = logging.getLogger(__name__)

FIELDS_A_WORKER = 4  # Bounds the scratch space that unpacked fields take at once.
DONE = "done.json"


class Chain:
    """After `run`, `pieces` holds what the output is made of, and `failures` what went wrong."""

    def __init__(self, job: Job, workspace: Workspace, runner: Runner) -> None:
        self.job, self.workspace, self.runner = job, workspace, runner
        self.pieces: Pieces = {}
        self.failures: list[str] = []
        self._failed: set[str] = set()
        self._notes: dict[str, list[Path]] = defaultdict(list)

    def run(self, files: Sequence[Path]) -> None:
        fields, batches = self._plan({str(file): stamp(file) for file in files})
        for group in batched(fields, FIELDS_A_WORKER * self.runner.workers):
            self._run_fields(group)
        self._run_cutout_files(batches)
        self.pieces = {key: held for key, held in self.pieces.items() if key not in self._failed}
        for note, paths in self._notes.items():
            others = f" and {len(paths) - 1} more" * (len(paths) > 1)
            log.info("%s%s: %s.", paths[0], others, note)

    def _plan(self, stamps: dict[str, str]) -> tuple[list[str], list[str]]:
        """Keep the output's pieces whose inputs stand, and list the fields and batches to do."""
        for key, held in self.workspace.sealed.items():
            if self._is_done(key) and all(
                stamps.get(file, was) == was for file, was in held.items()
            ):
                self.pieces[key] = held
            else:
                stamps = {file: stamp(Path(file)) for file in held} | stamps
        kept = {file for held in self.pieces.values() for file in held}
        if earlier := kept - set(stamps):
            log.info(
                "Extending %s, which holds %d other inputs.",
                self.workspace.outputs[0],
                len(earlier),
            )
        new = [file for file in stamps if file not in kept]
        cutouts = dict.fromkeys(f for f in new if self.job.settings.cutouts or is_png(Path(f)))
        fields = [[file] for file in new if file not in cutouts]

        def unfinished(groups: Any) -> list[str]:
            pieces = ({file: stamps[file] for file in group} for group in groups)
            keyed = {digest(self.workspace.key, held): held for held in pieces}
            self.pieces |= keyed
            return [key for key in keyed if not self._is_done(key)]

        return unfinished(fields), unfinished(batched(cutouts, units.BATCH))

    def _run_fields(self, keys: list[str]) -> None:
        job = self.job
        opening = [
            (key, open_image, self._files(key)[0], job.settings, self._folder(key) / units.SCRATCH)
            for key in keys
        ]
        images: dict[str, Image] = self._stage("", opening)
        regions = {key: list(tiles(image.shape, job.tile)) for key, image in images.items()}

        def unit(key: str, function: Callable[..., Any], part: Any) -> tuple[Any, ...]:
            return key, function, job, images[key], self._folder(key), part

        searching = [
            unit(key, units.search_tile, region)
            for key in images
            if not (self._folder(key) / units.ROWS).exists()
            for region in regions[key]
            if not units.tile_part(self._folder(key), region).exists()
        ]
        self._stage("Searching tiles", searching)
        merging = [unit(key, units.merge_field, regions[key]) for key in images]
        cutouts: dict[str, int] = self._stage("Joining islands", merging)
        cutting = [
            unit(key, units.cut_batch, batch)
            for key, total in cutouts.items()
            for batch in range(math.ceil(total / units.BATCH))
            if not units.batch_part(self._folder(key), batch).exists()
        ]
        self._stage("Cutting out" if job.for_store else "Classifying", cutting)
        if job.for_store:
            from rgscale.store.write import FIELD_SHARD, create_field

            for key in cutouts:
                create_field(self._folder(key) / units.FIELD, images[key])
                shards = tiles(images[key].shape, FIELD_SHARD)
                self._stage("Storing fields", [unit(key, units.copy_shard, at) for at in shards])
        for key in keys:
            if key in cutouts and key not in self._failed:
                self._note(images[key].path, images[key].notes)
                save_json(self._folder(key) / DONE, {})
            remove(self._folder(key) / units.SCRATCH)

    def _run_cutout_files(self, keys: list[str]) -> None:
        for group in batched(keys, 16 * self.runner.workers):
            work = [(k, units.cut_files, self.job, self._files(k), self._folder(k)) for k in group]
            for key, outcomes in self._stage("Batches of cutouts", work).items():
                for file, outcome in zip(self._files(key), outcomes, strict=True):
                    if isinstance(outcome, Failure):
                        self.failures.append(outcome.message)
                        del self.pieces[key][str(file)]
                    else:
                        self._note(file, outcome)
                if not self.pieces[key]:
                    self._failed.add(key)
                elif len(self.pieces[key]) < len(outcomes):
                    self._rekey(key)
                else:
                    save_json(self._folder(key) / DONE, {})

    def _rekey(self, key: str) -> None:
        """Name a batch after the files that it holds, so that the failed ones are tried again."""
        held = self.pieces[key]
        new = digest(self.workspace.key, held)
        self.pieces = {new if old == key else old: files for old, files in self.pieces.items()}
        remove(self._folder(new))
        save_json(self._folder(key).rename(self._folder(new)) / DONE, {})

    def _stage(self, title: str, work: list[tuple[Any, ...]]) -> dict[str, Any]:
        """Run each (piece, function, *arguments), and return the results of those that worked."""
        work = [item for item in work if item[0] not in self._failed]
        tasks = [partial(attempt, self._files(key)[0], *call) for key, *call in work]
        results = {}
        for (key, *_), result in zip(work, self.runner.run(title, tasks), strict=True):
            if not isinstance(result, Failure):
                results[key] = result
            elif key not in self._failed:
                self._failed.add(key)
                self.failures.append(result.message)
        return results

    def _note(self, file: Path, notes: Sequence[str]) -> None:
        for note in notes:
            self._notes[note].append(file)

    def _files(self, key: str) -> list[Path]:
        return [Path(file) for file in self.pieces[key]]

    def _folder(self, key: str) -> Path:
        return self.workspace.folder / key

    def _is_done(self, key: str) -> bool:
        return (self._folder(key) / DONE).exists()
