"""Brand et al.'s five networks, each as heads over any backbone."""

from dataclasses import replace

import keras
from keras import layers, ops

from rgscale.core.stamps import FEATURES
from rgscale.models.architecture import Architecture
from rgscale.models.backbones import BACKBONES
from rgscale.models.blocks import Tensor

WIDE, NARROW = 150, 75
GUIDE = "guide"


def build_network(architecture: Architecture, name: str | None = None) -> keras.Model:
    """A fresh network. Its outputs are `classes`, `features` or both."""
    image = keras.Input(architecture.view.shape)
    body = BACKBONES[architecture.backbone](image)
    rate, classes = architecture.dropout, len(architecture.classes)

    def classify(hidden: Tensor) -> Tensor:
        return layers.Dense(classes, "softmax")(layers.Dropout(rate)(hidden))

    def measure(hidden: Tensor) -> Tensor:
        return layers.Dense(len(FEATURES), "sigmoid")(hidden)

    def wide(vector: Tensor) -> Tensor:
        return layers.Dropout(rate)(_dense(vector, WIDE))

    def class_head(vector: Tensor) -> Tensor:
        return classify(_dense(wide(vector), NARROW))

    def feature_head(vector: Tensor) -> Tensor:
        return measure(layers.Dropout(rate)(_dense(wide(vector), NARROW)))

    match architecture.network:
        case "scnn":
            outputs = {"classes": class_head(body)}
        case "acnn":
            outputs = {"features": feature_head(body)}
        case "mhcnn":
            outputs = {"classes": class_head(body), "features": feature_head(body)}
        case "mcnn":
            hidden = wide(body)
            features = measure(hidden)
            merged = layers.Concatenate()([_dense(hidden, NARROW - len(FEATURES)), features])
            outputs = {"classes": classify(merged), "features": features}
        case "wcnn":
            # Calling it with training=False instead would switch off dropout in later layers too.
            guide = build_network(replace(architecture.guide, dropout=0), GUIDE)
            guide.trainable = False
            outputs = {
                "classes": class_head(layers.Concatenate()([body, guide(image)["features"]]))
            }
    return keras.Model(image, outputs, name=name)


def _dense(vector: Tensor, units: int) -> Tensor:
    return layers.Dense(units, "elu", kernel_initializer="he_normal")(vector)


def feature_loss(truth: Tensor, predicted: Tensor) -> Tensor:
    """A quarter of: `bent`'s cross-entropy plus the others' squared errors. NaN is left out."""
    known = ops.logical_not(ops.isnan(truth))
    truth = ops.where(known, truth, 0)
    bent = ops.binary_crossentropy(truth[:, :1], predicted[:, :1])
    errors = ops.concatenate([bent, ops.square(truth - predicted)[:, 1:]], axis=1)
    return ops.mean(ops.where(known, errors, 0), axis=1)


def average_views(network: keras.Model, views: int) -> keras.Model:
    """The network's mean answer over `views` of an image's eight turns and mirrorings."""
    if views == 1:
        return network
    image = copies = keras.Input(network.input_shape[1:])
    flips = [(1, 2), None, (1,)][: views.bit_length() - 1]
    for axes in flips:
        turned = ops.flip(copies, axes) if axes else ops.transpose(copies, (0, 2, 1, 3))
        copies = ops.concatenate([copies, turned])
    means = {
        name: ops.mean(ops.reshape(answers, (views, -1, answers.shape[-1])), axis=0)
        for name, answers in network(copies).items()
    }
    return keras.Model(image, means)


def copy_backbone(source: keras.Model, target: keras.Model) -> None:
    """Give a network with other heads the same start. Only backbones hold these two layers."""
    kinds = layers.Conv2D, layers.BatchNormalization
    old, new = (
        [layer for layer in net.layers if isinstance(layer, kinds)] for net in (source, target)
    )
    for trained, fresh in zip(old, new, strict=True):
        fresh.set_weights(trained.get_weights())
