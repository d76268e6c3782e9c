"""`affectline score`: the metrics on stdout, and whatever did not match on stderr."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from affectline.config.judge import Judge
from affectline.errors import ProjectError
from affectline.scoring.labels import unpunctuated
from affectline.scoring.submission import Verdict, score_tables
from affectline.settings import TableMetric
from affectline.store.layout import Store
from affectline.tasks.judging.asking import Asker
from affectline.tasks.judging.replies import Replies
from affectline.tasks.judging.submission import Judgement, judge_tables
from affectline_cli.display import complain, say, show_json, warn
from affectline_cli.progress import show_progress
from affectline_cli.task_scores import describe_judge

EXAMPLES_SHOWN = 5
MAX_UNJUDGED_PERCENT = 2
_EXAMPLE_CHARACTERS = 60
_ONLY_IF_ANY = ("respelt_labels", "warnings")
# What becomes of a predicted label that the metric does not know, unless it is simply wrong.
_FATES = {
    "waf_unibench": "are no sentiment, and count as negative",
    "waf_mmeverse": "are no sentiment, and count as wrong",
    "hit_rate": "are on no wheel, and are ignored",
    "wheel_f": "are on no wheel, and are ignored",
    "map": "are not in the gold, and are ignored",
    "map_probabilities": "are not in the gold, and are ignored",
}


def score_and_report(
    metric: TableMetric, gold: Path, predictions: Path, wheels: Path | None, *, as_json: bool
) -> int:
    """The exit status: 1 if the tables' ids differ."""
    verdict = score_tables(metric, gold, predictions, wheels)
    if as_json:
        show_json({key: own for key, own in asdict(verdict).items() if own or key not in _ONLY_IF_ANY})
    else:
        for name, value in verdict.metrics.items():
            say(f"{name}: " + ("undefined" if value is None else f"{value:.2f}"), "bold")
        say(f"Gold samples: {verdict.samples:,}")
    for remark in _remarks(metric, verdict):
        warn(remark)
    return int(bool(verdict.missing_ids or verdict.unknown_ids))


def judge_and_report(
    gold: Path,
    predictions: Path,
    settings: Mapping[str, Any],
    store: Path | None,
    *,
    retry_failed: bool,
    as_json: bool,
) -> int:
    """The exit status: 1 if the tables' ids differ, or too many samples are unjudged."""
    judge = _judge(settings)
    store = store or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "affectline"
    asker = Asker(Replies(Store(store.expanduser()), judge), retry_failed, show_progress)
    try:
        judgement = judge_tables(gold, predictions, asker)
    except KeyboardInterrupt:
        complain("Interrupted. The replies so far are stored; run again to carry on.")
        raise
    if as_json:
        show_json(asdict(judgement))
    else:
        for name, value in judgement.metrics.items():
            figure = "undefined" if value is None else f"{value:.2f} of 10"
            unjudged = judgement.unjudged[name]
            say(f"{name}: {figure}" + f", without {unjudged:,} unjudged" * bool(unjudged), "bold")
        say(f"Gold samples: {judgement.samples:,}\n{describe_judge(judgement.judge)}")
    remarks = list(_mismatches(judgement, "score 0"))
    if judgement.unjudged_ids:
        cases = [f"{_quoted(id_)} ({reason})" for id_, reason in judgement.unjudged_ids.items()]
        remarks.append(f"Unjudged: {_some(cases)}. Run with --retry-failed to ask again about them all.")
    for remark in remarks:
        warn(remark)
    excessive = 100 * max(judgement.unjudged.values()) > MAX_UNJUDGED_PERCENT * judgement.samples
    return int(bool(excessive or judgement.missing_ids or judgement.unknown_ids))


def _judge(settings: Mapping[str, Any]) -> Judge:
    if not {"url", "model"} <= settings.keys():
        raise ProjectError(
            "overlap needs a judge: an OpenAI-compatible server, to which both tables' texts are sent. "
            "Name it with --judge-url URL --judge-model NAME."
        )
    try:
        return Judge.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        option = f"--judge-{problem['loc'][0]}".replace("_", "-")
        raise ProjectError(f"{option}: {problem['msg'].removeprefix('Value error, ')}") from None


def _remarks(metric: TableMetric, verdict: Verdict) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in verdict.warnings)
    yield from _mismatches(verdict, "count as wrong")
    if pairs := [f"{_quoted(own)} = {_quoted(usual)}" for own, usual in verdict.respelt_labels.items()]:
        yield f"Taken as one class: {_some(pairs)}"
    if counts := verdict.unknown_labels:
        fate = _FATES.get(metric, "are not in the gold, and count as wrong")
        yield f"Predicted labels that {fate}: {_counted(counts)}"
    if counts := verdict.skipped_labels:
        yield f"Gold labels that {metric} leaves out: {_counted(counts)}"
    # A language model's answers have so many unknown words that these would not be among the first few.
    unknown = Counter(verdict.unknown_labels) + Counter(verdict.skipped_labels)
    if counts := {label: count for label, count in unknown.items() if unpunctuated(label) != label}:
        yield f"Of those, these end in punctuation, which counts as part of the label: {_counted(counts)}"


def _mismatches(verdict: Verdict | Judgement, fate: str) -> Iterator[str]:
    if ids := verdict.missing_ids:
        yield f"Gold ids that have no prediction, and {fate}: {_some(list(map(_quoted, ids)))}"
    if ids := verdict.unknown_ids:
        yield f"Predicted ids that are not in the gold, and are not scored: {_some(list(map(_quoted, ids)))}"


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _EXAMPLE_CHARACTERS else text[:_EXAMPLE_CHARACTERS] + "...")


def _counted(counts: Mapping[str, int]) -> str:
    return _some([f"{_quoted(label)} ({count:,})" for label, count in counts.items()])


def _some(items: Sequence[str]) -> str:
    more = len(items) - EXAMPLES_SHOWN
    return ", ".join(items[:EXAMPLES_SHOWN]) + (f" and {more:,} more; --json lists all" if more > 0 else "")
