"""EMER's two measures of an explanation: how far its clues, and its emotions, are the reference's."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from affectline.scoring.metrics import Scorer
from affectline.tasks.judging import prompts
from affectline.tasks.judging.replies import Question, Replies

METRICS = ("clue_overlap", "label_overlap")
_QUOTED_CHARACTERS = 80

# Given a title and questions, sees to it that the replies are there.
Settle = Callable[[str, Sequence[Question[object]]], None]


class Pair(NamedTuple):
    reference: str
    explanation: str


@dataclass(frozen=True)
class Mark:
    # From 0 to 10. None is unjudged.
    value: float | None
    # Why it is unjudged.
    reason: str | None = None
    # False for the 0 of an empty explanation.
    asked: bool = True


def mark_pairs(pairs: Sequence[Pair], replies: Replies, settle: Settle) -> dict[str, list[Mark]]:
    """Each metric's mark for each pair. An empty explanation gets 0: saying nothing must not raise a mean."""
    written = [pair for pair in pairs if pair.explanation.strip()]
    clues = {pair: Question(prompts.clues_prompt(*pair), prompts.read_score) for pair in written}
    emotions = {
        text: Question(prompts.emotions_prompt(text), prompts.read_emotions)
        for pair in written
        for text in pair
    }
    settle("clues and emotions", [*clues.values(), *emotions.values()])
    words = {text: found for text, question in emotions.items() if (found := replies.value(question))}
    labels = {
        pair: Question(prompts.labels_prompt(*(words[text] for text in pair)), prompts.read_score)
        for pair in written
        if all(text in words for text in pair)
    }
    settle("labels", list(labels.values()))

    def mark(pair: Pair, questions: dict[Pair, Question[float]]) -> Mark:
        if pair not in clues:
            return Mark(0.0, asked=False)
        if pair not in questions:
            return _unjudged(replies, next(emotions[text] for text in pair if text not in words))
        value = replies.value(questions[pair])
        return _unjudged(replies, questions[pair]) if value is None else Mark(value)

    return {
        metric: [mark(pair, questions) for pair in pairs]
        for metric, questions in zip(METRICS, (clues, labels), strict=True)
    }


def _unjudged(replies: Replies, question: Question[object]) -> Mark:
    last = replies.to(question)[-1]
    return Mark(None, last.error or f"an unusable reply: {(last.text or '')[:_QUOTED_CHARACTERS]!r}")


def mean_of(marks: Sequence[Mark]) -> Scorer:
    """The weighted mean of the judged marks. NaN if the judge was asked, and judged nothing."""
    judged = np.array([mark.value is not None for mark in marks])
    if (asked := np.array([mark.asked for mark in marks])).any() and not judged[asked].any():
        judged[:] = False
    values = np.array([mark.value or 0.0 for mark in marks])

    def mean(weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (weights @ values) / (weights @ judged)

    return mean


def tally(ids: Sequence[str], marks: Mapping[str, Sequence[Sequence[Mark]]]) -> dict[str, Any]:
    """Of marks by metric, seed and sample. A sample counts as unjudged if it is so for any seed."""
    reasons = {
        metric: {id_: mark.reason for run in runs for id_, mark in zip(ids, run, strict=True) if mark.reason}
        for metric, runs in marks.items()
    }
    return {
        "samples": len(ids),
        "unjudged": {metric: len(own) for metric, own in reasons.items()},
        "unjudged_ids": {id_: own[id_] for id_ in ids for own in reasons.values() if id_ in own},
    }


def signature(replies: Replies) -> dict[str, Any]:
    """Scores can be compared or averaged only where all of this is equal."""
    changed = replies.judge.changed_fields
    return {
        "model": replies.judge.model,
        "url": replies.judge.url,
        "served_model": replies.served_model,
        "prompt_version": prompts.PROMPT_VERSION,
    } | ({"request": json.dumps(changed, sort_keys=True)} if changed else {})
