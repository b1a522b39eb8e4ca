"""`rgscale tune`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.cluster.limits import memory_bytes
from rgscale.cluster.ray_session import Machines, ray_session
from rgscale.core.errors import IncompleteError, RgscaleError
from rgscale.core.files import remove
from rgscale.core.places import StrPath, locate
from rgscale.core.progress import Progress
from rgscale.core.settings import check_range
from rgscale.io.catalogue import write_table
from rgscale.models.saved import FinderModel, Model, load_any
from rgscale.pipelines.lock import exclusively
from rgscale.pipelines.studies import ClassifierStudy, FinderStudy, Study, XorStudy
from rgscale.report.experiment import draw_run
from rgscale.report.tables import summary_page
from rgscale.training import results as tables
from rgscale.training.grid import MAX_SEEDS, Grid, load_grid
from rgscale.training.run_folder import FIGURES, SUMMARY, RunFolder, check_free
from rgscale.training.task import Outcome, Task, Trial

log = logging.getLogger(__name__)


def tune(
    data: StrPath | None = None,
    *,
    out: StrPath,
    grid: StrPath,
    seeds: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    backbone: str | None = None,
    from_model: StrPath | None = None,
    address: str | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Table:
    """Train a grid's networks at each seed, and return a row for each.

    `data` is a labelled store or a folder of labelled cutouts, or for a segmenter or a detector a
    folder of annotated images. The run is written to `out`.
    """
    check_range("--seeds", seeds, 1, MAX_SEEDS)
    check_range("--workers", workers, 1)
    budget = None if memory is None else memory_bytes(memory)
    start = None if from_model is None else load_any(from_model)
    plan = _plan(str(grid), {"epochs": epochs, "minutes": minutes, "backbone": backbone}, start)
    is_xor = plan.file.task == "xor"
    if is_xor != (data is None):
        need = "no data. Leave it out" if is_xor else "data. Name a labelled store or folder"
        raise RgscaleError(f"The grid {grid} needs {need}.")
    out = Path(out)
    check_free(out)
    try:
        folder = RunFolder(out)
    except OSError as error:
        raise RgscaleError(f"{out}: {error.strerror}. Choose another --out.") from error
    with exclusively(out):
        try:
            options = {"workers": workers, "progress": progress, "overwrite": overwrite}
            study = _study(data, plan, start, out, options)
        except RgscaleError:
            if list(folder.record) == ["format"]:  # Nothing was ever run here.
                remove(out)
            raise
        experiment = {
            # Without defaults, so that a release which adds a key can still resume the run.
            "settings": {n: r.model_dump(exclude_defaults=True) for n, r in plan.recipes.items()},
            "starting weights": start and start.fingerprint,
            "data": study.fingerprint,
        }
        folder.begin(experiment, overwrite)
        all_seeds = tuple(range(seeds or plan.file.seeds))
        trials = [
            Trial(name, group, recipe, fold)
            for group, (name, recipe), fold in product(
                [all_seeds] if is_xor else zip(all_seeds), plan.recipes.items(), study.folds
            )
        ]
        with ray_session(address, workers) as machines, Progress(progress) as bars:
            task = study.task(machines.least_shared_bytes / 2 if budget is None else budget)
            errors = _complete(task, trials, folder, machines, bars, uses_gpu=not is_xor)
            outcomes = {t.folder: folder.load(t) for t in trials if folder.is_finished(t)}
            if best := tables.best_trials(trials, outcomes):
                log.info("The best on validation is %s, seed %d.", best[0].name, *best[0].seeds)
                study.save_best(folder, best)
        names = list(plan.recipes)
        trials.sort(key=lambda trial: names.index(trial.name))
        results = tables.results_table(trials, outcomes, errors)
        _report(out, results, tables.arrays_by_network(trials, outcomes), plan, study.classes)
    failed = results[results["status"] == tables.FAILED]
    if len(failed):
        summary = f"{len(failed)} of {len(results)} trials failed. Run again to retry them."
        causes = [f"{row['network']}, seed {row['seed']}: {row['error']}" for row in failed]
        raise IncompleteError(summary, causes, results)
    return results


def _study(
    data: StrPath | None, plan: Grid, start: Any, out: Path, options: dict[str, Any]
) -> Study:
    if data is None:
        return XorStudy()
    if plan.file.task == "finder":
        return FinderStudy(Path(data), plan, start)
    return ClassifierStudy(locate(data), plan, start, out, **options)


def _complete(
    task: Task,
    trials: Sequence[Trial],
    folder: RunFolder,
    machines: Machines,
    bars: Progress,
    uses_gpu: bool,
) -> dict[str, str]:
    """Run the trials that the folder lacks. Returns why any failed."""
    from rgscale.training.runner import run_trials

    def keep(trial: Trial, outcome: Outcome) -> None:
        folder.save(trial, outcome)
        bars.advance("Trials")

    missing = [trial for trial in trials if not folder.is_finished(trial)]
    if len(missing) < len(trials):
        log.info("%d of %d trials are already done.", len(trials) - len(missing), len(trials))
    bars.add("Trials", len(missing))
    errors: dict[str, str] = {}
    for large in (False, True):
        alike = [trial for trial in missing if getattr(trial.settings, "is_large", False) == large]
        errors |= run_trials(task, alike, machines.share(large, uses_gpu), keep)
    return errors


def _plan(grid: str, given: dict[str, Any], start: Model | FinderModel | None) -> Grid:
    overrides = {name: value for name, value in given.items() if value is not None}
    if not start:
        return load_grid(grid, overrides, {})
    old = asdict(start.architecture)
    if "backbone" in overrides and overrides["backbone"] != old.get("backbone"):
        raise RgscaleError("--from brings its own backbone. Leave out --backbone.")
    if isinstance(start, Model):
        old |= old["view"]
        overrides |= {key: old[key] for key in ("backbone", "size", "beams", "fovea", "scaling")}
        fallbacks = {key: old[key] for key in ("network", "dropout", "views", "derotate", "masked")}
        return load_grid(grid, overrides, fallbacks, "classifier")
    overrides |= {k: old[k] for k in ("network", "published", "width", "scaling") if old[k]}
    overrides |= {"backbone": old["resnet"]} if old["resnet"] != "reduced" else {}
    fallbacks = {key: old[key] for key in ("crop", "least_peak", "views")}
    return load_grid(grid, overrides, fallbacks, "finder")


def _report(out: Path, results: Table, arrays: Any, plan: Grid, classes: Sequence[str]) -> None:
    write_table(results, out / "results.csv")
    for name in ("summary.csv", "scores.csv", SUMMARY):
        remove(out / name)
    if np.any(results["status"] == tables.DONE):
        summary, scores = tables.summary_table(results, plan.baseline), tables.scores_table(arrays)
        write_table(summary, out / "summary.csv")
        if len(scores):
            write_table(scores, out / "scores.csv")
        page = summary_page(results, summary, scores, plan.baseline, classes)
        (out / SUMMARY).write_text(page, "utf-8")
        stop_loss = getattr(plan.recipes[plan.baseline], "stop_loss", None)
        draw_run(results, arrays, classes, stop_loss, out / FIGURES)
