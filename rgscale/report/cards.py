"""A model's card, as Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rgscale.report.markdown import escaped, table

TERMS = (
    "The terms of its training images apply to it. FIRST's allow only scholarly, educational and "
    "private non-commercial use."
)


def classifier_card(
    about: str,
    classes: Sequence[str],
    counts: Mapping[str, int],
    confidence: Mapping[str, Any],
    curve: Sequence[tuple[str, float, float]],
    scores: Mapping[str, float],
    recipe: Mapping[str, Any],
) -> str:
    prior = ", ".join(
        f"{name} {share:.0%}" for name, share in zip(classes, confidence["prior"], strict=True)
    )
    covered = "beams of {:.3g} to {:.3g} arcsec".format(*confidence["beams"])
    if confidence["frequencies"]:
        covered += " at {:.0f} to {:.0f} MHz".format(*np.divide(confidence["frequencies"], 1e6))
    sections = [
        "# Model card",
        about.strip() or TERMS,
        "## Confidence",
        f"Its probabilities assume this class prior: {escaped(prior)}. They are calibrated by a "
        f"temperature of {confidence['temperature']:.2f}, fitted out of fold.",
        "Each network was scored on its validation galaxies, as they are, with noise added, and "
        "smoothed. The extended classes count equally. The error is over five equal-count bins.",
        table(
            ["galaxies", "accuracy", "calibration error"],
            [[name, f"{accuracy:.1%}", f"{error:.3f}"] for name, accuracy, error in curve],
        ),
        f"In a field, a resolved source under {confidence['least_sigmas']:g} sigma or "
        f"{confidence['least_beams']:g} beams is `UNCLASSIFIABLE`: those are the lowest levels "
        "measured that keep half the skill over guessing. Images with other than "
        f"{covered} are `OUT_OF_DOMAIN`: that is the training range, widened by a fixed margin.",
        "## Test scores",
        "The mean over its networks, each alone and at full precision.",
        table(["score", "value"], [[name, f"{value:.4f}"] for name, value in scores.items()]),
        "## Training",
        "Galaxies of the first network: "
        + ", ".join(f"{n} {split}" for split, n in counts.items())
        + ".",
        _settings(recipe),
    ]
    return "\n\n".join(sections) + "\n"


def finder_card(
    about: str, counts: Mapping[str, int], row: Mapping[str, Any], recipe: Mapping[str, Any]
) -> str:
    scores = [[name, f"{value:.4g}"] for name, value in row.items() if not isinstance(value, str)]
    sections = [
        "# Model card",
        about.strip() or TERMS,
        "## Scores",
        "On the test images, unless named for validation.",
        table(["score", "value"], scores),
        "## Training",
        "Images: " + ", ".join(f"{n} {split}" for split, n in counts.items()) + ".",
        _settings(recipe),
    ]
    return "\n\n".join(sections) + "\n"


def _settings(recipe: Mapping[str, Any]) -> str:
    return table(["setting", "value"], [[k, str(v)] for k, v in recipe.items() if v is not None])
