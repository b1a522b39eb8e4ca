"""What a network is, as plain data that needs no Keras."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, get_args

from rgscale.core.view import View
from rgscale.finding.windows import CHANNELS

Network = Literal["scnn", "acnn", "wcnn", "mhcnn", "mcnn"]
Backbone = Literal["small", "compact", "paper"]
Segmenter = Literal["encoder-decoder", "unet", "unet-deep", "unet++", "tiramisu", "panknet"]
Detector = Literal[
    "mask-rcnn",
    "faster-rcnn",
    "yolov4",
    "yolov7",
    "efficientdet-d1",
    "efficientdet-d2",
    "detr",
    "yolos",
]
Resnet = Literal["reduced", "resnet18", "resnet50", "resnet101"]
Scaling = Literal["zscale", "noise", "picture", "peaks"]


@dataclass(frozen=True)
class Architecture:
    network: Network
    backbone: Backbone
    classes: tuple[str, ...]
    view: View
    dropout: float = 0.5
    views: int = 1
    task: ClassVar[str] = "classifier"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.view.shape

    @property
    def gains_from_gpu(self) -> bool:
        """A small network takes less time on one core than making its input does."""
        return self.backbone == "paper"

    @property
    def guide(self) -> "Architecture":
        """The ACNN that feeds a WCNN."""
        return replace(self, network="acnn")


@dataclass(frozen=True)
class FinderDesign:
    """A segmenter has a `width`. A detector may be `published`, and may have a `resnet`."""

    network: Segmenter | Detector
    classes: tuple[str, ...]
    crop: int
    scaling: Scaling
    width: int = 0
    published: bool = False
    resnet: Resnet = "reduced"
    least_peak: float = 0  # In sigmas, of an island that a segmenter marks.
    views: int = 1  # Turns and mirrors of each window that a detector averages.

    @property
    def task(self) -> str:
        return "segmenter" if self.network in get_args(Segmenter) else "detector"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.crop, self.crop, CHANNELS[self.scaling]

    @property
    def mask_side(self) -> int:
        """Of the mask that it draws across each box; 0 if it draws none."""
        return (self.network == "mask-rcnn") * (28 if self.published else 14)

    @property
    def gains_from_gpu(self) -> bool:
        return self.published or self.width >= 32 or self.resnet != "reduced"


Design = Architecture | FinderDesign
