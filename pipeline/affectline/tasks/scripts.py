"""The words that a language model is given for each of a task's samples."""

from affectline.models import windows
from affectline.models.heads import Head
from affectline.models.language.prompts import Script, Turn
from affectline.scoring.labels import words
from affectline.tasks.classes import MAX_OFFERED
from affectline.tasks.plan import Plan


def write_scripts(plan: Plan, head: Head) -> list[Script]:
    turns = [Turn(row.speaker, row.text) for row in plan.rows]
    earlier = windows.turns(plan.dialogues, plan.task.past_turns, 0)[:, :0:-1].tolist()
    choices = {dataset: choices_of(plan, head, dataset) for dataset in plan.members}
    return [
        Script(own, tuple(turns[at] for at in past if at >= 0), choices[row.dataset])
        for row, own, past in zip(plan.rows, turns, earlier, strict=True)
    ]


def choices_of(plan: Plan, head: Head, dataset: str) -> tuple[str, ...]:
    own_names = plan.own_labels(dataset)
    if plan.head == "sentiment":
        return ("negative", "positive")
    if plan.head == "single":
        known = [own_names[name] for name in head.classes if name in own_names]
        return tuple(known or head.classes)
    labels = (plan.learnable_label(row) or "" for row in plan.rows if row.dataset == dataset)
    names = sorted(own_names.values() or {word for label in labels for word in words(label)})
    return () if len(names) > MAX_OFFERED or plan.members[dataset].has_open_benchmark else tuple(names)
