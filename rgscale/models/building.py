"""The Keras network of any design."""

import keras

from rgscale.models.architecture import Architecture, Design
from rgscale.models.finders import build_finder
from rgscale.models.networks import average_views, build_network


def build_any(design: Design) -> keras.Model:
    return build_network(design) if isinstance(design, Architecture) else build_finder(design)[0]


def for_inference(design: Design, network: keras.Model) -> keras.Model:
    """With one output: a finder's answer, the classes' chances, or an ACNN's features."""
    if isinstance(design, Architecture):
        network = average_views(network, design.views)
    name = next(name for name in ("answer", "classes", "features") if name in network.output)
    return keras.Model(network.input, network.output[name])
