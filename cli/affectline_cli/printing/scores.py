"""Formatting the scores of a task, a suite or a judge."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from affectline.outputs.report.formatting import (
    PublishedRow,
    caveats,
    figure_texts,
    format_count,
    format_figure,
    judge_name,
    metric_title,
    published_rows,
    remarks,
    units_title,
)
from affectline.tasks.results import distinct_baselines
from affectline_cli.console import plain_table


def describe_scores(summary: Mapping[str, Any], console: Console) -> Iterator[Text | Table]:
    """Yields the title, table and notes of one of the `tasks` of `run` or `status`."""
    samples = format_count(summary["samples"], "sample")
    subject = summary["dataset"] + (f" ({summary['benchmark']})" if summary["benchmark"] else "")
    yield Text(f"\n{summary['task']} on {subject}: {samples}, {summary['protocol']}", "bold")
    published, notes = published_rows(summary)
    table = _table(summary, published, " ")
    if console.measure(table, options=console.options.update_width(10_000)).maximum > console.width:
        table = _table(summary, published, "\n")
    yield table
    yield from (Text(f"Warning: {warning}", "yellow") for warning in summary["warnings"])
    yield from map(Text, [*notes, *remarks(summary)])


def _table(summary: Mapping[str, Any], published: Sequence[PublishedRow], gap: str) -> Table:
    """Returns a table with a row for each system. `gap` comes before each interval."""
    table, metrics = plain_table(), list(summary["metrics"])
    table.add_column(Text(units_title(summary) + f"{gap}(95% interval)" * any(summary["intervals"].values())))
    for metric in metrics:
        table.add_column(metric_title(metric), justify="right")
    for system, figures in {summary["model"]: summary, **distinct_baselines(summary)}.items():
        cells = [_figure(figures, metric, gap=gap) for metric in metrics]
        table.add_row(system, *cells, style="bold" if system == summary["model"] else None)
    for row in published:
        cells = [
            format_figure(row.values[metric], metric, 2) if metric in row.values else "" for metric in metrics
        ]
        table.add_row(f"{row.system} [{row.marks}]", *cells, style="dim")
    return table


def describe_suite(mean: Mapping[str, Any]) -> str:
    missing = f"; missing: {', '.join(mean['missing'])}" if mean["missing"] else ""
    published = "".join(
        f"\n  {figure['system']}: {figure['value']:.2f}. {' '.join(caveats(figure))}"
        for figure in mean["published"]
    )
    return f"\n{mean['suite']}, {mean['name']}: {mean['value']:.2f}{missing}{published}"


def describe_overlap(overlap: Mapping[str, Any]) -> str:
    """Formats one of the `overlaps` of `run` or `status`."""
    subject = f"{overlap['task']} on {overlap['dataset']}"
    lines = [f"\n{subject}, explanations: {overlap['samples']:,} with a reference, {overlap['protocol']}"]
    for metric, unjudged in overlap["unjudged"].items():
        scale = " of 10" * (overlap["metrics"][metric] is not None)
        without = f", without {unjudged:,} unjudged" * bool(unjudged)
        lines.append(f"  {metric}: {_figure(overlap, metric, digits=1)}{scale}{without}")
    return "\n".join([*lines, describe_judge(overlap["judge"])])


def describe_judge(judge: Mapping[str, Any]) -> str:
    return (
        f"Judged by {judge_name(judge)} at {judge['url']} with prompt version "
        f"{judge['prompt_version']}; not comparable with another judge's scores."
    )


def _figure(figures: Mapping[str, Any], metric: str, digits: int = 0, gap: str = " ") -> str:
    """Formats a metric with its spread and its interval, which has `digits` decimals."""
    value, spread, interval = figure_texts(figures, metric, digits)
    return value + f" {spread}" * bool(spread) + f"{gap}({interval})" * bool(interval)
