"""The adapter that gives a user's Corpus the contract of the built-in datasets."""

from collections.abc import Set
from pathlib import Path
from typing import Any

from pydantic import Field, SkipValidation

from affectline.datasets.contract import Dataset, ScanFiles
from affectline.datasets.eda_settings import EdaSettings
from affectline.datasets.roles import assign_roles, read_samples
from affectline.errors import ProjectError
from affectline.formats.tables.rows import PADDING, TableError, TableRow
from affectline.formats.tables.table import Table
from affectline.plugins.discovery import Plugin
from affectline.samples import Sample

# How Python, NumPy and pandas print their empty cells.
_EMPTY = {"None", "nan", "--", "<NA>", "NaT"}


class PluginDataset(Dataset, EdaSettings):
    """A dataset whose samples come from a user's Corpus."""

    kind: str
    plugin: SkipValidation[Plugin] = Field(exclude=True)
    # The keys that are the plug-in's own.
    settings: dict[str, Any]

    def read(self, root: Path, scan_files: ScanFiles | None = None) -> list[Sample]:
        if not (path := self.location(root)).exists():
            raise ProjectError(f"{path} does not exist. Correct the dataset's `path`.")
        corpus, method = self.plugin.kind.model_validate(self.settings), f"{self.plugin.class_name}.rows"
        with self.plugin.code.explaining_errors():
            rows = [_cells(row, method) for row in corpus.rows(path)]
        if not rows:
            raise ProjectError(f"{method} found no sample in {path}. Check the dataset's `path`.")
        header = list(dict.fromkeys(name for row in rows for name in row))
        cells = [TableRow(at, [row.get(name, "") for name in header]) for at, row in enumerate(rows, 1)]
        # File names are taken from the folder that the table is in.
        table = Table(path / self.kind if path.is_dir() else path, TableRow(1, header), cells)
        try:
            return read_samples(table, assign_roles(table, {}), self)
        except TableError as error:
            raise ProjectError(f"{method}, {error.cause.replace('line', 'row', 1)}") from error


def _cells(row: Any, method: str) -> dict[str, str]:
    if not hasattr(row, "items"):
        raise ProjectError(
            f"{method} must yield a dict for each sample, not a {type(row).__name__}. "
            'For a DataFrame, return its `to_dict("records")`.'
        )
    return {str(name): _cell(value) for name, value in row.items()}


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif isinstance(value, Set):
        # A set's own order differs between processes.
        value = sorted(map(str, value))
    elif not isinstance(value, str | Path) and str(value) in _EMPTY:
        return ""
    return str(value).strip(PADDING)
