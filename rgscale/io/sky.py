"""From pixels to the sky and back."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from astropy.coordinates import FK4, SkyCoord, angular_separation
from astropy.wcs import WCS, Wcsprm
from astropy.wcs.utils import wcs_to_celestial_frame

ARCSEC = 3600.0
_RADIAN = np.degrees(1) * ARCSEC


@dataclass(frozen=True)
class Sky:
    """An image's geometry. A WCS is not thread-safe, so only the header's text is kept.

    header   the two celestial axes' cards; empty for an image with no coordinates
    scale    takes a step in (x, y) to arcsec (east, north), in the plane of projection
    stretch  the user's pixel scale over the header's
    """

    header: str
    scale: np.ndarray
    stretch: float = 1.0

    @property
    def pixel(self) -> float:
        """A pixel's side, in arcsec."""
        return float(abs(np.linalg.det(self.scale)) ** 0.5)

    def positions(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ICRS right ascension and declination in degrees, and the scale matrix at each point."""
        if not self.header or not len(x):
            unknown = np.full(len(x), np.nan)
            return unknown, unknown.copy(), np.broadcast_to(self.scale, (len(x), 2, 2))
        wcs, frame = wcs_of(self.header)
        world = wcs.all_pix2world(np.stack([x, x + 1, x]), np.stack([y, y, y + 1]), 0)
        ra, dec = np.radians(frame.to_icrs(world[wcs.wcs.lng], world[wcs.wcs.lat]))
        turn = ra[1:] - ra[0]
        east = np.cos(dec[1:]) * np.sin(turn)
        north = np.sin(dec[1:]) * np.cos(dec[0]) - np.cos(dec[1:]) * np.sin(dec[0]) * np.cos(turn)
        local = np.array([east, north]).transpose(2, 0, 1) * _RADIAN * self.stretch
        return np.degrees(ra[0]), np.degrees(dec[0]), local

    def pixels(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The (x, y) of ICRS positions; NaN where the projection does not reach."""
        wcs, frame = wcs_of(self.header)
        world = frame.from_icrs(ra, dec)[:: 1 if wcs.wcs.lng == 0 else -1]
        return np.column_stack(wcs.all_world2pix(*world, 0, quiet=True))

    def footprint(self, shape: tuple[int, int]) -> list[float] | None:
        """A ball that holds the image: a point of `unit_vectors`, and a radius."""
        if not self.header:
            return None
        y, x = np.indices((5, 5)).reshape(2, -1) / 4 * np.array(shape)[:, None] - 0.5
        points = unit_vectors(*self.positions(x, y)[:2])
        if np.isnan(points).any():  # The corners of a map of the whole sky are off it.
            return [0.0, 0.0, _RADIAN, 2 * _RADIAN]
        return [
            *points[12].tolist(),
            1.05 * float(np.linalg.norm(points - points[12], axis=1).max()),
        ]


class _Frame:
    """Astropy takes milliseconds to change frames. All but FK4 differ from ICRS by a rotation."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._rotates = frame, not isinstance(frame, FK4)
        axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=frame)
        self._matrix = axes.icrs.cartesian.xyz.value

    def to_icrs(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._rotates:
            return _rotated(self._matrix, lon, lat)
        icrs = SkyCoord(lon, lat, unit="deg", frame=self._frame).icrs
        return icrs.data.lon.deg, icrs.data.lat.deg

    def from_icrs(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._rotates:
            return _rotated(self._matrix.T, ra, dec)
        own = SkyCoord(ra, dec, unit="deg").transform_to(self._frame)
        return own.data.lon.deg, own.data.lat.deg


def _rotated(matrix: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Not a matrix product, whose last bit would depend on how many points there are.
    x, y, z = np.moveaxis((unit_vectors(lon, lat)[..., None, :] * matrix).sum(axis=-1), -1, 0)
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


_FRAMES: dict[tuple[str, ...], _Frame] = {}


def wcs_of(header: str) -> tuple[WCS, _Frame]:
    """Raises ValueError if the header has no celestial frame."""
    return _wcs_of_thread(header, threading.get_ident())


@lru_cache(maxsize=64)
def _wcs_of_thread(header: str, _thread: int) -> tuple[WCS, _Frame]:
    if "_ORDER" in header:  # Distortions, which only Astropy's own far slower reading applies.
        wcs = WCS(header)
    else:
        wcs = WCS(naxis=2)
        wcs.wcs = Wcsprm(header.encode("ascii", "replace"), relax=True, warnings=False)
        wcs.wcs.fix()
        wcs.wcs.set()
    key = *(kind[:4] for kind in wcs.wcs.ctype), wcs.wcs.radesys, str(wcs.wcs.equinox)
    if key not in _FRAMES:
        _FRAMES[key] = _Frame(wcs_to_celestial_frame(wcs))
    return wcs, _FRAMES[key]


def separation(
    ra: np.ndarray, dec: np.ndarray, other_ra: np.ndarray, other_dec: np.ndarray
) -> np.ndarray:
    """In arcsec, between positions in degrees."""
    angles = (np.radians(angle) for angle in (ra, dec, other_ra, other_dec))
    return np.degrees(angular_separation(*angles)) * ARCSEC


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Points on a sphere whose small distances are in arcsec, for a k-d tree."""
    ra, dec = np.radians(ra), np.radians(dec)
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], -1) * _RADIAN
