"""Reading what a task's `search` chose in each fold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from affectline.errors import ProjectError
from affectline.extraction.state import ProjectState
from affectline.models.contract import Shapes
from affectline.store.parts import provenance_of
from affectline.tasks.keys import task_keys
from affectline.tasks.plan import Plan
from affectline.tasks.results import read_result

_SCHEMA = pa.schema(
    [
        ("fold_by", pa.string()),
        ("fold", pa.int64()),
        ("candidate", pa.string()),
        ("metric", pa.string()),
        ("dev", pa.float64()),
        ("chosen", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class ChosenModel:
    """A candidate, the folds that chose it, and the shapes of its inputs."""

    plan: Plan
    folds: Sequence[int]
    shapes: Shapes


def chosen_models(plan: Plan, provenance: Mapping[str, Any]) -> list[ChosenModel]:
    """Returns what the folds of the task's first protocol were fitted with. Without `search` that is one."""
    if not (search := provenance.get("search")):
        return [ChosenModel(plan, range(plan.fold_count(plan.protocols[0])), provenance["shapes"])]
    folds = defaultdict(list)
    for choice in search["folds"]:
        if choice["fold_by"] == plan.protocols[0]:
            folds[choice["chosen"]].append(choice["fold"])
    return [ChosenModel(plan.candidates[at], own, search["shapes"][at]) for at, own in folds.items()]


def search_choices(state: ProjectState, name: str) -> pa.Table:
    """Returns a row for each fold and candidate, with its score in validation and whether it was chosen."""
    path = task_keys(state, name).predictions_path
    if not state.file.tasks[name].candidates:
        raise ProjectError(f"tasks.{name} has no `search`, so nothing was chosen. Name another task.")
    search = provenance_of(read_result(path, name).schema)["search"]
    rows = [
        {
            "fold_by": choice["fold_by"],
            "fold": choice["fold"],
            "candidate": candidate,
            "metric": " and ".join(search["metrics"]),
            "dev": choice["scores"][number],
            "chosen": number == choice["chosen"],
        }
        for choice in search["folds"]
        for number, candidate in enumerate(search["candidates"])
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)
