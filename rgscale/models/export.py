"""From a Keras network to the graph that a saved model runs."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from rgscale.models.architecture import Architecture
from rgscale.models.networks import average_views, build_network


def lite_graph(architecture: Architecture, weights: list[np.ndarray]) -> bytes:
    """One image in, and one row of probabilities (an ACNN's features) out."""
    network = build_network(architecture)
    network.set_weights(weights)
    network = average_views(network, architecture.views)
    output = "classes" if "classes" in network.output else "features"
    traced = tf.function(lambda image: network(image, training=False)[output], autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec((1, *architecture.view.shape)))
    # Left to the converter, Keras 3's variables would stay variables, and start as zeros.
    frozen = convert_variables_to_constants_v2(concrete)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]  # 8-bit weights
    return bytes(converter.convert())
