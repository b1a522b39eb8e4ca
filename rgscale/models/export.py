"""Between a Keras network and a saved model."""

import hashlib
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from rgscale.core.files import atomically, save_json
from rgscale.models.architecture import Architecture
from rgscale.models.networks import average_views, build_network
from rgscale.models.saved import CARD, DESCRIPTION, GRAPH, WEIGHTS, describe_model


def save_model(
    folder: Path,
    architecture: Architecture,
    weights: list[np.ndarray],
    feature_scale: np.ndarray,
    card: str,
) -> None:
    network = build_network(architecture)
    network.set_weights(weights)
    graph = _lite_graph(average_views(network, architecture.views))
    description = describe_model(architecture, feature_scale)
    description["graph_sha256"] = hashlib.sha256(graph).hexdigest()
    with atomically(folder) as staged:
        save_json(staged / DESCRIPTION, description)
        (staged / GRAPH).write_bytes(graph)
        np.savez(staged / WEIGHTS, *weights)
        (staged / CARD).write_text(card, "utf-8")


def _lite_graph(network: keras.Model) -> bytes:
    """One image in, and one row of probabilities (an ACNN's features) out."""
    output = "classes" if "classes" in network.output else "features"
    traced = tf.function(lambda image: network(image, training=False)[output], autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec((1, *network.input_shape[1:])))
    frozen = convert_variables_to_constants_v2(concrete)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]  # 8-bit weights
    return bytes(converter.convert())
