"""Formatting results as text, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_METRIC_TITLES = {
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "f1": "F1",
    "uar": "UAR",
}
_REMARKS = {
    "masked_failed": "had a failed modality, which was masked",
    "masked_absent": "lacked a modality, which was masked",
    "input_in_training": "had exactly the inputs of a training sample",
    "group_in_training": "belong to a group that was also trained on",
    "clip_in_training": "share a clip with a training sample",
    "line_in_training": "are lines that another dataset trained on; `drop_shared_lines = true` prevents that",
}


@dataclass(frozen=True)
class PublishedRow:
    """A published system's figures by metric, and the numbers of its footnotes."""

    system: str
    # The numbers of its footnotes, as in "1,2".
    marks: str
    values: dict[str, float]


def metric_title(metric: str) -> str:
    return _METRIC_TITLES.get(metric, metric)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def shorten(text: str | None, letters: int) -> str:
    text = text or ""
    return text if len(text) <= letters else text[: letters - 1] + "…"


def format_time(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def judge_name(judge: Mapping[str, Any]) -> str:
    served = f" ({judge['served_model']})" * (judge["served_model"] not in (None, judge["model"]))
    request = f" with {judge['request']}" if "request" in judge else ""
    return f"{judge['model']}{served}{request}"


def caveats(figure: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the footnotes of a published figure."""
    verdict = "comparable" if figure["comparable"] else f"not comparable: {figure['difference'].rstrip('.')}"
    return (
        f"Published, and {verdict}.",
        *["Not checked against its original source."] * (not figure["verified"]),
    )


def published_rows(summary: Mapping[str, Any]) -> tuple[list[PublishedRow], Sequence[str]]:
    """Returns a row for each published system, and the footnotes."""
    systems: dict[tuple[str, tuple[str, ...]], dict[str, float]] = {}
    for figure in summary["published"]:
        if figure["metric"] in summary["metrics"]:
            systems.setdefault((figure["system"], caveats(figure)), {})[figure["metric"]] = figure["value"]
    footnotes = list(dict.fromkeys(note for _, notes in systems for note in notes))
    rows = [
        PublishedRow(system, ",".join(str(footnotes.index(note) + 1) for note in notes), values)
        for (system, notes), values in systems.items()
    ]
    return rows, [f"[{number}] {note}" for number, note in enumerate(footnotes, 1)]


def remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yields the notes that go under a task's table of scores."""
    if len(summary["seeds"]) > 1:
        yield f"Mean ± standard deviation of {len(summary['seeds'])} seeds."
    if summary["departure"]:
        yield f"This is not the benchmark's own test: {summary['departure']}."
    if summary["trained_on"] != [summary["dataset"]]:
        yield f"Trained on {', '.join(summary['trained_on'])}."
    if summary["future_turns"]:
        yield f"The model saw up to {summary['future_turns']} future turns."
    if lines := summary["text_context"]:
        yield f"Every system's `text`, also in the ablations, holds up to {lines} earlier lines and speakers."
    metric, dev = next(iter(summary["dev"].items()))
    if dev is not None:
        where = "On the dev split" if summary["split"] else "In validation within the training folds"
        yield f"{where}, to choose settings by: {metric_title(metric)} {dev:.1f}."
    yield from summary["notes"]
    for key, remark in _REMARKS.items():
        if summary[key]:
            yield f"{summary[key]:,} of the {summary['samples']:,} {remark}."
