"""The bits of the `flags` column."""

from enum import IntFlag


class Flag(IntFlag):
    UNRESOLVED = 1
    FAINT = 2
    EDGE = 4
    NO_EMISSION = 8
    OUTSIDE = 16
    EMPTY_MASK = 32
    SIDELOBE = 64
    DOUBTFUL_JOIN = 128
    UNCLASSIFIABLE = 256
    OUT_OF_DOMAIN = 512
    FEATURES_DISAGREE = 1024


FAINT_SIGMA = 10
DOUBTFUL_CHANCE = 0.1
