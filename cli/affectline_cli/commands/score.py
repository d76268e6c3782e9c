"""`affectline score`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from affectline.config.judge import Judge
from affectline.errors import ProjectError
from affectline.settings import TableMetric
from affectline_cli.options import AsJson


def _for_overlap(metavar: str, text: str, setting: str | None = None) -> Any:
    default = f"{Judge.model_fields[setting].default:g}" if setting else False
    return typer.Option(metavar=metavar, help=text, show_default=default, rich_help_panel="For overlap")


def _fields(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ProjectError(
            f"""--judge-request is not JSON ({error}). Write it like '{{"seed": 1}}'."""
        ) from None


def command(
    metric: Annotated[
        Literal[TableMetric, "overlap"],
        typer.Argument(metavar="METRIC", help="docs/scoring.md defines each."),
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
    wheels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The emotion wheel tables, for hit_rate and wheel_f.")
    ] = None,
    judge_url: Annotated[
        str | None, _for_overlap("URL", "An OpenAI-compatible API, to which the texts are sent.")
    ] = None,
    judge_model: Annotated[str | None, _for_overlap("NAME", "The model that judges.")] = None,
    judge_concurrency: Annotated[int | None, _for_overlap("N", "Requests at a time.", "concurrency")] = None,
    judge_timeout_s: Annotated[float | None, _for_overlap("S", "The wait for a reply.", "timeout_s")] = None,
    judge_max_tokens: Annotated[int | None, _for_overlap("N", "The longest reply.", "max_tokens")] = None,
    judge_request: Annotated[str | None, _for_overlap("JSON", "Further fields of each request.")] = None,
    judge_omit: Annotated[
        list[str] | None, _for_overlap("FIELD", "Leave out temperature or max_tokens.")
    ] = None,
    store: Annotated[
        Path | None, _for_overlap("DIR", "Where replies are kept, if not in ~/.cache/affectline.")
    ] = None,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Ask again about the unjudged.", rich_help_panel="For overlap"),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score anyone's predictions, joined to the gold labels by id."""
    from affectline_cli.score import judge_and_report, score_and_report

    options = {
        "url": judge_url,
        "model": judge_model,
        "concurrency": judge_concurrency,
        "timeout_s": judge_timeout_s,
        "max_tokens": judge_max_tokens,
        "request": None if judge_request is None else _fields(judge_request),
        "omit": judge_omit or None,
    }
    judge = {name: value for name, value in options.items() if value is not None}
    if metric == "overlap":
        raise typer.Exit(
            judge_and_report(gold, predictions, judge, store, retry_failed=retry_failed, as_json=as_json)
        )
    if judge or store or retry_failed:
        raise ProjectError(f"{metric} has no judge. Remove the judge's options, or score `overlap`.")
    raise typer.Exit(score_and_report(metric, gold, predictions, wheels, as_json=as_json))
