"""Sources together with their islands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rgscale.core.rows import Rows, concatenate, runs, take


class Sheet(NamedTuple):
    """Each row's `n_components` islands follow one another in `components`, in the rows' order."""

    rows: Rows
    components: Rows

    def take(self, index: Any) -> "Sheet":
        lengths = self.rows["n_components"]
        own = runs((np.cumsum(lengths) - lengths)[index], lengths[index])
        return Sheet(take(self.rows, index), take(self.components, own))

    def owners(self) -> np.ndarray:
        """Each island's row."""
        lengths = self.rows["n_components"]
        return np.repeat(np.arange(len(lengths)), lengths)

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        return cls(*map(concatenate, zip(*sheets, strict=True)))
