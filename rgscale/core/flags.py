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
