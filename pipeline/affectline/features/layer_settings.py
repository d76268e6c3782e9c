"""The setting `layers`, which `audio` and `text` share, and how layers are numbered."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from affectline.errors import ProjectError


def _checked(layers: Any) -> Any:
    """Gives one message for any wrong value, where pydantic would give one for each type of the union."""
    is_list = isinstance(layers, list | tuple) and all(type(layer) is int for layer in layers)
    if layers not in ("all", None) and not (is_list and 0 < len(layers) == len(set(layers))):
        raise ValueError('It takes "all", or a list of different layers such as [3, 4].')
    return layers


Layers = Annotated[Literal["all"] | tuple[int, ...] | None, BeforeValidator(_checked)]


def layers_in(recipe: Mapping[str, Any]) -> Layers:
    """Returns the `layers` of a feature's recipe. A plug-in's setting of that name means something else."""
    return recipe["settings"].get("layers") if recipe["feature"] in ("audio", "text") else None


def number_layers(layer: int | None, layers: Layers, depth: int) -> tuple[int, tuple[int, ...]]:
    """Returns `layer` and `layers` as numbers from 0, the first block's input, to `depth`, the output."""

    def number(index: int, setting: str) -> int:
        if not -depth - 1 <= index <= depth:
            raise ProjectError(f"It has layers 0 to {depth}, but {setting} {index}")
        return index % (depth + 1)

    listed = range(depth + 1) if layers == "all" else layers or ()
    return (
        depth if layer is None else number(layer, "`layer` is"),
        tuple(number(index, "`layers` has") for index in listed),
    )
