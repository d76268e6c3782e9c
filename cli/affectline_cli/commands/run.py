"""`affectline run`."""

from pathlib import Path
from typing import Annotated

import typer

from affectline_cli.options import AsJson, Folder


def command(
    folder: Folder = Path(),
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A dataset, feature, task or DATASET/FEATURE, with what it needs."),
    ] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try known bad files again.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be computed, why and for how long.")
    ] = False,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Compute one of N parts of the features, without Dagster."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring features, models and scores up to date."""
    if dry_run and shard is not None:
        raise typer.BadParameter("it covers the whole project, so leave out --shard.", param_hint="--dry-run")
    if dry_run:
        from affectline_cli.dry_run import show_plan

        raise typer.Exit(show_plan(folder, only or (), retry_failed, as_json))
    if shard is not None:
        from affectline_cli.shard import run_shard

        raise typer.Exit(run_shard(folder, shard, only or (), retry_failed, as_json))
    from affectline_cli.run import run_and_report

    raise typer.Exit(run_and_report(folder, only or (), retry_failed=retry_failed, as_json=as_json))
