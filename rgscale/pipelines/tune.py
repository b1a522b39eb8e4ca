"""`rgscale tune`."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.cluster.ray_session import Machines, ray_session
from rgscale.cluster.runner import memory_bytes
from rgscale.core.errors import IncompleteError, RgscaleError
from rgscale.core.files import remove
from rgscale.core.progress import Progress
from rgscale.core.settings import check_range
from rgscale.io.catalogue import write_table
from rgscale.io.inputs import StrPath
from rgscale.models.saved import WEIGHTS, Model, load_model, load_weights
from rgscale.pipelines.best_model import save_best
from rgscale.pipelines.labelled import labelled_store
from rgscale.pipelines.workspace import exclusively
from rgscale.report.experiment import draw_classifier_run, draw_xor_run
from rgscale.report.tables import summary_page
from rgscale.training import results as tables
from rgscale.training.classifier import ClassifierTask
from rgscale.training.dataset import in_memory, load_examples
from rgscale.training.grid import MAX_SEEDS, Grid, load_grid
from rgscale.training.run_folder import FIGURES, RunFolder, check_free
from rgscale.training.task import Outcome, Task, Trial
from rgscale.training.xor import XorTask

log = logging.getLogger(__name__)

SUMMARY = "summary.md"


def tune(
    data: StrPath | None = None,
    *,
    out: StrPath,
    grid: StrPath,
    seeds: int | None = None,
    epochs: int | None = None,
    backbone: str | None = None,
    from_model: StrPath | None = None,
    address: str | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Table:
    """Train a grid's networks at each seed, and return a row for each.

    `data` is a labelled store or a folder of labelled cutouts. The run is written to `out`.
    """
    check_range("--seeds", seeds, 1, MAX_SEEDS)
    check_range("--workers", workers, 1)
    budget = None if memory is None else memory_bytes(memory)
    start = _starting_model(from_model)
    plan = _plan(str(grid), epochs, backbone, start)
    weights = (start.architecture, load_weights(start.folder / WEIGHTS)) if start else None
    is_xor = plan.file.task == "xor"
    if is_xor != (data is None):
        need = (
            "needs no data. Leave it out"
            if is_xor
            else "needs data. Name a labelled store or folder"
        )
        raise RgscaleError(f"The grid {grid} {need}.")
    all_seeds = tuple(range(seeds or plan.file.seeds))
    experiment: dict[str, Any] = {
        "settings": {name: recipe.model_dump() for name, recipe in plan.recipes.items()},
        "starting weights": start and start.fingerprint,
    }
    out = Path(out)
    check_free(out)
    try:
        folder = RunFolder(out)
    except OSError as error:
        raise RgscaleError(f"{out}: {error.strerror}. Choose another --out.") from error
    with exclusively(out):
        try:
            if data is not None:
                options = {
                    "workers": workers,
                    "progress": progress,
                    "threshold": plan.file.threshold,
                }
                store = labelled_store(
                    Path(data), out / "data.zarr", overwrite=overwrite, **options
                )
                trained = start.architecture.classes if start else ()
                folds, split, experiment["data"] = load_examples(store, plan.file, trained)
                classes = next(iter(folds.values())).classes
        except RgscaleError:
            if list(folder.record) == ["format"]:  # Nothing was ever run here.
                remove(out)
            raise
        folder.begin(experiment, overwrite)
        with ray_session(address, workers) as machines, Progress(progress) as bars:
            run = _Run(folder, machines, bars)
            if is_xor:
                run.complete(XorTask(), _trials(plan, [all_seeds], [""]))
            else:
                write_table(Table(split), out / "split.csv")
                views = [recipe.architecture(classes).view for recipe in plan.recipes.values()]
                needed = {name for view in views for name in view.needs}
                limit = machines.least_shared_bytes / 2 if budget is None else budget
                folds = in_memory(folds, needed, limit)
                run.complete(
                    ClassifierTask(folds, weights), _trials(plan, list(zip(all_seeds)), folds)
                )
                if best := tables.best_trials(run.trials, run.outcomes):
                    log.info("The best on validation is %s, seed %d.", best[0].name, *best[0].seeds)
                    save_best(folder, best, folds, plan.file.card)
        results = _report(run, plan, () if is_xor else classes)
    failed = results[results["status"] == tables.FAILED]
    if len(failed):
        summary = f"{len(failed)} of {len(results)} trials failed. Run again to retry them."
        causes = [f"{row['network']}, seed {row['seed']}: {row['error']}" for row in failed]
        raise IncompleteError(summary, causes, results)
    return results


@dataclass
class _Run:
    folder: RunFolder
    machines: Machines
    bars: Progress
    trials: list[Trial] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def complete(self, task: Task, trials: Sequence[Trial]) -> None:
        from rgscale.training.runner import run_trials

        def keep(trial: Trial, outcome: Outcome) -> None:
            self.folder.save(trial, outcome)
            self.bars.advance("Trials")

        missing = [trial for trial in trials if not self.folder.is_finished(trial)]
        if len(missing) < len(trials):
            log.info("%d of %d trials are already done.", len(trials) - len(missing), len(trials))
        self.bars.add("Trials", len(missing))
        for large in (False, True):
            alike = [
                t for t in missing if (getattr(t.settings, "backbone", "") == "paper") == large
            ]
            share = self.machines.share(large, uses_gpu=isinstance(task, ClassifierTask))
            self.errors |= run_trials(task, alike, share, keep)
        self.trials += trials
        for trial in filter(self.folder.is_finished, trials):
            self.outcomes[trial.folder] = self.folder.load(trial)


def _trials(plan: Grid, seeds: Sequence[tuple[int, ...]], folds: Iterable[str]) -> list[Trial]:
    return [
        Trial(name, group, recipe, fold)
        for group, (name, recipe), fold in product(seeds, plan.recipes.items(), folds)
    ]


def _starting_model(path: StrPath | None) -> Model | None:
    if path is None:
        return None
    return load_model(None if path == "shipped" and not Path(path).exists() else Path(path))


def _plan(grid: str, epochs: int | None, backbone: str | None, start: Model | None) -> Grid:
    given = {"epochs": epochs, "backbone": backbone}
    overrides: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not start:
        return load_grid(grid, overrides, {})
    old, view = start.architecture, start.architecture.view
    if backbone not in (None, old.backbone):
        raise RgscaleError(f"--from has the {old.backbone} backbone. Leave out --backbone.")
    overrides |= {"backbone": old.backbone, "size": view.size, "beams": view.beams}
    overrides |= {"fovea": view.fovea, "scaling": view.scaling}
    fallbacks = {"network": old.network, "dropout": old.dropout, "views": old.views}
    return load_grid(
        grid, overrides, fallbacks | {"derotate": view.derotate, "masked": view.masked}
    )


def _report(run: _Run, plan: Grid, classes: Sequence[str]) -> Table:
    out = run.folder.folder
    names = list(plan.recipes)
    trials = sorted(run.trials, key=lambda trial: names.index(trial.name))
    results = tables.results_table(trials, run.outcomes, run.errors)
    write_table(results, out / "results.csv")
    for name in ("summary.csv", SUMMARY):
        remove(out / name)
    if np.any(results["status"] == tables.DONE):
        summary = tables.summary_table(results, plan.baseline)
        write_table(summary, out / "summary.csv")
        page = summary_page(results, summary, plan.baseline, classes)
        (out / SUMMARY).write_text(page, "utf-8")
        arrays = tables.arrays_by_network(trials, run.outcomes)
        if classes:
            draw_classifier_run(results, arrays, classes, out / FIGURES)
        else:
            draw_xor_run(results, arrays, plan.recipes[plan.baseline].stop_loss, out / FIGURES)
    return results
