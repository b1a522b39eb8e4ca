"""A run's tables: a row for each network and seed, and their means."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from rgscale.core.rows import Rows, concatenate, count
from rgscale.metrics.classification import overfitting
from rgscale.metrics.uncertainty import holm, mean_interval, paired_p
from rgscale.training.recipe import THRESHOLD
from rgscale.training.task import Outcome, Trial

DONE, FAILED = "done", "failed"
MERITS = ("validation_balanced_accuracy", "validation_map50", "validation_object_f1")
_TEXT = ("network", "status", "fold", "node", "gpu", "error")


def results_table(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome], errors: Mapping[str, str]
) -> Table:
    rows: list[dict[str, Any]] = []
    runs = defaultdict(list)
    for trial in trials:
        outcome = outcomes.get(trial.folder)
        for index, seed in enumerate(trial.seeds):
            row = {"network": trial.name, "seed": seed, "status": DONE if outcome else FAILED}
            row |= {"fold": trial.fold} if trial.fold else {}
            rows.append(row | (outcome.rows[index] if outcome else {}))
            rows[-1]["error"] = "" if outcome else errors.get(trial.folder, "it did not finish")
        if outcome and len(outcome.arrays.get("validation_loss", ())):
            curves = outcome.arrays["train_loss"], outcome.arrays["validation_loss"]
            runs[trial.name].append((rows[-1], curves))
    for own in runs.values():
        for (row, _), value in zip(own, overfitting([curves for _, curves in own]), strict=True):
            row["overfitting"] = float(value)
    names = sorted(dict.fromkeys(name for row in rows for name in row), key=_TEXT[2:].__contains__)
    blanks = {name: "" if name in _TEXT else np.nan for name in names}
    return Table({name: [row.get(name, blanks[name]) for row in rows] for name in names})


def summary_table(results: Table, baseline: str) -> Table:
    """Each network's mean of each measure, and its gain over the baseline at the same seeds."""
    networks = list(dict.fromkeys(results["network"].tolist()))
    rows = []
    for measure in (name for name in results.colnames if name not in (*_TEXT, "seed")):
        by_seed = {network: _by_seed(results, network, measure) for network in networks}
        own = []
        for network, values in by_seed.items():
            if not values:
                continue
            base = by_seed[baseline] if network != baseline else {}
            gains = np.array([value - base[seed] for seed, value in values.items() if seed in base])
            mean, half = mean_interval(np.array(list(values.values())))
            gain, gain_half = mean_interval(gains) if len(gains) else (np.nan, np.nan)
            failed = (results["network"] == network) & (results["status"] == FAILED)
            row: dict[str, Any] = {"network": network, "measure": measure, "trials": len(values)}
            row |= {"failed": int(failed.sum()), "mean": mean, "interval": half}
            own.append(row | {"gain": gain, "gain_interval": gain_half, "p": paired_p(gains)})
        for row, adjusted in zip(own, holm([float(row["p"]) for row in own]), strict=True):
            rows.append(row | {"p_holm": adjusted})
    return Table(rows)


def best_trials(trials: Sequence[Trial], outcomes: Mapping[str, Outcome]) -> list[Trial]:
    """Every fold of the network and seed that scored best on validation."""
    groups = defaultdict(list)
    for trial in trials:
        if getattr(trial.settings, "network", None) not in (None, "acnn", THRESHOLD):
            groups[trial.name, trial.seeds].append(trial)

    def merit(group: list[Trial]) -> tuple[float, float]:
        rows = [outcomes[trial.folder].rows[0] for trial in group]
        name = next(name for name in MERITS if name in rows[0])
        return sum(row[name] for row in rows), -sum(row.get("validation_loss", 0) for row in rows)

    whole = (group for group in groups.values() if all(t.folder in outcomes for t in group))
    return max(whole, key=merit, default=[])


def scores_table(arrays: Mapping[str, Sequence[Rows]]) -> Table:
    """Each finder's scores by level, subset and class, as means over its seeds."""
    parts = []
    for network, runs in arrays.items():
        names = [name for name in runs[0] if name.startswith("scores/")]
        columns = {name.removeprefix("scores/"): runs[0][name] for name in names}
        for name in ("reliability", "completeness", "f1") if names else ():
            columns[name] = np.mean([run["scores/" + name] for run in runs], axis=0)
        parts += [{"network": np.full(count(columns), network)} | columns] if names else []
    return Table(concatenate(parts)) if parts else Table()


def arrays_by_network(
    trials: Sequence[Trial], outcomes: Mapping[str, Outcome]
) -> dict[str, list[Rows]]:
    arrays = defaultdict(list)
    for trial in trials:
        if trial.folder in outcomes:
            arrays[trial.name].append(outcomes[trial.folder].arrays)
    return arrays


def _by_seed(results: Table, network: str, measure: str) -> dict[tuple[int, str], float]:
    own = results[(results["network"] == network) & np.isfinite(results[measure])]
    return {(row["seed"], row.get("fold", "")): float(row[measure]) for row in own}
