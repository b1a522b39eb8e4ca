"""The restoring beam, on the sky and in pixels."""

import math
from dataclasses import dataclass

import numpy as np

FWHM_SIGMAS = math.sqrt(8 * math.log(2))


@dataclass(frozen=True)
class PixelBeam:
    """A Gaussian's covariance, in square pixels."""

    xx: float
    xy: float
    yy: float

    @property
    def determinant(self) -> float:
        return self.xx * self.yy - self.xy**2

    @property
    def area(self) -> float:
        return 2 * math.pi * math.sqrt(self.determinant)

    @property
    def width(self) -> float:
        """The geometric mean of the two full widths at half maximum."""
        return FWHM_SIGMAS * math.sqrt(math.sqrt(self.determinant))

    @property
    def covariance(self) -> np.ndarray:
        return np.array([[self.xx, self.xy], [self.xy, self.yy]])

    @property
    def ratio(self) -> float:
        """The major axis over the minor."""
        major = (self.xx + self.yy) / 2 + math.hypot((self.xx - self.yy) / 2, self.xy)
        return major / math.sqrt(self.determinant)

    @property
    def angle(self) -> float:
        """The major axis, in radians from +x towards +y."""
        return math.atan2(2 * self.xy, self.xx - self.yy) / 2

    @property
    def inverse(self) -> tuple[float, float, float]:
        return self.yy / self.determinant, -self.xy / self.determinant, self.xx / self.determinant

    def response(self, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
        xx, xy, yy = self.inverse
        return np.exp(-(xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / 2)


@dataclass(frozen=True)
class Beam:
    """Full widths at half maximum in arcsec, and the major axis in degrees east of north."""

    major: float
    minor: float
    pa: float = 0.0

    def in_pixels(self, scale: np.ndarray) -> PixelBeam:
        """`scale` takes a step in (x, y) to arcsec (east, north)."""
        sin, cos = math.sin(math.radians(self.pa)), math.cos(math.radians(self.pa))
        axes = np.array([[sin, cos], [cos, -sin]]) * [self.major, self.minor] / FWHM_SIGMAS
        axes = np.linalg.solve(scale, axes)
        (xx, xy), (_, yy) = (axes @ axes.T).tolist()
        return PixelBeam(xx, xy, yy)


FIRST_BEAM = Beam(5.4, 5.4)
FIRST_PIXEL = 1.8


def north_up(pixel_scale: float) -> np.ndarray:
    """The scale matrix of an image with north along +y and east along -x."""
    return np.diag([-pixel_scale, pixel_scale])
