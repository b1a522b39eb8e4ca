"""`rgscale evaluate`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.table import Table

from rgscale.core.columns import column_suffix
from rgscale.core.errors import RgscaleError, listed
from rgscale.io.inputs import StrPath
from rgscale.metrics.calibration import calibration_error
from rgscale.metrics.classification import confusion, scores
from rgscale.metrics.uncertainty import share_interval
from rgscale.models.saved import load_model
from rgscale.pipelines.classify import classify
from rgscale.pipelines.labelled import labelled_store
from rgscale.pipelines.survey import absolute


def evaluate(
    data: StrPath,
    *,
    model: StrPath | None = None,
    fold: str | int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Table:
    """Score what `classify` answers on a labelled store or folder.

    The table has a row for each class, and the overall scores in its `meta`. By default the
    `test` fold is scored if there is one, and otherwise everything.
    """
    classes = load_model(absolute(model)).architecture.classes
    with TemporaryDirectory() as scratch:
        store = labelled_store(
            Path(data), Path(scratch) / "data.zarr", workers=workers, progress=progress
        )
        labelled = store.labelled()
        folds = sorted(set(labelled["fold"].tolist())) if "fold" in labelled else []
        fold = str(fold).lower() if fold is not None else "test" if "test" in folds else "all"
        if fold not in ("all", *folds):
            raise RgscaleError(
                f"{data}: it has no fold {fold!r}. Choose from: {listed(['all', *folds])}."
            )
        rows, _ = store.table("sources")
        wanted = (rows["label"] != "") & (fold == "all" or rows["fold"] == fold)
        if unknown := set(rows["label"][wanted].tolist()) - set(classes):
            raise RgscaleError(
                f"{data}: the model does not know {listed(map(repr, sorted(unknown)))}. Its "
                f"classes are {listed(classes)}. Correct the labels, or give another --model."
            )
        answers = classify(store.path, model=model, workers=workers, progress=progress)
    number = {label: index for index, label in enumerate(classes)}
    truth, predicted = (
        np.array([number.get(label, -1) for label in labels[wanted].tolist()])
        for labels in (rows["label"], answers["label"])
    )
    matrix = confusion(truth, predicted, len(classes))
    scored = scores(matrix, classes)
    table = Table({"label": classes, "count": matrix.sum(axis=1)})
    for score in ("precision", "recall", "f1"):
        table[score] = [scored.pop(f"{score}_{column_suffix(label)}") for label in classes]
        table[score].format = ".3f"
    for label, counts in zip([*classes, "(none)"], matrix.T, strict=True):
        table[f"as {label}"] = counts
    chances = np.column_stack([answers[f"p_{column_suffix(label)}"][wanted] for label in classes])
    answered = predicted >= 0
    if answered.any():
        scored["calibration_error"] = calibration_error(
            chances[answered], truth[answered], np.ones(answered.sum())
        )
    interval = share_interval(int(matrix.trace()), len(truth))
    table.meta = {"fold": fold, "count": len(truth), **scored, "accuracy_interval": interval}
    return table
