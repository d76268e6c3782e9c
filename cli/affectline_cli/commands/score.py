"""`affectline score`: the metrics on stdout, and whatever did not match on stderr."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from affectline.config.judge import Judge
from affectline.errors import ProjectError
from affectline.outputs.report.formatting import format_figure
from affectline.scoring.labels import unpunctuated
from affectline.scoring.prediction_tables import TableScores, score_tables
from affectline.scoring.rating_tables import score_rating_tables
from affectline.scoring.ratings import RATING_METRICS
from affectline.settings import TableMetric
from affectline.store.layout import Store
from affectline.store.user_cache import user_cache_folder
from affectline.tasks.judging.asking import Asker
from affectline.tasks.judging.explanation_tables import JudgedScores, judge_tables
from affectline.tasks.judging.replies import Replies
from affectline_cli.console import print_error, print_warning, say, show_json
from affectline_cli.options import AsJson
from affectline_cli.printing.scores import describe_judge
from affectline_cli.progress import show_progress

EXAMPLES_SHOWN = 5
MAX_UNJUDGED_PERCENT = 2
_EXAMPLE_CHARACTERS = 60
_ONLY_IF_ANY = ("respelt_labels", "warnings")
# What becomes of a predicted label that the metric does not know, unless it is simply wrong.
_UNKNOWN_LABEL_EFFECTS = {
    "waf_unibench": "are no sentiment, and count as negative",
    "waf_mmeverse": "are no sentiment, and count as wrong",
    "hit_rate": "are on no wheel, and are ignored",
    "wheel_f": "are on no wheel, and are ignored",
    "map": "are not in the gold, and are ignored",
    "map_probabilities": "are not in the gold, and are ignored",
}


def _overlap_option(metavar: str, text: str, setting: str | None = None) -> Any:
    default = f"{Judge.model_fields[setting].default:g}" if setting else False
    return typer.Option(metavar=metavar, help=text, show_default=default, rich_help_panel="For overlap")


def _parse_request(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ProjectError(
            f"""--judge-request is not JSON ({error}). Write it like '{{"seed": 1}}'."""
        ) from None


def command(
    metric: Annotated[
        Literal[TableMetric, "overlap"],
        typer.Argument(metavar="METRIC", help="docs/reference/metrics.md defines each."),
    ],
    gold: Annotated[
        Path, typer.Option(metavar="TABLE", help="The true labels, in the columns id and label.")
    ],
    predictions: Annotated[
        Path,
        typer.Option(
            metavar="TABLE", help="Likewise; for map_probabilities, id and a column for each class."
        ),
    ],
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--label", metavar="COLUMN", help="A column of ratings in both tables. Can be repeated."
        ),
    ] = None,
    wheels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The emotion wheel tables, for hit_rate and wheel_f.")
    ] = None,
    judge_url: Annotated[
        str | None, _overlap_option("URL", "An OpenAI-compatible API, to which the texts are sent.")
    ] = None,
    judge_model: Annotated[str | None, _overlap_option("NAME", "The model that judges.")] = None,
    judge_concurrency: Annotated[
        int | None, _overlap_option("N", "Requests at a time.", "concurrency")
    ] = None,
    judge_timeout_s: Annotated[
        float | None, _overlap_option("S", "The wait for a reply.", "timeout_s")
    ] = None,
    judge_max_tokens: Annotated[int | None, _overlap_option("N", "The longest reply.", "max_tokens")] = None,
    judge_request: Annotated[str | None, _overlap_option("JSON", "Further fields of each request.")] = None,
    judge_omit: Annotated[
        list[str] | None, _overlap_option("FIELD", "Leave out temperature or max_tokens.")
    ] = None,
    store: Annotated[
        Path | None, _overlap_option("DIR", "Where replies are kept, if not in ~/.cache/affectline.")
    ] = None,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Ask again about the unjudged.", rich_help_panel="For overlap"),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score anyone's predictions, joined to the gold labels by id."""
    options = {
        "url": judge_url,
        "model": judge_model,
        "concurrency": judge_concurrency,
        "timeout_s": judge_timeout_s,
        "max_tokens": judge_max_tokens,
        "request": None if judge_request is None else _parse_request(judge_request),
        "omit": judge_omit or None,
    }
    judge = {name: value for name, value in options.items() if value is not None}
    if columns and metric not in RATING_METRICS:
        raise ProjectError(f"{metric} reads the column `label`. Remove --label, which is for ratings.")
    if metric == "overlap":
        raise typer.Exit(
            _judge_and_print(gold, predictions, judge, store, retry_failed=retry_failed, as_json=as_json)
        )
    if judge or store or retry_failed:
        raise ProjectError(f"{metric} has no judge. Remove the judge's options, or score `overlap`.")
    if metric in RATING_METRICS:
        verdict = score_rating_tables(metric, gold, predictions, columns or ["label"])
    else:
        verdict = score_tables(metric, gold, predictions, wheels)
    raise typer.Exit(_print_scores(metric, verdict, as_json=as_json))


