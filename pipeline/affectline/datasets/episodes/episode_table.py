"""The base of the tables that go with a folder of episodes: its labels and its viewers."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from pydantic import Field, field_validator, model_validator

from affectline.datasets.episodes.sidecars import normalise_name
from affectline.datasets.files import forward_slashes, resolve_folders
from affectline.errors import did_you_mean
from affectline.formats.tables.grid import SUFFIXES
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table, read_table
from affectline.settings import Settings


class EpisodeTable(Settings):
    """A setting that names a table and maps its columns to roles."""

    path: str
    columns: dict[str, str] = Field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None

    # The dataset's key that names the table.
    key: ClassVar[str]
    # Each role, and the headers that it is found under.
    headers: ClassVar[dict[str, tuple[str, ...]]]

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        for role in columns.keys() - cls.headers.keys():
            raise ValueError(f"'{role}' is not a role. {did_you_mean(role, cls.headers)}")
        return columns

    @abstractmethod
    def missing_columns(self, roles: dict[str, str]) -> str | None:
        """Returns a sentence on the columns that the table needs, unless these roles are enough."""

    def completed(self, table: Table, roles: dict[str, str]) -> dict[str, str]:
        """Returns `roles` with those added whose headers have too many spellings to list."""
        return roles

    def location(self, root: Path) -> Path:
        return resolve_folders(root / Path(self.path).expanduser())

    def open(self, root: Path, language: str | None = None) -> tuple[Table, dict[str, str]]:
        """Returns the table, and the column of each role that it has."""
        path = self.location(root)
        usual = [name for names in self.headers.values() for name in names]
        table = read_table(
            path,
            [*usual, *self.columns.values()],
            encoding=self.encoding,
            sheet=self.sheet,
            language=language,
        )
        free = table.keys_except(self.columns.values())
        found = {
            role: name for role, names in self.headers.items() for name in reversed(names) if name in free
        }
        roles = self.completed(table, found | self.columns)
        if needs := self.missing_columns(roles):
            problem = (
                f"{needs}. The header has {', '.join(table.header.cells)}. "
                f"Rename them, or map them with `{self.key}.columns`."
            )
            raise TableError(path, problem, table.header.line)
        return table, roles

    @classmethod
    def found_in(cls, folder: Path) -> Path | None:
        """Returns the folder's file that has the name and the columns of such a table, if any."""
        for file in sorted(folder.glob("[!.]*")):
            if file.suffix.lower() in SUFFIXES and cls.key.removesuffix("s") in file.stem.lower():
                with suppress(TableError):
                    cls(path=file.name).open(folder)
                    return file
        return None


def episode_spellings(names: Sequence[str]) -> dict[str, list[str]]:
    """Maps a path or file name, with or without its extension, to the episodes that it may mean."""
    paths = {name: PurePosixPath(normalise_name(name)) for name in names}
    spellings: dict[str, list[str]] = defaultdict(list)
    for name, path in paths.items():
        for spelling in {path.name, path.stem, str(path.with_suffix(""))}:
            spellings[spelling].append(name)
    return spellings | {str(path): [name] for name, path in paths.items()}


def episodes_named(cell: str, spellings: dict[str, list[str]]) -> list[str]:
    name = forward_slashes(normalise_name(cell)).removeprefix("./")
    # The File column of ELAN's export names the annotation file.
    return spellings.get(name) or spellings.get(name.removesuffix(".eaf"), [])
