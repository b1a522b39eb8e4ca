"""What differs between kinds of grid: their data, their trials, and the model that they give."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from astropy.table import Table

from rgscale.core.errors import RgscaleError, listed
from rgscale.core.scenes import SPLITS
from rgscale.io.catalogue import write_table
from rgscale.io.scenes import load_scenes
from rgscale.models.graph import Graph
from rgscale.models.pretrained import fetch_resnet
from rgscale.models.saved import WEIGHTS, FinderModel, Model, load_weights, save_model
from rgscale.pipelines.labelled import labelled_store
from rgscale.report.cards import classifier_card, finder_card
from rgscale.training.classifier import ClassifierTask
from rgscale.training.confidence import fit_detector, measure_confidence
from rgscale.training.dataset import in_memory, load_examples
from rgscale.training.finder import FinderTask
from rgscale.training.grid import Grid
from rgscale.training.overlap import overlapping
from rgscale.training.run_folder import MODEL, RunFolder
from rgscale.training.task import Task, Trial, export_graph
from rgscale.training.xor import XorTask

log = logging.getLogger(__name__)


class Study(Protocol):
    classes: Sequence[str]
    folds: Sequence[str]
    fingerprint: str  # Of the data.

    def task(self, most_bytes: float) -> Task: ...

    def save_best(self, run: RunFolder, trials: Sequence[Trial]) -> None:
        """`trials` are one network at one seed, on each fold."""


@dataclass
class XorStudy:
    classes: Sequence[str] = ()
    folds: Sequence[str] = field(default_factory=lambda: [""])
    fingerprint: str = ""

    def task(self, most_bytes: float) -> Task:
        return XorTask()

    def save_best(self, run: RunFolder, trials: Sequence[Trial]) -> None:
        """These networks are of no further use."""


class ClassifierStudy:
    def __init__(self, data: Path, plan: Grid, start: Model | None, out: Path, **options: Any):
        store = labelled_store(data, out / "data.zarr", threshold=plan.file.threshold, **options)
        trained = start.architecture.classes if start else ()
        self._examples, self._split, self.fingerprint = load_examples(store, plan.file, trained)
        self.folds: Sequence[str] = list(self._examples)
        self.classes: Sequence[str] = self._examples[self.folds[0]].classes
        self._plan, self._start, self._out = plan, start, out

    def task(self, most_bytes: float) -> Task:
        write_table(Table(self._split), self._out / "split.csv")
        views = [r.architecture(self.classes).view for r in self._plan.recipes.values()]
        needed = {name for view in views for name in view.needs}
        self._examples, old = in_memory(self._examples, needed, most_bytes), self._start
        start = (old.architecture, load_weights(old.folder / WEIGHTS)) if old else None
        return ClassifierTask(self._examples, start)

    def save_best(self, run: RunFolder, trials: Sequence[Trial]) -> None:
        first = trials[0]
        recipe, examples = first.settings, self._examples[first.fold]
        architecture = recipe.architecture(examples.classes)
        weights = [run.weights(trial) for trial in trials]
        graphs = tuple(
            Graph(export_graph(architecture, own), trial.fold)
            for trial, own in zip(trials, weights, strict=True)
        )
        members = [(graph, self._examples[graph.fold]) for graph in graphs]
        confidence, curve = measure_confidence(members, architecture.view, recipe.balance)
        detector = fit_detector(examples, architecture.view)
        model = Model(architecture, graphs, examples.feature_scale().tolist(), confidence, detector)
        rows = [run.load(trial).rows[0] for trial in trials]
        scored = [name for name in rows[0] if name.startswith(("accuracy", "macro_f1", "recall"))]
        card = classifier_card(
            self._plan.file.card,
            examples.classes,
            {split: len(galaxies) for split, galaxies in examples.splits.items()},
            asdict(confidence),
            curve,
            {name: float(np.mean([row[name] for row in rows])) for name in scored},
            recipe.model_dump() | {"seed": first.seeds[0], "networks averaged": len(trials)},
        )
        save_model(run.folder / MODEL, model, weights, card)


class FinderStudy:
    def __init__(self, data: Path, plan: Grid, start: FinderModel | None) -> None:
        recipes = plan.recipes.values()
        classes = plan.file.classes or (start.architecture.classes if start else None)
        need_masks = not all(recipe.detects for recipe in recipes)
        self._scenes, _ = load_scenes(data, classes, need_masks, plan.file.split_seed)
        self.classes: Sequence[str] = self._scenes.classes
        self.folds: Sequence[str] = [""]
        self._plan, self._start, splits = plan, start, self._scenes.splits
        for split in SPLITS[1:]:
            splits[split] = splits[split][: plan.file.scored_images]
        for recipe in recipes:
            for split, scenes in splits.items():
                if not any(
                    len(s.labels) for s in (scenes if split == "test" else recipe.own(scenes))
                ):
                    known = listed(sorted({scene.telescope for scene in scenes})) or "none"
                    among = f" of {recipe.telescope} (it has: {known})" * bool(recipe.telescope)
                    raise RgscaleError(
                        f"{data}: its {split} split has no annotated image{among}. Add images."
                    )
        digest = hashlib.sha256()
        for scene in (scene for scenes in splits.values() for scene in scenes):
            for values in (scene.image, scene.labels, scene.boxes, scene.owners.indices):
                digest.update(np.ascontiguousarray(values).data)
        self.fingerprint = f"{digest.hexdigest()[:16]} {[len(each) for each in splits.values()]}"
        self._pretrained = {
            recipe.pretrained: fetch_resnet(recipe.pretrained, recipe.design(self._scenes).resnet)
            for recipe in recipes
            if recipe.pretrained
        }

    def task(self, most_bytes: float) -> Task:
        shared = overlapping(self._scenes.splits["test"], self._scenes.splits["train"])
        if shared.any():
            log.info("%d of %d test images share sky with training.", shared.sum(), len(shared))
        start = load_weights(self._start.folder / WEIGHTS) if self._start else None
        return FinderTask(self._scenes, shared, self._pretrained, start)

    def save_best(self, run: RunFolder, trials: Sequence[Trial]) -> None:
        (trial,) = trials
        recipe, weights, row = trial.settings, run.weights(trial), run.load(trial).rows[0]
        design = recipe.design(self._scenes)
        model = FinderModel(
            design, (Graph(export_graph(design, weights)),), row.get("least_score", 0)
        )
        counts = {split: len(scenes) for split, scenes in self._scenes.splits.items()}
        settings = recipe.model_dump() | asdict(design)
        settings |= {"crop": recipe.side, "window": design.crop, "seed": trial.seeds[0]}
        card = finder_card(self._plan.file.card, counts, row, settings)
        save_model(run.folder / MODEL, model, [weights], card)
