"""The report's table of what a task's `search` chose."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import pyarrow as pa


@dataclass(frozen=True)
class CandidateRow:
    """How one candidate fared in the folds of one protocol."""

    candidate: str
    chosen_in: list[int]
    # The mean of the folds' validation scores, or None if none is defined.
    dev: float | None


def candidate_rows(choices: pa.Table) -> dict[str, list[CandidateRow]]:
    """Returns `fold_by` -> its candidates, the most often chosen first, from `search_choices`."""
    entries = defaultdict(list)
    for entry in choices.to_pylist():
        entries[entry["fold_by"], entry["candidate"]].append(entry)
    rows = defaultdict(list)
    for (fold_by, candidate), own in entries.items():
        scores = [entry["dev"] for entry in own if entry["dev"] is not None]
        folds = [entry["fold"] for entry in own if entry["chosen"]]
        rows[fold_by].append(CandidateRow(candidate, folds, fmean(scores) if scores else None))
    return {fold_by: sorted(own, key=lambda row: -len(row.chosen_in)) for fold_by, own in rows.items()}
