"""A plug-in's settings as JSON values, for keys and provenance."""

from collections.abc import Mapping, Set
from typing import Any

from pydantic_core import to_jsonable_python

from affectline.errors import ProjectError
from affectline.settings import Settings


def settings_as_json(plugin: Settings, exclude: set[str] | None = None) -> dict[str, Any]:
    """Returns all settings of a user's object, defaults included. They are equal in every process."""
    settings = {}
    for key, value in plugin.model_dump(exclude=exclude).items():
        try:
            settings[key] = to_jsonable_python(_in_order(value))
        except ValueError as error:
            raise ProjectError(
                f"{type(plugin).__name__}.{key} is annotated, and so a setting, but a project file could not "
                "hold its value. Annotate it as a `ClassVar`, or make it in a method."
            ) from error
    return settings


def _in_order(setting: Any) -> Any:
    """Turns each set, at any depth, into a sorted list. A set's own order differs between processes."""
    if isinstance(setting, Set):
        return sorted(map(_in_order, setting), key=str)
    if isinstance(setting, Mapping):
        return {key: _in_order(value) for key, value in setting.items()}
    return list(map(_in_order, setting)) if isinstance(setting, list | tuple) else setting
