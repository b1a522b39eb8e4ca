"""Running any task's trials on Ray Tune."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray import tune
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rgscale.cluster.ray_session import limit_threads
from rgscale.training.task import Outcome, Task, Trial

RETRIES = 2


class _AfterEachTrial(tune.Callback):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        self._action()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a kind of restore that is never used here.


def run_trials(
    task: Task,
    trials: Sequence[Trial],
    share: dict[str, float],
    on_finish: Callable[[Trial, Outcome], None],
) -> dict[str, str]:
    """Call `on_finish` here as each trial ends. Returns why any trial failed, by its folder.

    Outcomes come back through Ray, so the nodes need no file system in common.
    """
    if not trials:
        return {}
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    finished = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def collect() -> None:
        for index, outcome in finished.get_nowait_batch(finished.size()):
            on_finish(trials[index], outcome)

    # The task goes into Ray's shared memory once, and from there to each node once.
    shared = {"task": task, "trials": trials, "finished": finished, "cores": int(share["CPU"])}
    trainable = tune.with_resources(tune.with_parameters(_run_trial, **shared), share)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        results = tune.Tuner(
            trainable,
            param_space={"trial": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_AfterEachTrial(collect)],
                failure_config=tune.FailureConfig(max_failures=RETRIES),
            ),
        ).fit()
        errors = {
            trials[result.config["trial"]].folder: _cause(result.error)
            for result in (results[index] for index in range(len(results)))
            if result.error and result.config
        }
    finished.shutdown(force=True)
    return errors


def _run_trial(
    config: dict[str, int], task: Task, trials: Sequence[Trial], finished: Queue, cores: int
) -> dict[str, Any]:
    limit_threads(cores)
    outcome = task.run(trials[config["trial"]])
    context = ray.get_runtime_context()
    place = {
        "node": context.get_node_id()[:8],
        "gpu": " ".join(context.get_accelerator_ids()["GPU"]),
    }
    for row in outcome.rows:
        row.update(place)
    finished.put((config["trial"], outcome))
    return outcome.rows[0]


def _cause(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {' '.join(str(cause).split())[:300]}"