def _print_scores(metric: TableMetric, verdict: TableScores, *, as_json: bool) -> int:
    """Prints a metric, and returns the exit status: 1 if the tables' ids differ."""
    if as_json:
        show_json({key: value for key, value in asdict(verdict).items() if value or key not in _ONLY_IF_ANY})
    else:
        for name, value in verdict.metrics.items():
            say(f"{name}: " + ("undefined" if value is None else format_figure(value, metric, 2)), "bold")
        say(f"Gold samples: {verdict.samples:,}")
    for remark in _remarks(metric, verdict):
        print_warning(remark)
    return int(bool(verdict.missing_ids or verdict.unknown_ids))


def _judge_and_print(
    gold: Path,
    predictions: Path,
    settings: Mapping[str, Any],
    store: Path | None,
    *,
    retry_failed: bool,
    as_json: bool,
) -> int:
    """Prints a judge's scores, and returns the exit status: 1 if ids differ or too many are unjudged."""
    judge = _validate_judge(settings)
    store = store or user_cache_folder()
    asker = Asker(Replies(Store(store.expanduser()), judge), retry_failed, show_progress)
    try:
        judgement = judge_tables(gold, predictions, asker)
    except KeyboardInterrupt:
        print_error("Interrupted. The replies so far are stored; run again to carry on.")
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
        remarks.append(f"Unjudged: {_first_few(cases)}. Run with --retry-failed to ask again about them all.")
    for remark in remarks:
        print_warning(remark)
    excessive = 100 * max(judgement.unjudged.values()) > MAX_UNJUDGED_PERCENT * judgement.samples
    return int(bool(excessive or judgement.missing_ids or judgement.unknown_ids))


def _validate_judge(settings: Mapping[str, Any]) -> Judge:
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


def _remarks(metric: TableMetric, verdict: TableScores) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in verdict.warnings)
    yield from _mismatches(verdict, "count as wrong")
    if pairs := [
        f"{_quoted(spelling)} = {_quoted(usual)}" for spelling, usual in verdict.respelt_labels.items()
    ]:
        yield f"Taken as one class: {_first_few(pairs)}"
    if counts := verdict.unknown_labels:
        effect = _UNKNOWN_LABEL_EFFECTS.get(metric, "are not in the gold, and count as wrong")
        yield f"Predicted labels that {effect}: {_counted(counts)}"
    if counts := verdict.skipped_labels:
        yield f"Gold labels that {metric} leaves out: {_counted(counts)}"
    # A language model's answers have so many unknown words that these would not be among the first few.
    unknown = Counter(verdict.unknown_labels) + Counter(verdict.skipped_labels)
    if counts := {label: count for label, count in unknown.items() if unpunctuated(label) != label}:
        yield f"Of those, these end in punctuation, which counts as part of the label: {_counted(counts)}"


def _mismatches(verdict: TableScores | JudgedScores, effect: str) -> Iterator[str]:
    if ids := verdict.missing_ids:
        yield f"Gold ids that have no prediction, and {effect}: {_quoted_few(ids)}"
    if ids := verdict.unknown_ids:
        yield f"Predicted ids that are not in the gold, and are not scored: {_quoted_few(ids)}"


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _EXAMPLE_CHARACTERS else text[:_EXAMPLE_CHARACTERS] + "...")


def _quoted_few(ids: Sequence[str]) -> str:
    return _first_few(list(map(_quoted, ids)))


def _counted(counts: Mapping[str, int]) -> str:
    return _first_few([f"{_quoted(label)} ({count:,})" for label, count in counts.items()])


def _first_few(items: Sequence[str]) -> str:
    more = len(items) - EXAMPLES_SHOWN
    return ", ".join(items[:EXAMPLES_SHOWN]) + (f" and {more:,} more; --json lists all" if more > 0 else "")
