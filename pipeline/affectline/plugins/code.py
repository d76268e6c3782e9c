"""A plug-in's source, read once so that the code which runs is the code which was hashed."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from pydantic import ValidationError

from affectline.errors import AffectlineError, ProjectError
from affectline.store.keys import digest


class Module(NamedTuple):
    """One source file of a plug-in."""

    path: Path
    source: bytes


@dataclass(frozen=True)
class Code:
    """A module and the user's other modules that it imports. It can be pickled, for other machines."""

    name: str
    modules: Mapping[str, Module]

    @classmethod
    def of_file(cls, path: Path) -> "Code":
        # Under its own name, a file called datasets.py would hide the library.
        name = f"affectline_plugin_{path.stem.replace('.', '_')}"
        modules = {name: _read(path)}
        _gather(name, modules, path.parent, "", {path.stem, *sys.stdlib_module_names})
        return cls(name, modules)

    @classmethod
    def of_installed(cls, name: str) -> "Code":
        top = name.partition(".")[0]
        if (spec := find_spec(top)) is None:
            raise ProjectError(f"The plug-in's package {top} cannot be found. Install it again.")
        place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
        modules: dict[str, Module] = {}
        _add(name, modules, place.parent, top, set())
        if name not in modules:
            raise ProjectError(f"The plug-in {name} has no .py file. Install it with its source.")
        return cls(name, modules)

    @property
    def digest(self) -> str:
        # Git may check the same file out with either line ending.
        sources = {name: module.source.replace(b"\r\n", b"\n") for name, module in self.modules.items()}
        hashes = {name: hashlib.sha256(source).hexdigest() for name, source in sources.items()}
        return digest([hashes.pop(self.name), hashes])

    def load(self) -> ModuleType:
        """Imports the module from the source that was read, unless that has been done."""
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        if (
            _FINDER.loaded.get(self.name) != self.modules
            or not self.modules.items() <= _FINDER.modules.items()
        ):
            _FINDER.loaded[self.name] = self.modules
            _FINDER.modules.update(self.modules)
            for name in self.modules:
                sys.modules.pop(name, None)
        with self.explaining_errors():
            return import_module(self.name)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns the plug-in's own exceptions into errors that name its file and line."""
        try:
            yield
        except AffectlineError:
            raise
        # Its `sys.exit()` would end the command as if all had gone well.
        except (Exception, SystemExit) as error:
            paths = {str(module.path) for module in self.modules.values()}
            plugin_frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths
            ]
            place = (
                f"{plugin_frames[-1].filename}, line {plugin_frames[-1].lineno}"
                if plugin_frames
                else self.modules[self.name].path
            )
            raise ProjectError(f"{place}: {_describe(error)}") from error


def _describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return "the plug-in tried to exit. Put a script's lines under `if __name__ == '__main__':`."
    if isinstance(error, ValidationError) and (first := error.errors()[0])["type"] == "frozen_instance":
        return (
            f"`{first['loc'][0]}` cannot be assigned, as settings are fixed. In a Model, return it from "
            "`fit`. Elsewhere, start its name with '_', or return it from `load` and read `self.loaded`."
        )
    return f"{type(error).__name__}: {error}"


def _read(path: Path) -> Module:
    try:
        return Module(path, path.read_bytes())
    except OSError as error:
        raise ProjectError(f"The plug-in {path} cannot be read ({error.strerror}). Check it.") from error


def _add(name: str, modules: dict[str, Module], folder: Path, only: str, skipped: set[str]) -> None:
    """Adds the module of this name and the packages above it, as far as they are files under `folder`."""
    parts = name.split(".")
    if parts[0] in skipped or (only and parts[0] != only):
        return
    for depth in range(1, len(parts) + 1):
        base, module_name = folder.joinpath(*parts[:depth]), ".".join(parts[:depth])
        path = next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)
        if path and module_name not in modules:
            modules[module_name] = _read(path)
            # A folder of modules is a package even without an __init__.py.
            for above in range(1, depth):
                marker = folder.joinpath(*parts[:above], "__init__.py")
                modules.setdefault(".".join(parts[:above]), Module(marker, b""))
            _gather(module_name, modules, folder, only, skipped)


def _gather(name: str, modules: dict[str, Module], folder: Path, only: str, skipped: set[str]) -> None:
    """Adds every module that this one's import statements name, those inside functions too."""
    path, source = modules[name]
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    try:
        for node in ast.walk(ast.parse(source, path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = ""
                if isinstance(node, ast.ImportFrom):
                    prefix = resolve_name("." * node.level + (node.module or ""), package) + "."
                for alias in node.names:
                    _add(prefix + alias.name, modules, folder, only, skipped)
    except SyntaxError as error:
        raise ProjectError(f"{path}, line {error.lineno}: {error.msg}.") from error
    except ImportError as error:
        raise ProjectError(f"{path}: {error}. Import the files beside it by their plain names.") from error


class _Loader(SourceFileLoader):
    """Runs a plug-in's module from the source that was read, not from its file."""

    def get_code(self, fullname: str) -> CodeType:
        # Python's own bytecode cache misses an edit of the same length within the same second.
        return compile(_FINDER.modules[fullname].source, self.path, "exec", dont_inherit=True)


class _Finder:
    """Lets `import` find the plug-ins' modules."""

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}
        # A plug-in's name -> the modules with which it was last imported.
        self.loaded: dict[str, Mapping[str, Module]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (module := self.modules.get(name)) is None:
            return None
        return spec_from_file_location(name, module.path, loader=_Loader(name, str(module.path)))


_FINDER = _Finder()
