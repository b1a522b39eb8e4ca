"""Every output column, declared once and in order."""

import re
import zlib
from collections.abc import Container
from typing import NamedTuple

from rgscale.core.flags import Flag

COMPACT = "Compact"
CLASSES = (COMPACT, "FRI", "FRII", "Bent")

_COLOURS = dict(
    zip((*CLASSES, ""), ("#56b4e9", "#2ecc71", "#f5a623", "#e573d0", "#999999"), strict=True)
)
_OTHER_COLOURS = ("#f0e442", "#ff6b6b", "#00ced1", "#b39ddb", "#c5e1a5", "#d7a17a", "#ffffff")


class Column(NamedTuple):
    description: str
    unit: str = ""
    ucd: str = ""


_AID = "; a training aid, not a measurement"
_BITS = ", ".join(f"{flag.value} {flag.name}" for flag in Flag)
COLUMNS = {
    "source_id": Column("Stable identifier of the source", "", "meta.id;meta.main"),
    "name": Column("IAU-style name", "", "meta.id"),
    "file": Column("The image that the source was measured in", "", "meta.id;meta.file"),
    "beam_major": Column("Beam's major FWHM", "arcsec", "instr.beam;phys.angSize"),
    "beam_minor": Column("Beam's minor FWHM", "arcsec", "instr.beam;phys.angSize"),
    "beam_pa": Column("Beam's major axis, east of north", "deg", "pos.posAng;instr.beam"),
    "frequency": Column("Observing frequency", "Hz", "em.freq"),
    "ra": Column("ICRS right ascension of the flux-weighted centre", "deg", "pos.eq.ra;meta.main"),
    "dec": Column("ICRS declination of the flux-weighted centre", "deg", "pos.eq.dec;meta.main"),
    "ra_err": Column("Error from noise, as an angle on the sky", "deg", "stat.error;pos.eq.ra"),
    "dec_err": Column("Error from noise", "deg", "stat.error;pos.eq.dec"),
    "x": Column("Pixel column of the centre, from 0", "pix", "pos.cartesian.x"),
    "y": Column("Pixel row of the centre, from 0", "pix", "pos.cartesian.y"),
    "peak_flux": Column("Peak brightness", "Jy/beam", "phot.flux.density;stat.max"),
    "peak_flux_err": Column("Error from noise", "Jy/beam", "stat.error;phot.flux.density"),
    "total_flux": Column("Total flux density", "Jy", "phot.flux.density"),
    "total_flux_err": Column("Error from noise", "Jy", "stat.error;phot.flux.density"),
    "rms": Column("Local noise", "Jy/beam", "instr.det.noise"),
    "size": Column("Largest span of the emission", "arcsec", "phys.angSize"),
    "size_deconv": Column("Largest span with the beam taken out", "arcsec", "phys.angSize"),
    "angle": Column("Principal axis, east of north", "deg", "pos.posAng"),
    "n_components": Column("Islands joined into this source", "", "meta.number"),
    "p_chance": Column("Probability that some of its parts are unrelated", "", "stat.probability"),
    "bent": Column(f"1 if the mask is broad for its length{_AID}", "", "src.morph.param"),
    "fr_ratio": Column(f"Distance between cores over length{_AID}", "", "src.morph.param"),
    "n_cores": Column(f"Number of bright cores{_AID}", "", "src.morph.param"),
    "core_fraction": Column(f"Share of the mask in cores{_AID}", "", "src.morph.param"),
    "bending_angle": Column(
        "Departure of the ridge from a straight line", "deg", "src.morph.param"
    ),
    "hotspot_ratio": Column(
        "Distance between each half's peak, over length", "", "src.morph.param"
    ),
    "lobe_flux_ratio": Column("Flux of the brighter half over the fainter", "", "src.morph.param"),
    "found_as": Column("The learned finder's class, at the brightest pixel", "", "src.class"),
    "found_score": Column("The detector's confidence", "", "stat.value"),
    "label": Column("Morphological class", "", "src.morph.type"),
    "novelty": Column(
        "Share of held-out training galaxies that look less unusual", "", "stat.value"
    ),
    "flags": Column(f"Sum of: {_BITS}", "", "meta.code"),
    "separation": Column("From the given position to the centre", "arcsec", "pos.angDistance"),
    "is_primary": Column("True for the row nearest each source's centre", "", "meta.code"),
}
STORE_COLUMNS = {
    "cutout_index": Column("Position in the cutouts group, or -1 for none"),
    "cutout_ra": Column("ICRS right ascension of the cutout's centre", "deg"),
    "cutout_dec": Column("ICRS declination of the cutout's centre", "deg"),
    "centred": Column("True if the user gave the cutout's centre"),
    "fold": Column("The label table's fold"),
}
# The tables beside a catalogue. They also use columns of the catalogue itself.
SIDE_TABLES = ("components", "fields")
SIDE_COLUMNS = {
    "component": Column("Number of the island within its source", "", "meta.id.part"),
    "resolved": Column("True if it is not the beam's shape", "", "meta.code"),
    "pixel_scale": Column("The side of a pixel", "arcsec", "pos.wcs.scale"),
    "plane": Column("The plane of the file that was searched, from 0", "", "meta.number"),
    "area": Column("Area searched", "deg2", "phys.angArea"),
    "n_islands": Column("Islands found", "", "meta.number"),
    "n_sources": Column("Sources found, sidelobes included", "", "meta.number"),
    "n_negative": Column("Islands found in the negated image", "", "meta.number"),
}
SHAPES = ("bending_angle", "hotspot_ratio", "lobe_flux_ratio")
SUPPLIED = "manual_"  # Before a feature's name, for the label table's own value.


def column_suffix(label: str) -> str:
    return re.sub(r"\W+", "_", label.lower())


def colour_of(label: str) -> str:
    return _COLOURS.get(label) or _OTHER_COLOURS[zlib.crc32(label.encode()) % len(_OTHER_COLOURS)]


def probability_name(label: str) -> str:
    return f"p_{column_suffix(label)}"


def probability_column(label: str) -> Column:
    return Column(f"Calibrated probability of {label}", "", "stat.probability")


def unclaimed(name: str, taken: Container[str]) -> str:
    """The name that a user's column gets beside those `taken`, which are in lower case."""
    # FITS ignores case, and a model's classes or a label table may add columns later.
    while name.lower() in taken or name.lower().startswith(("p_", SUPPLIED)):
        name = "input_" + name
    return name
