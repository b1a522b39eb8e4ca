"""From a Keras network to the graph that a saved model runs."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.framework.ops import get_stats_for_node_def

from rgscale.models.architecture import Design
from rgscale.models.building import build_any, for_inference


def lite_graph(design: Design, weights: list[np.ndarray]) -> bytes:
    network = build_any(design)
    network.set_weights(weights)
    return export(design, network)[0]


def export(design: Design, network: Any) -> tuple[bytes, int]:
    """A graph that answers for one image, and the arithmetic operations that this takes."""
    answering = for_inference(design, network)
    traced = tf.function(lambda image: answering(image, training=False), autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec((1, *design.shape)))
    # Left to the converter, Keras 3's variables would stay variables, and start as zeros.
    frozen = convert_variables_to_constants_v2(concrete)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    # 8-bit weights would move a finder's outlines, and make a CPU's answers differ from a GPU's.
    if design.task == "classifier" and not design.gains_from_gpu:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return bytes(converter.convert()), _operations(frozen.graph)


def _operations(graph: Any) -> int:
    total = 0
    for node in graph.as_graph_def().node:
        if "Conv" in node.op or "MatMul" in node.op:
            total += get_stats_for_node_def(graph, node, "flops").value or 0
    return total
