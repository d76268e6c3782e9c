"""A comparison as JSON, from which every form of its table is made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from affectline.outputs.report.formatting import format_count, remarks
from affectline.scoring.differences import MIN_CLUSTERS
from affectline.tasks.comparison import Block, System


def comparison_as_json(blocks: Sequence[Block]) -> dict[str, Any]:
    """Returns the JSON of `affectline compare`."""
    tested = sum(pair.is_tested for block in blocks for pair in block.pairs)
    method = (
        "A difference is the system's score less the other's, tested by a paired bootstrap over groups with "
        "Student's t. p is two-sided, and corrected by Holm's method for "
        f"{format_count(tested, 'comparison')}; the intervals are not corrected."
    )
    return {"blocks": list(map(_block, blocks)), "comparisons": tested, "notes": [method] if tested else []}


def _block(block: Block) -> dict[str, Any]:
    test = block.systems[0].test
    return {
        "dataset": block.dataset,
        "protocol": block.protocol,
        "target": block.target,
        "metric": block.metric,
        "samples": len(test.tested),
        "systems": [
            {"name": system.name, "task": system.task, "system": system.system}
            | asdict(system.estimate(block.metric))
            for system in block.systems
        ],
        "differences": [
            {
                "name": pair.system.name,
                "against": pair.against.name,
                **{key: getattr(pair.difference, key) for key in ("value", "low", "high", "p")},
                "p_holm": pair.p_holm,
                "effective_groups": pair.difference.effective_clusters,
            }
            for pair in block.pairs
        ],
        "notes": [*_task_notes(block), *_test_notes(block)],
    }


def _task_notes(block: Block) -> Iterator[str]:
    """Yields each of the tasks' notes once, naming the tasks unless it holds for all."""
    tasks_by_note = defaultdict(list)
    for model in block.models:
        for note in _notes_of(model, block):
            tasks_by_note[note].append(model.task)
    for note, tasks in tasks_by_note.items():
        yield note if len(tasks) == len(block.models) else f"{', '.join(tasks)}: {note}"


def _notes_of(model: System, block: Block) -> Iterator[str]:
    summary = model.summary
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
    if summary["protocol"] != block.protocol:
        yield f"The protocol is {summary['protocol']}."
    # The dev score is for choosing settings, and has no place among test results.
    yield from remarks({**summary, "dev": {block.metric: None}})


def _test_notes(block: Block) -> Iterator[str]:
    """Yields what was resampled if that was not groups, and why differences have no p-value."""
    kind, clusters = block.systems[0].test.cluster_kind, block.systems[0].test.clusters
    differences = [pair.difference for pair in block.pairs if pair.difference.value is not None]
    if kind != "group" and any(difference.p is not None for difference in differences):
        yield f"The dataset has no groups, so its {kind}s are resampled and taken to be independent."
    if untested := [difference for difference in differences if difference.p is None]:
        count, effective = len(set(clusters)), round(untested[0].effective_clusters)
        unequal = f", so unequal in size that they count as {effective}" * (effective < count)
        yield (
            f"Too few {kind}s for a p-value or an interval of a difference: the test has "
            f"{format_count(count, kind)}{unequal}, and needs {MIN_CLUSTERS}."
        )
