"""All that the Ray runner knows of the work."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rgscale.core.rows import Rows


@dataclass(frozen=True)
class Trial:
    """One network of a grid, at one seed or at several that run together."""

    name: str
    seeds: tuple[int, ...]
    settings: Any

    @property
    def folder(self) -> str:
        return f"{self.name}.{self.seeds[0]}" + f"-{self.seeds[-1]}" * (len(self.seeds) > 1)


@dataclass(frozen=True)
class Outcome:
    rows: list[dict[str, Any]]  # One for each seed.
    arrays: Rows  # Curves, by names that end in `loss`, and whatever else the figures need.
    weights: list[np.ndarray] = field(default_factory=list)


class Task(Protocol):
    def run(self, trial: Trial) -> Outcome: ...
