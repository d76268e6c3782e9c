"""EMER's clue overlap and label overlap: how far a judge finds an explanation to match the reference."""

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
EnsureReplies = Callable[[str, Sequence[Question[object]]], None]


class ExplanationPair(NamedTuple):
    reference: str
    explanation: str


@dataclass(frozen=True)
class Rating:
    """The judge's score of one explanation on one metric."""

    # From 0 to 10. None is unjudged.
    value: float | None
    # Why it is unjudged.
    reason: str | None = None
    # False for the 0 of an empty explanation.
    asked: bool = True


def rate_pairs(
    pairs: Sequence[ExplanationPair], replies: Replies, ensure_replies: EnsureReplies
) -> dict[str, list[Rating]]:
    """Returns each metric's rating of each pair. An empty explanation gets 0, so it never raises a mean."""
    written = [pair for pair in pairs if pair.explanation.strip()]
    clues = {pair: Question(prompts.clues_prompt(*pair), prompts.read_score) for pair in written}
    emotions = {
        text: Question(prompts.emotions_prompt(text), prompts.read_emotions)
        for pair in written
        for text in pair
    }
    ensure_replies("clues and emotions", [*clues.values(), *emotions.values()])
    words = {text: found for text, question in emotions.items() if (found := replies.value(question))}
    labels = {
        pair: Question(prompts.labels_prompt(*(words[text] for text in pair)), prompts.read_score)
        for pair in written
        if all(text in words for text in pair)
    }
    ensure_replies("labels", list(labels.values()))

    def rating(pair: ExplanationPair, questions: dict[ExplanationPair, Question[float]]) -> Rating:
        if pair not in clues:
            return Rating(0.0, asked=False)
        if pair not in questions:
            return _unjudged(replies, next(emotions[text] for text in pair if text not in words))
        value = replies.value(questions[pair])
        return _unjudged(replies, questions[pair]) if value is None else Rating(value)

    return {
        metric: [rating(pair, questions) for pair in pairs]
        for metric, questions in zip(METRICS, (clues, labels), strict=True)
    }


def _unjudged(replies: Replies, question: Question[object]) -> Rating:
    last = replies.to(question)[-1]
    return Rating(None, last.error or f"an unusable reply: {(last.text or '')[:_QUOTED_CHARACTERS]!r}")


def mean_of(ratings: Sequence[Rating]) -> Scorer:
    """Returns a scorer of the ratings' weighted mean. It is NaN if the judge was asked and rated nothing."""
    judged = np.array([rating.value is not None for rating in ratings])
    if (asked := np.array([rating.asked for rating in ratings])).any() and not judged[asked].any():
        judged[:] = False
    values = np.array([rating.value or 0.0 for rating in ratings])

    def mean(weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (weights @ values) / (weights @ judged)

    return mean


def count_unjudged(ids: Sequence[str], ratings: Mapping[str, Sequence[Sequence[Rating]]]) -> dict[str, Any]:
    """Counts the samples that are unjudged for any seed, given the ratings by metric, seed and sample."""
    reasons = {
        metric: {
            id_: rating.reason for run in runs for id_, rating in zip(ids, run, strict=True) if rating.reason
        }
        for metric, runs in ratings.items()
    }
    return {
        "samples": len(ids),
        "unjudged": {metric: len(by_id) for metric, by_id in reasons.items()},
        "unjudged_ids": {id_: by_id[id_] for id_ in ids for by_id in reasons.values() if id_ in by_id},
    }


def judge_signature(replies: Replies) -> dict[str, Any]:
    """Returns what identifies the judge. Scores can be compared only where all of it is equal."""
    changed = replies.judge.changed_fields
    return {
        "model": replies.judge.model,
        "url": replies.judge.url,
        "served_model": replies.served_model,
        "prompt_version": prompts.PROMPT_VERSION,
    } | ({"request": json.dumps(changed, sort_keys=True)} if changed else {})
