"""The bits of the `flags` column."""

from enum import IntFlag


class Flag(IntFlag):
    UNRESOLVED = 1
    FAINT = 2
    EDGE = 4
    NO_EMISSION = 8
    OUTSIDE = 16
    EMPTY_MASK = 32


FAINT_SIGMA = 10
MEANINGS = {
    Flag.UNRESOLVED: "one island with the beam's shape, so Compact by measurement",
    Flag.FAINT: f"the peak is below {FAINT_SIGMA} sigma, so the shape is poorly known",
    Flag.EDGE: "the emission touches the image's edge or missing pixels",
    Flag.NO_EMISSION: "no source was found at the given position",
    Flag.OUTSIDE: "the given position is blank, or no image has data there",
    Flag.EMPTY_MASK: "the paper's threshold left no galaxy, so the four features are NaN",
}
