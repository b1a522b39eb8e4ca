"""A run's winning networks, made into a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from rgscale.models.graph import Graph
from rgscale.models.saved import Model, save_model
from rgscale.report.tables import model_card
from rgscale.training.classifier import export_graph
from rgscale.training.confidence import fit_detector, measure_confidence
from rgscale.training.examples import Examples
from rgscale.training.run_folder import MODEL, RunFolder
from rgscale.training.task import Trial


def save_best(
    run: RunFolder, trials: Sequence[Trial], folds: Mapping[str, Examples], about: str
) -> None:
    """`trials` are one network at one seed, on each fold."""
    from rgscale.training.runner import on_a_worker

    first = trials[0]
    recipe, examples = first.settings, folds[first.fold]
    architecture = recipe.architecture(examples.classes)
    graphs = [
        Graph(on_a_worker(export_graph, architecture, run.weights(t)), t.fold) for t in trials
    ]
    members = [(graph, folds[graph.fold]) for graph in graphs]
    confidence, curve = measure_confidence(members, architecture.view, recipe.balance)
    detector = fit_detector(examples, architecture.view)
    model = Model(
        architecture, tuple(graphs), examples.feature_scale().tolist(), confidence, detector
    )
    rows = [run.load(trial).rows[0] for trial in trials]
    scored = [name for name in rows[0] if name.startswith(("accuracy", "macro_f1", "recall"))]
    card = model_card(
        about,
        examples.classes,
        {split: len(galaxies) for split, galaxies in examples.splits.items()},
        asdict(confidence),
        curve,
        {name: float(np.mean([row[name] for row in rows])) for name in scored},
        recipe.model_dump() | {"seed": first.seeds[0], "networks averaged": len(trials)},
    )
    save_model(run.folder / MODEL, model, run.weights(first), card)
