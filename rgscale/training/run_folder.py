"""A run's folder. A trial's folder appears whole when it finishes, and resuming rests on that."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from rgscale.core.errors import RgscaleError
from rgscale.core.files import atomically, check_format, load_table, remove, save_json, save_tables
from rgscale.models.saved import WEIGHTS, load_weights
from rgscale.training.task import Outcome, Trial

FORMAT = 1
RECORD, ROWS, ARRAYS = "run.json", "rows.json", "arrays.npz"
SUMMARY = "summary.md"
TRIALS, LOGS, MODEL, FIGURES = "trials", "tensorboard", "model", "figures"


def check_free(folder: Path) -> None:
    """A run writes only into a new folder or its own, whatever --overwrite says."""
    if (
        folder.exists()
        and not (folder / RECORD).exists()
        and (folder.is_file() or os.listdir(folder))
    ):
        raise RgscaleError(f"{folder} exists and is not a run. Choose another --out.")


class RunFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / RECORD).exists():
            save_json(folder / RECORD, {"format": FORMAT})
        self.record = json.loads((folder / RECORD).read_text())
        check_format(folder, "run", self.record.get("format"), FORMAT)

    def begin(self, experiment: dict[str, Any], overwrite: bool) -> None:
        """Keep finished trials only if they belong to the same experiment."""
        record = json.loads(json.dumps({"format": FORMAT, **experiment}))
        changed = [key for key in record if self.record.get(key) != record[key]]
        if changed and not overwrite and any(self.folder.glob(f"{TRIALS}/*/{ROWS}")):
            raise RgscaleError(
                f"{self.folder} holds a run with other {' and '.join(changed)}. Choose another "
                "--out, or give --overwrite."
            )
        if changed or overwrite:
            for name in (TRIALS, LOGS, MODEL, FIGURES):
                remove(self.folder / name)
        save_json(self.folder / RECORD, record)

    def is_finished(self, trial: Trial) -> bool:
        return self._folder(trial).exists()

    def save(self, trial: Trial, outcome: Outcome) -> None:
        self._log_curves(trial, outcome)
        with atomically(self._folder(trial)) as staged:
            save_json(staged / ROWS, outcome.rows)
            save_tables(staged / ARRAYS, arrays=outcome.arrays)
            if outcome.weights:
                np.savez(staged / WEIGHTS, *outcome.weights)

    def load(self, trial: Trial) -> Outcome:
        """Without its weights."""
        folder = self._folder(trial)
        return Outcome(
            json.loads((folder / ROWS).read_text()), load_table(folder / ARRAYS, "arrays")
        )

    def weights(self, trial: Trial) -> list[np.ndarray]:
        return load_weights(self._folder(trial) / WEIGHTS)

    def _folder(self, trial: Trial) -> Path:
        return self.folder / TRIALS / trial.folder

    def _log_curves(self, trial: Trial, outcome: Outcome) -> None:
        from tensorboardX import SummaryWriter

        remove(self.folder / LOGS / trial.folder)
        with SummaryWriter(str(self.folder / LOGS / trial.folder)) as writer:
            for name in (name for name in outcome.arrays if name.endswith("loss")):
                mean = np.atleast_2d(outcome.arrays[name]).mean(axis=0)
                for epoch in range(0, len(mean), 1 + len(mean) // 1000):
                    writer.add_scalar(name, mean[epoch], epoch + 1)
