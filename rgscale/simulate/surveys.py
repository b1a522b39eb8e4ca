"""What the simulated surveys are like."""

from dataclasses import dataclass

from rgscale.core.beam import FIRST_BEAM, FIRST_PIXEL, Beam


@dataclass(frozen=True)
class Survey:
    telescope: str
    beam: Beam
    pixel: float  # arcsec
    noise: float  # Jy/beam
    frequency: float  # Hz
    centre: tuple[float, float]  # degrees
    density: float  # Sources a square degree above 5 sigma.
    slope: float  # Their number above a flux falls as this power of it.
    extended: float  # The share of the brightest that have lobes or jets.
    sidelobe: float  # The brightest sidelobe, over its source's peak.
    spokes: bool  # The VLA's three arms leave six spokes; the others leave rings.
    half_extended: float = 150  # At this flux over the noise, half that share do.
    lengths: tuple[float, float] = 7, 20  # Theirs, in beams.


SURVEYS = {
    "first": Survey(
        "VLA", FIRST_BEAM, FIRST_PIXEL, 1.5e-4, 1.4e9, (180, 30), 100, 0.7, 0.7, 0.008, True
    ),
    "atca": Survey("ATCA", Beam(8, 8), 1.5, 4e-5, 2.1e9, (255, -42), 350, 0.75, 0.5, 0.006, False),
    "askap": Survey(
        "ASKAP", Beam(15, 15), 2.0, 3e-5, 9.44e8, (320, -55), 700, 0.8, 0.4, 0.003, False
    ),
}
