"""What a network is, as plain data that needs no Keras."""

from dataclasses import dataclass, replace
from typing import Literal

from rgscale.core.view import View

Network = Literal["scnn", "acnn", "wcnn", "mhcnn", "mcnn"]
Backbone = Literal["small", "compact", "paper"]


@dataclass(frozen=True)
class Architecture:
    network: Network
    backbone: Backbone
    classes: tuple[str, ...]
    view: View
    dropout: float = 0.5
    views: int = 1

    @property
    def guide(self) -> "Architecture":
        """The ACNN that feeds a WCNN."""
        return replace(self, network="acnn")
