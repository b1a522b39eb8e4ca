"""All that the Ray runner knows of the work."""

from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from rgscale.cluster.ray_session import limit_threads
from rgscale.core.rows import Rows
from rgscale.models.architecture import Design


@dataclass(frozen=True)
class Trial:
    """One network of a grid, at one seed or at several that run together."""

    name: str
    seeds: tuple[int, ...]
    settings: Any
    fold: str = ""  # The validation fold, where each takes a turn.

    @property
    def folder(self) -> str:
        seeds = f"{self.seeds[0]}" + f"-{self.seeds[-1]}" * (len(self.seeds) > 1)
        return f"{self.name}.{seeds}" + f".fold-{quote(self.fold, safe='')}" * bool(self.fold)


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]  # One for each seed.
    arrays: Rows  # Curves, by names that end in `loss`, and whatever else the figures need.
    weights: list[np.ndarray] = field(default_factory=list)


class Task(Protocol):
    def run(self, trial: Trial) -> Outcome: ...


def export_graph(design: Design, weights: list[np.ndarray]) -> bytes:
    """Run on a worker, which spares the caller TensorFlow's import and its chatter."""
    import ray

    def export(arrays: list[np.ndarray]) -> bytes:
        limit_threads(1)
        from rgscale.models.export import lite_graph

        return lite_graph(design, arrays)

    return bytes(ray.get(ray.remote(export).remote(weights)))
