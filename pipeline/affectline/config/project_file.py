"""Reading and checking affectline.toml."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from affectline.config.judge import Judge
from affectline.config.task import Task
from affectline.config.urls import refuse_url
from affectline.datasets.contract import Dataset
from affectline.datasets.kinds import KINDS
from affectline.errors import ProjectError, did_you_mean
from affectline.features.contract import Extractor
from affectline.features.kinds import ANALYSES, EXTRACTORS, FOLLOWS, MULTILINGUAL_TEXT, PROFILES, Profile
from affectline.plugins.dataset import PluginDataset
from affectline.plugins.extractor import PluginExtractor
from affectline.plugins.finding import Plugin, find_plugins
from affectline.settings import Precision, Settings
from affectline.store.index import Indexes
from affectline.store.layout import PrivateFolder, Store

FILE_NAME = "affectline.toml"
# Names become folders of the store and parts of Dagster's asset keys.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,79}")
# What a plug-in may not be called. The last are the ends of other assets' keys, and of a batch's.
_TAKEN = (*EXTRACTORS, *ANALYSES, *KINDS, "samples", "model", "scores", "overlap", "report", "mask")

_Table = TypeVar("_Table", bound=Settings)


class Options(Settings):
    """The top level of the file."""

    profile: Profile = "standard"
    precision: Precision = "fp32"
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    store: str = Field(default="store", min_length=1)
    # A folder for Dagster's databases, which need a local disk. It may hold ~ and environment variables.
    dagster_home: str | None = Field(default=None, min_length=1)
    # The folder of the emotion wheels' tables, for `hit_rate` and `wheel_f`.
    wheels: str | None = Field(default=None, min_length=1)
    max_failed_percent: float = Field(default=2.0, ge=0, le=100)
    decode_deadline_s: float = Field(default=300.0, gt=0, le=86_400)
    runner: Literal["local", "ray"] = "local"
    # None is the cluster that Ray's own RAY_ADDRESS names.
    ray_address: str | None = Field(default=None, min_length=1)
    # Five cron fields, in this machine's time zone.
    schedule: str | None = Field(default=None, min_length=1)
    watch: bool = False
    # Python files that define features and kinds of dataset.
    plugins: tuple[str, ...] = ()
    judge: Judge | None = None
    datasets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    features: dict[str, dict[str, Any]] = Field(default_factory=dict)
    tasks: dict[str, dict[str, Any]] = Field(default_factory=dict)


_PROJECT_WIDE = Options.model_fields.keys() - {"datasets", "features", "tasks", "judge"}


@dataclass(frozen=True)
class ProjectFile:
    root: Path
    options: Options
    datasets: Mapping[str, Dataset]
    extractors: Mapping[str, Extractor]
    tasks: Mapping[str, Task]

    def is_judged(self, task: str) -> bool:
        """Whether a judge scores the task's explanations."""
        return bool(self.options.judge and self.tasks[task].reasons)

    @property
    def store(self) -> Store:
        return Store(self.root / Path(self.options.store).expanduser())

    @property
    def wheels(self) -> Path | None:
        return self.root / Path(self.options.wheels).expanduser() if self.options.wheels else None

    @property
    def private(self) -> PrivateFolder:
        return PrivateFolder(self.root)

    @property
    def owns_store(self) -> bool:
        """Whether the store is in the project's folder, and so moves with it."""
        store = self.store.root.resolve()
        # Of two projects that both enclose a store, it is the inner one's.
        inner = (folder for folder in (store, *store.parents) if self.root in folder.parents)
        own = store.is_relative_to(self.root) and not any((folder / FILE_NAME).exists() for folder in inner)
        # A store that is `.affectline` itself holds the project's pointers in any case.
        return own or self.store.pointers == self.private.pointers

    @property
    def indexes(self) -> Indexes:
        return Indexes(self.store, (self.store if self.owns_store else self.private).pointers)


def read_project_file(folder: Path) -> ProjectFile:
    refuse_url("A project's folder", folder)
    folder = folder.expanduser().resolve()
    path = folder if folder.name == FILE_NAME else folder / FILE_NAME
    if not path.is_file():
        raise ProjectError(
            f"{path} does not exist. Name a project's folder, or start one with `affectline init PATH`."
        )
    if re.search("[\ud800-\udfff]", str(path)):
        raise ProjectError(f"{str(path)!a} has bytes in its name that are not UTF-8 text. Rename the folder.")
    try:
        return _check(path.parent, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ProjectError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and write paths with /."
        ) from error
    except (ProjectError, OSError) as error:
        raise ProjectError(f"{path}: {error}") from error


def require_known(kind: str, name: str, known: Mapping[str, Any] | tuple[str, ...]) -> None:
    if name not in known:
        raise ProjectError(f"There is no {kind} '{name}'. {did_you_mean(name, known)}")


