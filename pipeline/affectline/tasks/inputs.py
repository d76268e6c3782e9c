"""From the store to a task's examples."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from affectline.config.project_file import ProjectFile
from affectline.config.task import Task
from affectline.errors import ProjectError
from affectline.features.contract import Extractor
from affectline.models import views, windows
from affectline.models.examples import Examples, Stream
from affectline.models.heads import Head
from affectline.models.networks import NETWORKS
from affectline.models.spool import Spool
from affectline.tasks.plan import Plan
from affectline.tasks.scripts import write_scripts


@contextmanager
def open_examples(plan: Plan, file: ProjectFile, head: Head, device: torch.device) -> Iterator[Examples]:
    """Copies what the model reads into temporary files in the project, a part of the store at a time."""
    task = plan.task
    file.private.root.mkdir(exist_ok=True)
    streams: dict[str, Stream] = {}
    with ExitStack() as spools:
        for (dataset, feature), survey in sorted(plan.surveys.items(), key=lambda item: item[0][1]):
            view = _view(task, file.extractors[feature])
            keys = survey.stored_keys()
            rows = np.array([plan.positions[dataset, id_] for id_ in keys])
            for at, part in survey.contents.scan(list(keys.values()), view.columns):
                for name, (values, present) in view.read(part).items():
                    if name not in streams:
                        spool = spools.enter_context(closing(Spool(file.private.root, values.shape[1:])))
                        streams[name] = Stream(
                            feature, spool, np.zeros((len(plan.rows), len(values[0])), bool)
                        )
                    if values.shape[1:] != streams[name].spool.shape:
                        raise ProjectError(
                            f"The rows of '{feature}' differ in size, so one model cannot learn from them. "
                            "Give each source a task of its own."
                        )
                    streams[name].spool.write(rows[at], values)
                    streams[name].present[rows[at]] = present
        examples = Examples(streams, *_windows(plan), _allowed(plan, head), device)
        if task.model == "language":
            pass_rows = math.ceil(task.batch / task.accumulate)
            examples = replace(examples, scripts=write_scripts(plan, head), pass_rows=pass_rows)
        yield examples


def require_inputs(plan: Plan, examples: Examples) -> None:
    for dataset in plan.members:
        rows = [at for at, row in enumerate(plan.rows) if row.dataset == dataset]
        if not any(plan.rows[at].text for at in rows) and not examples.sees(np.array(rows, int)).any():
            raise ProjectError(f"No sample of '{dataset}' has any feature. `affectline status` says why.")


def _view(task: Task, extractor: Extractor) -> views.View:
    if task.model == "language":
        return views.tokens(extractor, task.tokens)
    network = NETWORKS.get(task.architecture)
    return (network.view if network else views.summary)(extractor)


def _windows(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    task, past = plan.task, 0
    if task.model == "forecast":
        # Clip IV is not in its own window, so neither its features nor its speaker can reach the model.
        rows = np.array(
            [
                [plan.positions[row.dataset, id_] for id_ in reversed(row.history)]
                if row.history
                else [-1] * 3
                for row in plan.rows
            ]
        )
        past = 2
    elif task.model == "dialogue":
        rows, past = windows.turns(plan.dialogues, task.past_turns, task.future_turns), task.past_turns
    else:
        rows = np.arange(len(plan.rows))[:, None]
    return rows, windows.voices(rows, [row.speaker for row in plan.rows], past)


def _allowed(plan: Plan, head: Head) -> Tensor:
    allowed = torch.ones(len(plan.rows), len(head.classes), dtype=torch.bool)
    for dataset in plan.members:
        known = torch.tensor([name in plan.shared_labels(dataset).values() for name in head.classes])
        if known.any():
            allowed[torch.tensor([row.dataset == dataset for row in plan.rows])] = known
    return allowed
