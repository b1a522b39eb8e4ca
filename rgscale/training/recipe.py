"""Every setting of one network's training. These are also the keys of a grid file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rgscale.core.scenes import Scene, Scenes
from rgscale.core.view import View
from rgscale.models.architecture import (
    Architecture,
    Backbone,
    Detector,
    FinderDesign,
    Network,
    Resnet,
    Scaling,
    Segmenter,
)

# Input size, width in beams, fovea and learning rate, where a recipe leaves them out.
BACKBONE_DEFAULTS: dict[Backbone, tuple[int, float, float, float]] = {
    "paper": (150, 50, 1, 1e-4),
    "small": (48, 50, 2, 3e-4),
    "compact": (64, 50, 2, 1e-3),
}
PUBLISHED_RESNETS: dict[str, Resnet] = {
    "mask-rcnn": "resnet101",
    "faster-rcnn": "resnet50",
    "detr": "resnet50",
}
THRESHOLD = "threshold"  # In place of a segmenter: the ordinary finder, which needs no training.
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Training(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    balance: bool = False
    optimizer: Literal["nadam", "adam", "adamw"] = "nadam"
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    weight_decay: Annotated[float, Field(ge=0)] = 0
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: Annotated[int, Field(ge=2)] = 32
    epochs: Annotated[int, Field(ge=1)] = 100
    minutes: Annotated[float, Field(gt=0)] | None = None
    patience: Annotated[int, Field(ge=0)] = 5
    views: Literal[1, 2, 4, 8] = 1

    @property
    def rate(self) -> float:
        return self.learning_rate or 1e-4


class Recipe(Training):
    """A classifier's. The defaults are Brand et al.'s, on the small backbone."""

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
    main_weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    dropout: Fraction = 0.5
    label_smoothing: Fraction = 0

    @property
    def rate(self) -> float:
        return self.learning_rate or BACKBONE_DEFAULTS[self.backbone][3]

    @property
    def is_large(self) -> bool:
        return self.backbone == "paper"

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


class FinderRecipe(Training):
    """A segmenter's or a detector's. The defaults are Sortino et al.'s, on reduced networks."""

    network: Segmenter | Detector | Literal["threshold"] = "unet"
    width: Annotated[int, Field(ge=2, le=128)] = 8
    published: bool = False
    backbone: Resnet | None = None
    pretrained: str | None = None
    crop: Annotated[int, Field(ge=64, le=1024)] | None = None
    window: Annotated[int, Field(ge=64, le=1024)] | None = None
    scaling: Scaling = "zscale"
    augment: Literal["none", "turns", "any"] = "turns"
    mosaic: bool = False
    telescope: str | None = None
    dice: Annotated[float, Field(ge=0)] = 0
    least_peak: Annotated[float, Field(ge=0)] = 0
    crops: Annotated[int, Field(ge=1)] = 1000
    optimizer: Literal["nadam", "adam", "adamw"] = "adam"
    epochs: Annotated[int, Field(ge=1)] = 300
    patience: Annotated[int, Field(ge=0)] = 300

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.backbone or self.pretrained) and self.network not in PUBLISHED_RESNETS:
            raise ValueError(f"only {', '.join(PUBLISHED_RESNETS)} take a backbone or its weights")
        if self.pretrained and self._resnet == "reduced":
            raise ValueError("pretrained weights need their backbone, such as resnet18")
        if self.detects and any(side % 32 for side in (self.crop, self.window) if side):
            raise ValueError("a detector's crop and window must be multiples of 32")
        if self.views > 1 and not self.detects:
            raise ValueError("a segmenter takes no views")
        if self.window and self.network in ("detr", "yolos"):
            raise ValueError("a transformer looks through windows the size of its crops")
        return self

    @property
    def detects(self) -> bool:
        return self.network in get_args(Detector)

    @property
    def is_large(self) -> bool:
        return self.published or self.width >= 32

    @property
    def _resnet(self) -> Resnet:
        published = PUBLISHED_RESNETS.get(self.network) if self.published else None
        return self.backbone or published or "reduced"

    @property
    def side(self) -> int:
        """Of the crops that it trains on."""
        return self.crop or (132 if not self.detects else 256 if self.published else 192)

    def own(self, scenes: Sequence[Scene]) -> list[Scene]:
        """Those that it may learn from."""
        return [s for s in scenes if not self.telescope or s.telescope == self.telescope.upper()]

    def design(self, scenes: Scenes) -> FinderDesign:
        assert self.network != "threshold"
        pictures = any(scene.is_picture for scene in scenes.splits["train"])
        scaling: Scaling = "picture" if pictures and self.scaling != "peaks" else self.scaling
        design = FinderDesign(self.network, scenes.classes, self.window or self.side, scaling)
        if self.detects:
            return replace(design, published=self.published, resnet=self._resnet, views=self.views)
        return replace(
            design, width=64 if self.published else self.width, least_peak=self.least_peak
        )
