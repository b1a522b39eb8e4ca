"""A crowded image's boxes in parts, since matching them takes the square of their number."""

from collections.abc import Iterator

import numpy as np

from rgscale.core.boxes import box_iou, meeting
from rgscale.core.components import in_chunks, label_pairs
from rgscale.core.rows import Rows, count, take

PART_BOXES = 100
LINKING_IOU = 0.49  # Just under the least at which any score matches two boxes.


def in_parts(true: Rows, found: Rows) -> Iterator[tuple[Rows, Rows]]:
    """No box could match one of another part. Each part keeps its order; there is at least one."""
    boxes, trues = np.concatenate([true["box"], found["box"]]), count(true)
    pairs = meeting(boxes)
    pairs = pairs[(pairs[:, 0] < trues) & (pairs[:, 1] >= trues)]
    groups = label_pairs(len(boxes), pairs[box_iou(*boxes[pairs.T]) > LINKING_IOU])
    for _, members in in_chunks(groups, PART_BOXES):
        members = np.sort(members)
        yield take(true, members[members < trues]), take(found, members[members >= trues] - trues)
