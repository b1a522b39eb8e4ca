"""Any learned finder's network, with its losses."""

import keras
from keras import ops

from rgscale.models.architecture import FinderDesign
from rgscale.models.blocks import Tensor
from rgscale.models.detection.detectors import build_detector
from rgscale.models.detection.losses import Loss
from rgscale.models.segmenters import build_segmenter


def build_finder(design: FinderDesign, dice: float = 0) -> tuple[keras.Model, dict[str, Loss]]:
    """`answer` is the output that finds. Each of the others has a loss."""
    if design.task == "detector":
        return build_detector(design)
    network = build_segmenter(design)
    sides = [name for name in network.output if name.startswith("side")]
    weights = {"main": 1.0} | {name: 1 / len(sides) for name in sides}
    return network, {name: _pixel_loss(weight, dice) for name, weight in weights.items()}


def _pixel_loss(weight: float, dice: float) -> Loss:
    """Cross-entropy, and `dice` times the Dice loss, in which a rare class counts in full."""

    def loss(classes: Tensor, logits: Tensor) -> Tensor:
        truth = ops.one_hot(ops.cast(classes[..., 0], "int32"), logits.shape[-1])
        if (step := round(truth.shape[1] / logits.shape[1])) > 1:
            step = 1 << (step - 1).bit_length()
            truth = ops.average_pool(truth, step, step, "same")
        logs = ops.log_softmax(logits)
        chances, within = ops.exp(logs), (0, 1, 2)
        shared, both = ops.sum(truth * chances, within), ops.sum(truth + chances, within)
        unshared = 1 - ops.mean(((2 * shared + 1) / (both + 1))[1:])
        return weight * (dice * unshared - ops.mean(ops.sum(truth * logs, axis=-1)))

    return loss
