"""What the streams, the systems and the learnt weights of a feature with `layers` are called."""

import re

# It ends the name of a stream whose steps are layers. No feature's name has a space.
STREAM_SUFFIX = " layers"


def weight_name(feature: str, layer: int) -> str:
    """Returns the name of a layer's learnt weight among a fit's choices."""
    return f"{feature} layer {layer}"


def weighted_layer_of(name: str) -> tuple[str, int] | None:
    """Returns the feature and the layer of a `weight_name`, and None for any other choice."""
    match = re.fullmatch(r"(\S+) layer (-?\d+)", name)
    return match and (match[1], int(match[2]))


def layer_system(feature: str, layer: int) -> str:
    """Returns the name of the linear probe on one layer alone."""
    return f"{weight_name(feature, layer)} alone"


def layer_of(system: str) -> tuple[str, int] | None:
    """Returns the feature and the layer of a `layer_system`, and None for any other system."""
    return weighted_layer_of(system.removesuffix(" alone")) if system.endswith(" alone") else None
