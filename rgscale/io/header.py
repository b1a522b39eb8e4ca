"""What a FITS header says of coordinates, beam, frequency and units."""

import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from rgscale.core.beam import FIRST_BEAM, Beam, north_up
from rgscale.core.errors import RgscaleError
from rgscale.io.hdus import Cards
from rgscale.io.sky import ARCSEC, Sky, wcs_of

_FRAME = re.compile(r"RADESYS|RADECSYS|EQUINOX|EPOCH|L(ON|AT)POLE|[AB]P?_(ORDER|\d+_\d+)")
_ONE_AXIS = re.compile(r"(CTYPE|CRVAL|CRPIX|CDELT|CUNIT|CROTA|PV)0*(\d)(_\d+)?")
_TWO_AXES = re.compile(r"(PC|CD)0*(\d)_?0*(\d)")
_NUMBER = r"\s*=\s*([-+]?[\d.]+(?:E[-+]?\d+)?)"
_CLEAN_BEAM = re.compile(rf"BMAJ{_NUMBER}\s*BMIN{_NUMBER}\s*BPA{_NUMBER}")
_JANSKYS = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9}
_SURVEY_FREQUENCY = {"FIRST": 1.4e9, "NVSS": 1.4e9}


def read_sky(cards: Cards, axes: tuple[int, int], pixel_scale: float | None) -> Sky:
    """The geometry of the two FITS `axes` that hold the image."""
    header = _celestial_header(cards, axes)
    try:
        wcs, _ = wcs_of(header)
        scale = wcs.pixel_scale_matrix[[wcs.wcs.lng, wcs.wcs.lat]] * ARCSEC
        known = wcs.has_celestial and any(re.match("CD|PC", keyword) for keyword in cards)
    except ValueError:
        known = False
    if known:
        stretch = pixel_scale / math.sqrt(abs(np.linalg.det(scale))) if pixel_scale else 1.0
        return Sky(header, scale * stretch, stretch)
    if pixel_scale:
        return Sky("", north_up(pixel_scale))
    raise RgscaleError(
        "its header has no usable sky coordinates. Give --pixel-scale ARCSEC to measure it "
        "without them."
    )


def _celestial_header(cards: Cards, axes: tuple[int, int]) -> str:
    # Frequency and Stokes cards are often inconsistent, so the WCS library never sees them.
    number = {str(axis): str(new) for new, axis in enumerate(axes, 1)}
    kept = {}
    for keyword, value in cards.items():
        if _FRAME.fullmatch(keyword):
            kept[keyword] = value
        elif (one := _ONE_AXIS.fullmatch(keyword)) and one[2] in number:
            kept[one[1] + number[one[2]] + (one[3] or "")] = value
        elif (two := _TWO_AXES.fullmatch(keyword)) and {two[2], two[3]} <= set(number):
            kept[f"{two[1]}{number[two[2]]}_{number[two[3]]}"] = value
    texts = (
        "'" + value.replace("'", "") + "'" if isinstance(value, str) else repr(value).upper()
        for value in kept.values()
    )
    return "".join(
        f"{k:8}= {text}".ljust(80) for k, text in zip(kept, texts, strict=True)
    ) + "END".ljust(80)


def read_beam(cards: Cards, from_table: Callable[[], Beam | None]) -> Beam | None:
    """From the cards, a CASA BEAMS table, or the last AIPS CLEAN line of the history."""
    major = _number(cards, "BMAJ")
    if major > 0:
        minor, pa = _number(cards, "BMIN"), np.nan_to_num(_number(cards, "BPA"))
        return Beam(major * ARCSEC, (minor if minor > 0 else major) * ARCSEC, float(pa))
    if beam := from_table():
        return beam
    if found := _CLEAN_BEAM.findall("\n".join(cards["HISTORY"]).upper()):
        major, minor, pa = map(float, found[-1])
        return Beam(major * ARCSEC, minor * ARCSEC, pa)
    return None


def read_survey(cards: Cards) -> str:
    words = re.findall(r"[A-Z]+", str(cards.get("SURVEY", "")).upper())
    return next((word for word in words if word in _SURVEY_FREQUENCY), "")


def survey_beam(survey: str, ra: float, dec: float) -> Beam:
    if survey == "NVSS":
        return Beam(45.0, 45.0)
    south_galactic_cap = ra < 75 or ra > 300
    if south_galactic_cap and dec < -2.507:
        return Beam(6.8, 5.4)
    return Beam(6.4, 5.4) if dec < 4.556 else FIRST_BEAM


def read_frequency(cards: Cards, place: Mapping[int, int]) -> float:
    """In Hz, or NaN. The frequency axis comes first, since RESTFRQ is often the HI line's."""
    candidates = []
    for axis in range(1, 6):
        if str(cards.get(f"CTYPE{axis}", "")).upper().startswith("FREQ"):
            prefix = str(cards.get(f"CUNIT{axis}", "")).lower()[:1]
            offset = (1 + place.get(axis, 0) - _number(cards, f"CRPIX{axis}")) * _number(
                cards, f"CDELT{axis}"
            )
            value = _number(cards, f"CRVAL{axis}") + float(np.nan_to_num(offset))
            candidates.append(value * {"k": 1e3, "m": 1e6, "g": 1e9}.get(prefix, 1))
    candidates += [_number(cards, keyword) for keyword in ("FREQ", "RESTFRQ", "RESTFREQ")]
    known = _SURVEY_FREQUENCY.get(read_survey(cards), math.nan)
    return next((value for value in candidates if value > 1e6), known)


def janskys_per_unit(cards: Cards) -> float:
    unit = str(cards.get("BUNIT", "")).strip()
    if not unit:
        return 1.0
    prefix = re.search(r"([a-z]*)j(y|ansky)", unit.lower())
    if prefix and prefix[1] in _JANSKYS and re.search("beam|bm", unit.lower()):
        return _JANSKYS[prefix[1]]
    raise RgscaleError(
        f"its pixels are in {unit!r}. Convert them to Jy/beam or mJy/beam, and set BUNIT to match."
    )


def _number(cards: Cards, keyword: str) -> float:
    try:
        return float(cards[keyword])
    except (KeyError, ValueError):
        return math.nan
