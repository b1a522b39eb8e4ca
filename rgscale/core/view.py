"""How a model looks at a cutout."""

from dataclasses import dataclass
from typing import Literal

from rgscale.core.stamps import SCALARS


@dataclass(frozen=True)
class View:
    """The settings of the one function that feeds a network, in training and in inference.

    size      input pixels along a side
    beams     the width of sky that they cover
    fovea     how many times finer the sampling is at the centre than an even grid's
    scaling   `clipped`: zero below 3 sigma, over the source's peak, linear and logarithmic;
              `minmax`: the paper's normalised image
    derotate  show it as the derotated cutout lies
    masked    zero everything outside the mask
    """

    size: int
    beams: float
    fovea: float
    scaling: Literal["clipped", "minmax"]
    derotate: bool = False
    masked: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 2 if self.scaling == "clipped" else 1

    @property
    def needs(self) -> tuple[str, ...]:
        """The arrays of a batch of cutouts that this view reads."""
        pictures = ["neighbours"] * (self.scaling == "clipped") + ["mask"] * self.masked
        return "cutout", *SCALARS, *pictures
