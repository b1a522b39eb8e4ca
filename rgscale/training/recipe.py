"""Every setting of one network's training. These are also the keys of a grid file."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from rgscale.core.view import View
from rgscale.models.architecture import Architecture, Backbone, Network

# Input size, width in beams, fovea and learning rate, where a recipe leaves them out.
BACKBONE_DEFAULTS: dict[Backbone, tuple[int, float, float, float]] = {
    "paper": (150, 50, 1, 1e-4),
    "small": (48, 50, 2, 3e-4),
    "compact": (64, 50, 2, 1e-3),
}
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
    """The defaults are the paper's, on the small backbone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    network: Network = "scnn"
    backbone: Backbone = "small"
    size: Annotated[int, Field(ge=16, le=512)] | None = None
    beams: Annotated[float, Field(gt=0, le=70)] | None = None
    fovea: Annotated[float, Field(ge=1, le=8)] | None = None
    scaling: Literal["clipped", "minmax"] = "minmax"
    derotate: bool = False
    masked: bool = False
    augment: Literal["none", "sixfold", "any"] = "none"
    degrade: Annotated[float, Field(ge=0, le=1)] = 0
    balance: bool = False
    main_weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    dropout: Fraction = 0.5
    label_smoothing: Fraction = 0
    optimizer: Literal["nadam", "adamw"] = "nadam"
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    weight_decay: Annotated[float, Field(ge=0)] = 0
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: Annotated[int, Field(ge=2)] = 32
    epochs: Annotated[int, Field(ge=1)] = 100
    patience: Annotated[int, Field(ge=0)] = 5
    views: Literal[1, 2, 4, 8] = 1

    @property
    def rate(self) -> float:
        return self.learning_rate or BACKBONE_DEFAULTS[self.backbone][3]

    def architecture(self, classes: tuple[str, ...]) -> Architecture:
        size, beams, fovea, _ = BACKBONE_DEFAULTS[self.backbone]
        view = View(
            self.size or size,
            self.beams or beams,
            self.fovea or fovea,
            self.scaling,
            self.derotate,
            self.masked,
        )
        return Architecture(self.network, self.backbone, classes, view, self.dropout, self.views)
