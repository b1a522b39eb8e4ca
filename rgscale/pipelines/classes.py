"""From the network's answers to the catalogue's class columns and flags."""

import numpy as np

from rgscale.core.columns import COMPACT, probability_name
from rgscale.core.flags import Flag
from rgscale.core.rows import Rows, take_or_blank
from rgscale.models.saved import Confidence, Model

LEAST_BENT_DEGREES = 2
LEAST_FRII_HOTSPOTS, MOST_FRI_HOTSPOTS = 0.1, 0.85
MOST_COMPACT_BEAMS = 8
MOST_BEAM_RATIO = 2


def classes_of(model: Model) -> list[str]:
    """Any model can answer Compact, by measurement."""
    return list(dict.fromkeys([*model.architecture.classes, COMPACT]))


def class_columns(rows: Rows, answers: Rows, model: Model) -> Rows:
    """`label`, each `p_<class>`, `novelty` and `flags`. `answers` has a row for each cutout."""
    classes, confidence = np.array(classes_of(model)), model.confidence
    nothing = {
        "probabilities": np.empty((0, len(model.architecture.classes)), np.float32),
        "novelty": np.empty(0, np.float32),
    }
    answered = take_or_blank(
        {name: answers.get(name, nothing[name]) for name in nothing}, rows["cutout_index"]
    )
    chances, novelty = answered["probabilities"], answered["novelty"]
    chances = np.pad(chances, ((0, 0), (0, len(classes) - chances.shape[1])))
    flags = rows["flags"].copy()
    unresolved = flags & Flag.UNRESOLVED.value > 0
    blank = flags & (Flag.NO_EMISSION | Flag.OUTSIDE | Flag.SIDELOBE).value > 0
    beams = rows["size_deconv"] / np.sqrt(rows["beam_major"] * rows["beam_minor"])
    poor = (rows["peak_flux"] < confidence.least_sigmas * rows["rms"]) | (
        beams < confidence.least_beams
    )
    poor &= ~(unresolved | blank | rows["centred"])
    chances[unresolved], novelty[unresolved] = classes == COMPACT, 0
    chances[blank | poor], novelty[blank] = np.nan, np.nan
    label = np.where(blank | poor, "", classes[np.nan_to_num(chances).argmax(axis=1)])
    flags[poor] |= Flag.UNCLASSIFIABLE.value
    flags[~(unresolved | blank) & _out_of_domain(rows, confidence)] |= Flag.OUT_OF_DOMAIN.value
    flags[_contradicted(label, rows, beams)] |= Flag.FEATURES_DISAGREE.value
    named = {
        probability_name(name): values for name, values in zip(classes, chances.T, strict=True)
    }
    return {"label": label, **named, "novelty": novelty, "flags": flags}


def _out_of_domain(rows: Rows, confidence: Confidence) -> np.ndarray:
    outside = rows["beam_major"] > MOST_BEAM_RATIO * rows["beam_minor"]
    for name, covered in (("beam_major", confidence.beams), ("frequency", confidence.frequencies)):
        if covered:
            outside |= (rows[name] < covered[0]) | (rows[name] > covered[1])
    return outside


def _contradicted(label: np.ndarray, rows: Rows, beams: np.ndarray) -> np.ndarray:
    return (
        ((label == "Bent") & ~(rows["bending_angle"] >= LEAST_BENT_DEGREES))
        | ((label == "FRII") & (rows["hotspot_ratio"] < LEAST_FRII_HOTSPOTS))
        | ((label == "FRI") & (rows["hotspot_ratio"] > MOST_FRI_HOTSPOTS))
        | ((label == COMPACT) & (beams > MOST_COMPACT_BEAMS) & (rows["p_chance"] < 0.05))
    )
