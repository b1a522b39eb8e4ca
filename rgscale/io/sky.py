"""From pixels to the sky and back."""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from astropy.coordinates import SkyCoord, angular_separation
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame

ARCSEC = 3600.0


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

    def wcs(self) -> WCS:
        return _wcs_of_thread(self.header, threading.get_ident())

    def positions(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """ICRS right ascension and declination in degrees, and the scale matrix at each point."""
        if not self.header or not len(x):
            unknown = np.full(len(x), np.nan)
            return unknown, unknown.copy(), np.broadcast_to(self.scale, (len(x), 2, 2))
        wcs = self.wcs()
        world = wcs.all_pix2world(np.stack([x, x + 1, x]), np.stack([y, y, y + 1]), 0)
        frame = wcs_to_celestial_frame(wcs)
        icrs = SkyCoord(world[wcs.wcs.lng], world[wcs.wcs.lat], unit="deg", frame=frame).icrs
        ra, dec = icrs.data.lon.rad, icrs.data.lat.rad
        turn = ra[1:] - ra[0]
        east = np.cos(dec[1:]) * np.sin(turn)
        north = np.sin(dec[1:]) * np.cos(dec[0]) - np.cos(dec[1:]) * np.sin(dec[0]) * np.cos(turn)
        local = np.degrees([east, north]).transpose(2, 0, 1) * ARCSEC * self.stretch
        return np.degrees(ra[0]), np.degrees(dec[0]), local

    def pixels(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The (x, y) of ICRS positions; NaN where the projection does not reach."""
        return np.column_stack(self.wcs().world_to_pixel(SkyCoord(ra, dec, unit="deg")))


@lru_cache(maxsize=64)
def _wcs_of_thread(header: str, _thread: int) -> WCS:
    return WCS(fits.Header.fromstring(header))


def separation(
    ra: np.ndarray, dec: np.ndarray, other_ra: np.ndarray, other_dec: np.ndarray
) -> np.ndarray:
    """In arcsec, between positions in degrees."""
    angles = (np.radians(angle) for angle in (ra, dec, other_ra, other_dec))
    return np.degrees(angular_separation(*angles)) * ARCSEC


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Points on a sphere whose small distances are in arcsec, for a k-d tree."""
    ra, dec = np.radians(ra), np.radians(dec)
    points = np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    return np.degrees(points) * ARCSEC