def _check(root: Path, document: dict[str, Any]) -> ProjectFile:
    options = _validate(Options, document, "")
    if not options.datasets:
        raise ProjectError("there is no [datasets.NAME] table. Add one, or run `affectline init PATH`.")
    for key, path in _paths(options):
        refuse_url(key, path, root)
    _check_names("datasets", options.datasets)
    _check_names("tasks", options.tasks)
    own_features, own_kinds = find_plugins(root, options.plugins, _mentioned(options), _TAKEN)
    offered = [*EXTRACTORS, *own_features]
    for name in options.features.keys() - offered:
        raise ProjectError(f"features.{name} is not a feature. {did_you_mean(name, offered)}")

    datasets = {name: _dataset(name, table, own_kinds) for name, table in options.datasets.items()}
    english = all(dataset.language in (None, "en") for dataset in datasets.values())
    extractors = {name: _extractor(name, options, english) for name in EXTRACTORS}
    tasks = {name: _validate(Task, table, f"tasks.{name}.") for name, table in options.tasks.items()}
    users = {f"datasets.{name}": dataset.features for name, dataset in datasets.items()}
    users |= {f"tasks.{name}": task.features for name, task in tasks.items()}
    for user, features in users.items():
        for name in features or ():
            if name not in offered:
                raise ProjectError(f"{user}.features cannot be {name!r}. {did_you_mean(name, offered)}")
            if name not in extractors:
                plugin, table = own_features[name], options.features.get(name, {})
                feature = _validate(plugin.kind, table, f"features.{name}.")
                extractors[name] = PluginExtractor.of(plugin, feature, table)
    for name, task in tasks.items():
        for dataset in task.datasets:
            if dataset not in datasets:
                raise ProjectError(
                    f"tasks.{name}.datasets: '{dataset}' is unknown. {did_you_mean(dataset, datasets)}"
                )
            if task.datasets.count(dataset) > 1:
                raise ProjectError(f"tasks.{name}.datasets names '{dataset}' twice. Remove one.")
    return ProjectFile(root, options, datasets, extractors, tasks)


def _check_names(section: str, tables: Mapping[str, Any]) -> None:
    seen: dict[str, str] = {}
    for name in tables:
        if not _NAME.fullmatch(name):
            raise ProjectError(f"{section}.{name}: a name is up to 80 ASCII letters, digits, '_' and '-'.")
        # Dagster does not tell '-' from '_', nor some file systems one letter case from the other.
        if (twin := seen.setdefault(name.lower().replace("-", "_"), name)) != name:
            raise ProjectError(f"{section}.{name} is too much like {section}.{twin}. Rename one.")


def _paths(options: Options) -> Iterator[tuple[str, str]]:
    """Each key that may name a file or a folder, with its text. A plug-in's own keys mean what it likes."""
    own = options.model_dump(include={"store", "wheels", "dagster_home", "plugins"})
    for name, table in options.datasets.items():
        built_in = str(table.get("kind", "table")) in KINDS
        own[f"datasets.{name}"] = table if built_in else {"path": table.get("path")}
    own["features"] = {name: table for name, table in options.features.items() if name in EXTRACTORS}
    for key, value in own.items():
        yield from texts_in(value, key)


def texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a setting, at any depth, after its dotted key. Names of columns are left out."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from texts_in(inner, key)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name != "columns":
                yield from texts_in(inner, f"{key}.{name}")


def _mentioned(options: Options) -> Iterator[str]:
    """Every name of a feature or a kind of dataset in the file, which has not been checked yet."""
    yield from options.features
    for table in options.datasets.values():
        yield str(table.get("kind", "table"))
        if isinstance(features := table.get("features"), list):
            yield from map(str, features)


def _dataset(name: str, table: dict[str, Any], plugins: Mapping[str, Plugin]) -> Dataset:
    kind, prefix = str(table.get("kind", "table")), f"datasets.{name}."
    if kind in KINDS:
        return _validate(KINDS[kind], table, prefix)
    if kind not in plugins:
        raise ProjectError(f"{prefix}kind cannot be '{kind}'. {did_you_mean(kind, [*KINDS, *plugins])}")
    usual_keys = [key for key in PluginDataset.model_fields if key not in ("plugin", "settings")]
    usual = {key: value for key, value in table.items() if key in usual_keys}
    own = {key: value for key, value in table.items() if key not in usual}
    _validate(plugins[kind].kind, own, prefix, usual_keys)
    return _validate(PluginDataset, usual | {"plugin": plugins[kind], "settings": own}, prefix)


def _extractor(name: str, options: Options, english: bool) -> Extractor:
    kind, own = EXTRACTORS[name], options.features.get(name, {})
    inherited: dict[str, Any] = {"precision": options.precision}
    if name in FOLLOWS:
        inherited = _extractor(FOLLOWS[name], options, english).model_dump()
        if "model" in own:
            inherited.pop("pretrained", None)
    defaults = {key: value for key, value in inherited.items() if key in kind.model_fields}
    defaults |= PROFILES[options.profile].get(name, {})
    if name == "text" and not english and options.profile in MULTILINGUAL_TEXT:
        defaults["model"] = MULTILINGUAL_TEXT[options.profile]
    return _validate(kind, defaults | own, f"features.{name}.")


def _validate(
    kind: type[_Table], table: dict[str, Any], prefix: str, other_keys: Iterable[str] = ()
) -> _Table:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and is the better thing to hear of.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise ProjectError(_explain(problem, prefix, (*kind.model_fields, *other_keys))) from None


def _explain(problem: Mapping[str, Any], prefix: str, valid_keys: tuple[str, ...]) -> str:
    key = (prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))).rstrip(".")
    value = problem["input"]
    match problem["type"]:
        case "extra_forbidden" if prefix and problem["loc"][-1] in _PROJECT_WIDE:
            return f"{key} is not a key. To set it for the project, move it above the first [table]."
        case "extra_forbidden":
            return f"{key} is not a key. {did_you_mean(problem['loc'][-1], valid_keys)}"
        case "missing":
            return f"{key} is missing. Add it."
        case "literal_error":
            choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
            return f"{key} cannot be {value!r}. {did_you_mean(str(value), choices)}"
        case "tuple_type":
            return f"{key} must be a list. Write [{value!r}]."
        case "dict_type" if not prefix:
            return f"{key} must be a table with a name of its own, such as [{problem['loc'][0]}.NAME]."
        case "value_error":
            return f"{key}: {problem['ctx']['error']}"
        case _:
            return f"{key} cannot be {value!r}. {problem['msg']}."
