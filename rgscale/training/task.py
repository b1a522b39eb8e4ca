"""All that the Ray runner knows of the work."""

from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from rgscale.core.rows import Rows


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
