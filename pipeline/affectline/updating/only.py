"""What `--only` names, and all that it needs, worked out without Dagster."""

from collections.abc import Sequence
from dataclasses import dataclass

from affectline.errors import ProjectError, nearest
from affectline.freshness.snapshot import Snapshot

_TASK_ASSETS = ("model", "scores", "overlap")


@dataclass(frozen=True)
class Selection:
    # dataset -> its features, each after the one that it takes input from
    features: dict[str, list[str]]
    tasks: list[str]


def select(snapshot: Snapshot, only: Sequence[str]) -> Selection:
    """Everything, if `only` is empty. A wrong dataset that is not named raises nothing."""
    file, wanted = snapshot.file, set()
    assets = [(task, name) for task in file.tasks for name in _TASK_ASSETS]
    errors = []
    for dataset in file.datasets:
        assets.append((dataset, "samples"))
        try:
            assets += [(dataset, feature) for feature in snapshot.features_of(dataset)]
        except ProjectError as error:
            errors.append(error)
    named: dict[str, list[tuple[str, str]]] = {"report": assets}
    for asset in assets:
        for name in (*asset, "/".join(asset)):
            named[name] = [*named.get(name, ()), asset]
    for name in only or ["report"]:
        if name not in named:
            message = f"--only: there is no dataset, feature or task '{name}'. {nearest(name, named)}"
            raise errors[0] if errors else ProjectError(message)
        wanted.update(named[name])

    tasks = [task for task in file.tasks if wanted & {(task, name) for name in _TASK_ASSETS}]
    for task in tasks:
        wanted.update(snapshot.task_inputs(task), ((own, "samples") for own in file.tasks[task].datasets))
    features = {}
    for dataset in file.datasets:
        if any(owner == dataset and name not in _TASK_ASSETS for owner, name in wanted):
            own = [name for name in snapshot.features_of(dataset) if (dataset, name) in wanted]
            origins = filter(None, (snapshot.origin_of(dataset, name) for name in own))
            features[dataset] = list(dict.fromkeys([*origins, *own]))
    return Selection(features, tasks)
