"""What a learned finder says of each island."""

from collections.abc import Sequence

import numpy as np

from rgscale.core.components import label_pairs
from rgscale.core.rows import Rows, concatenate, take_or_blank
from rgscale.core.scenes import COMPACT, SIDELOBE
from rgscale.finding.detections import distinct, holding, merged
from rgscale.finding.learned import Learned


def verdicts(learned: Learned, islands: Rows, width: int, detections: Sequence[Rows]) -> Rows:
    """Its class as `found_as`, what follows from that, and from a detector its `detection`."""
    classes = np.array(learned.classes)
    if learned.task == "segmenter":
        said = {"found_as": classes[islands["label"]]}
    else:
        boxes = merged(distinct(concatenate(detections)), learned.least_score)
        peaks = np.column_stack(np.divmod(islands["peak_index"], width)[::-1]) + 0.5
        holder = holding(boxes["box"], peaks)
        named = {"found_as": classes[boxes["label"]], "found_score": boxes["score"]}
        said = take_or_blank(named, holder) | {"detection": holder}
    kinds = np.char.lower(said["found_as"])
    sidelobe = np.isin(kinds, [SIDELOBE, "spurious"])
    said["resolved"] = islands["resolved"] | ~(sidelobe | np.isin(kinds, [COMPACT, ""]))
    # Where it has said nothing, or knows no sidelobes, the ordinary rule stands.
    silent = (kinds == "") | (SIDELOBE not in learned.classes)
    return said | {"sidelobe": sidelobe | (islands["sidelobe"] & silent)}


def owners_by_detection(detection: np.ndarray) -> np.ndarray:
    """Each island's source. One that no detection holds stands alone."""
    held = np.flatnonzero(detection >= 0)
    _, first, group = np.unique(detection[held], return_index=True, return_inverse=True)
    return label_pairs(len(detection), np.column_stack([held[first][group], held]))
