"""Finding the plug-ins that a project names, in its files and among installed entry points."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from affectline.errors import ProjectError
from affectline.plugins.bases import FEATURE_PREFIX, MODALITIES, Corpus, Feature, upstream_named_in
from affectline.plugins.code import Code
from affectline.plugins.model import Model, PluginModel, check_model
from affectline.plugins.model_adapter import ModelAdapter, NamedModel
from affectline.plugins.network import Network, PluginNetwork, check_network

ENTRY_POINTS = "affectline.plugins"
_BASES = (Feature, Corpus, Model, Network)
# Of plug-ins, their columns, and features with a name of their own.
NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,39}")


@dataclass(frozen=True)
class Plugin:
    """A user's class, as its name and the source that defines it."""

    code: Code
    class_name: str

    @property
    def kind(self) -> Any:
        """The user's class."""
        return getattr(self.code.load(), self.class_name)

    @property
    def home(self) -> Path | None:
        """The file that defines the class, if it is one of the user's."""
        module = self.code.modules.get(self.kind.__module__)
        return module.path.resolve() if module else None

    def adapt(self, model: Model | Network, table: dict[str, Any]) -> ModelAdapter:
        """Gives an object of the user's class, which was made from `table`, the built-in models' contract."""
        if isinstance(model, Network):
            return PluginNetwork.of(self.code, model, table, seeds=model.seeds)
        return PluginModel.of(self.code, model, table, head=model.head)


def find_plugins(
    root: Path, files: Sequence[str], wanted: Iterable[str], taken: Iterable[str]
) -> list[dict[str, Plugin]]:
    """Returns features, kinds of dataset and models by name: all in `files`, and installed ones `wanted`."""
    wanted, taken, found = set(wanted), set(taken), dict[str, Plugin]()
    paths = dict.fromkeys((root / Path(file).expanduser()).resolve() for file in files)
    for path in paths:
        if path.suffix != ".py":
            raise ProjectError(f"plugins: {path} is not a .py file. An installed plug-in needs no entry.")
        if not (defined := list(_defined(Code.of_file(path)))):
            raise ProjectError(
                f"{path} defines no Feature, Model or Network with a `name`, nor a Corpus with a `kind`."
            )
        for name, plugin in defined:
            # A class that one of the files imports from another is that one's.
            if plugin.home != path and plugin.home in paths:
                continue
            if name in taken or name in found:
                raise ProjectError(f"{path}: the name '{name}' is taken. Give {plugin.class_name} another.")
            found[name] = plugin
    sought = {"", *taken}
    while names := {*wanted, *map(_upstream, found.values())} - sought - found.keys():
        sought.add(name := min(names))
        if len(modules := {entry.module for entry in entry_points(group=ENTRY_POINTS, name=name)}) > 1:
            raise ProjectError(f"Both {' and '.join(sorted(modules))} offer '{name}'. Uninstall one.")
        for module in modules:
            if name not in (offered := dict(_defined(Code.of_installed(module)))):
                raise ProjectError(f"The entry point '{name}' names {module}, which has no such plug-in.")
            found[name] = offered[name]
    return [
        {name: plugin for name, plugin in found.items() if issubclass(plugin.kind, base)}
        for base in (Feature, Corpus, NamedModel)
    ]


def _upstream(plugin: Plugin) -> str:
    """Returns the name of the feature that a plug-in reads, or an empty text if it reads none."""
    if not issubclass(plugin.kind, Feature):
        return ""
    return upstream_named_in(plugin.kind.reads) or ""


def _defined(code: Code) -> Iterator[tuple[str, Plugin]]:
    for class_name, kind in list(vars(code.load()).items()):
        if inspect.isclass(kind) and issubclass(kind, _BASES) and kind.__name__ == class_name:
            base = next(base for base in _BASES if issubclass(kind, base))
            label = "kind" if base is Corpus else "name"
            place = f"{code.modules[code.name].path}: {class_name}"
            if fixed := kind.model_fields.keys() & base.__class_vars__:
                raise ProjectError(f"{place}.{min(fixed)} is not a setting. Leave its annotation out.")
            # A base that several plug-ins share has no name.
            if (name := getattr(kind, label, None)) is None:
                continue
            if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
                raise ProjectError(f"{place}.{label} must be up to 40 small letters, digits and '_'.")
            if inspect.isabstract(kind):
                raise ProjectError(f"{place} lacks the method `{min(kind.__abstractmethods__)}`. Add it.")
            if base is Feature:
                _check_feature(place, kind)
            elif issubclass(kind, Model):
                check_model(place, kind)
            elif issubclass(kind, Network):
                check_network(place, kind)
            yield name, Plugin(code, class_name)


def _check_feature(place: str, kind: Any) -> None:
    reads = getattr(kind, "reads", None)
    if not isinstance(reads, str) or not (reads in MODALITIES or reads.startswith(FEATURE_PREFIX)):
        raise ProjectError(
            f"{place}.reads must be one of {', '.join(map(repr, MODALITIES))}, "
            f"or another feature, as in '{FEATURE_PREFIX}audio'."
        )
    columns = getattr(kind, "columns", None)
    if not isinstance(columns, dict) or not columns or not all(map(_is_shape, columns.values())):
        raise ProjectError(
            f"{place}.columns must give each column's shape, as in "
            '{"peak": (), "embedding": (384,), "curve": (None,)}.'
        )
    for column in columns:
        if column in ("id", "key") or not NAME_PATTERN.fullmatch(str(column)):
            raise ProjectError(f"{place}: a column is named in small letters and '_', and not 'id' or 'key'.")


def _is_shape(shape: Any) -> bool:
    fixed = isinstance(shape, tuple) and all(isinstance(size, int) and size > 0 for size in shape)
    return fixed or shape == (None,)
