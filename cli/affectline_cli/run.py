"""`affectline run`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from affectline.config.project_file import FILE_NAME, ProjectFile, read_project_file
from affectline.errors import AffectlineError, ProjectError
from affectline.outputs.report.withdrawal import withdraw_report
from affectline.tasks.results import summarise_suites
from affectline_assets.launch import run_project
from affectline_assets.workbench import Outcome
from affectline_cli.display import say, show_json
from affectline_cli.ending import describe_features, exit_status, interruptible, with_coverage
from affectline_cli.progress import show_progress
from affectline_cli.summary import show_report

_CHECK_KEYS = ("asset", "check", "passed", "severity", "message")


def run_and_report(
    folder: Path, only: Sequence[str] = (), *, retry_failed: bool = False, as_json: bool = False
) -> int:
    """Returns the exit status."""
    with interruptible():
        file = _project_file(folder)
        outcome = run_project(file, only=only, retry_failed=retry_failed, progress=show_progress)
    outcome.checks = with_coverage(outcome.checks, outcome.features, file.options.max_failed_percent)
    report = _report(outcome)
    if as_json:
        show_json(report)
    else:
        show_report(report)
        if len(outcome.models) == 1:
            say(f"\nPredictions: {outcome.models[0].predictions_path}", "dim")
        elif outcome.models:
            say("\n`affectline run --json` names each task's file of predictions.", "dim")
        if outcome.report_path:
            say(f"Report: {outcome.report_path}", "dim")
    return exit_status(outcome.checks, outcome.errors)


def _project_file(folder: Path) -> ProjectFile:
    """A wrong one has been edited since the report was written, which is therefore withdrawn."""
    try:
        return read_project_file(folder)
    except ProjectError:
        root = (folder.parent if folder.name == FILE_NAME else folder).expanduser()
        with suppress(AffectlineError, OSError):
            if (root / FILE_NAME).is_file():
                withdraw_report(root)
        raise


def _report(outcome: Outcome) -> dict[str, Any]:
    models = {
        model.task: {"trained": model.trained, "predictions": str(model.predictions_path)}
        for model in outcome.models
    }
    return {
        **describe_features(outcome.features),
        "tasks": [summary | models[summary["task"]] for summary in outcome.scores],
        "overlaps": outcome.overlaps,
        "suites": summarise_suites(outcome.scores),
        "checks": [{key: getattr(finding, key) for key in _CHECK_KEYS} for finding in outcome.checks],
    }
