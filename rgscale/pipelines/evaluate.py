"""`rgscale evaluate`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.table import Table

from rgscale.core.columns import column_suffix, probability_name
from rgscale.core.errors import RgscaleError, listed
from rgscale.core.places import StrPath, locate
from rgscale.metrics.calibration import calibration_error
from rgscale.metrics.classification import confusion, scores
from rgscale.metrics.uncertainty import share_interval
from rgscale.models.saved import FinderModel, load_any
from rgscale.pipelines.classify import classify
from rgscale.pipelines.evaluate_finder import evaluate_finder
from rgscale.pipelines.labelled import labelled_store
from rgscale.pipelines.stored import given_label


def evaluate(
    data: StrPath,
    *,
    model: StrPath | None = None,
    results: StrPath | None = None,
    fold: str | int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Table:
    """Score a classifier on a labelled store or folder, or a finder on annotated images.

    `results` is a COCO results file from any detector, in place of a model. The table has the
    scores by class, and the overall ones in its `meta`. By default the `test` fold is scored if
    there is one, and otherwise everything.
    """
    if model and results:
        raise RgscaleError("--model and --results both say what to score. Give only one.")
    loaded, fold = load_any(model), None if fold is None else str(fold).lower()
    if results or isinstance(loaded, FinderModel):
        finder = loaded if isinstance(loaded, FinderModel) else Path(results or "")
        return evaluate_finder(Path(data), finder, fold, workers, progress)
    classes = loaded.architecture.classes
    with TemporaryDirectory() as scratch:
        options = {"workers": workers, "progress": progress}
        store = labelled_store(locate(data), Path(scratch) / "data.zarr", **options)
        rows = store.labelled()
        folds = sorted(set(rows["fold"].tolist())) if "fold" in rows else []
        fold = fold or ("test" if "test" in folds else "all")
        if fold not in ("all", *folds):
            raise RgscaleError(
                f"{data}: it has no fold {fold!r}. Choose from: {listed(['all', *folds])}."
            )
        wanted = np.full(len(rows["label"]), True) if fold == "all" else rows["fold"] == fold
        if unknown := set(rows["label"][wanted].tolist()) - set(classes):
            raise RgscaleError(
                f"{data}: the model does not know {listed(map(repr, sorted(unknown)))}. Its "
                f"classes are {listed(classes)}. Correct the labels, or give another --model."
            )
        answers = classify(store.path, model=model, workers=workers, progress=progress)
        answers = answers[answers[given_label(store)] != ""][wanted]
    number = {label: index for index, label in enumerate(classes)}
    truth, predicted = (
        np.array([number.get(label, -1) for label in labels.tolist()])
        for labels in (rows["label"][wanted], answers["label"])
    )
    matrix = confusion(truth, predicted, len(classes))
    scored = scores(matrix, classes)
    table = Table({"label": classes, "count": matrix.sum(axis=1)})
    for score in ("precision", "recall", "f1"):
        table[score] = [scored.pop(f"{score}_{column_suffix(label)}") for label in classes]
        table[score].format = ".3f"
    for label, counts in zip([*classes, "(none)"], matrix.T, strict=True):
        table[f"as {label}"] = counts
    chances = np.column_stack([answers[probability_name(label)] for label in classes])
    answered = predicted >= 0
    if answered.any():
        scored["calibration_error"] = calibration_error(
            chances[answered], truth[answered], np.ones(answered.sum())
        )
    interval = share_interval(int(matrix.trace()), len(truth))
    table.meta = {"fold": fold, "count": len(truth), **scored, "accuracy_interval": interval}
    return table
