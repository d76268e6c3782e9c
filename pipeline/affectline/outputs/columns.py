"""The columns that a user asks of a dataset, as `FEATURE` or `FEATURE.COLUMN`, ready to be read by sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affectline.config.project_file import require_known
from affectline.extraction.feature_index import FeatureIndex
from affectline.extraction.state import ProjectState
from affectline.store.random_access import ColumnCopy, RowType, open_copies


@dataclass(frozen=True)
class SelectedColumns:
    """The columns that were asked of one feature."""

    feature: str
    index: FeatureIndex
    # Empty if no sample has the feature.
    columns: Mapping[str, RowType]
    # Whether the feature was named without a column.
    is_whole: bool

    def open(self, folder: Path) -> tuple[np.ndarray, dict[str, ColumnCopy]]:
        """Returns each sample's row in the copies or -1, as int64 [samples], and the copies in `folder`."""
        stored = self.index.stored_keys()
        # Sorted, so that reordering a table or renaming its samples keeps the copies.
        row_of = {key: row for row, key in enumerate(sorted(set(stored.values())))}
        rows = [row_of[stored[entry.id]] if entry.id in stored else -1 for entry in self.index.entries]
        return np.array(rows, np.int64), open_copies(self.index.contents, list(row_of), self.columns, folder)


def select_columns(state: ProjectState, dataset: str, names: Sequence[str]) -> list[SelectedColumns]:
    """Resolves the names, and raises StaleError unless their features are up to date."""
    asked: dict[str, list[str | None]] = {}
    for feature, dot, column in (name.partition(".") for name in names):
        asked.setdefault(feature, []).append(column if dot else None)
    selections = []
    for feature, named in asked.items():
        index = state.feature(dataset, feature).complete_index()
        columns = _stored_columns(index)
        for name in named:
            if name is not None and columns:
                require_known(f"column of '{feature}' named", name, columns)
        chosen = {name: row_type for name, row_type in columns.items() if None in named or name in named}
        selections.append(SelectedColumns(feature, index, chosen, None in named))
    return selections


def _stored_columns(index: FeatureIndex) -> dict[str, RowType]:
    if not (keys := index.stored_keys()):
        return {}
    row = index.contents.read([next(iter(keys.values()))]).drop_columns("key")
    return {field.name: RowType.of(field.type) for field in row.schema}
