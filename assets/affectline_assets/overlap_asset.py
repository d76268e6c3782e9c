"""The asset of a task whose explanations a judge scores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from affectline.extraction.state import ProjectState
from affectline.outputs.checks.finding import EXAMPLES_SHOWN, Check, Finding, Verdict
from affectline.store.keys import digest
from affectline.tasks.judging.prompts import PROMPT_VERSION
from affectline.tasks.judging.task_scores import stored_overlaps, update_overlaps
from affectline_assets.checks import check_result, check_spec
from affectline_assets.names import key_and_group, step_name
from affectline_assets.project_run import ProjectRun

JUDGED = Check("judged", "error", "No more explanations are unjudged than `max_failed_percent` allows.")


def overlap_assets(state: ProjectState, name: str, model_version: str) -> list[dg.AssetsDefinition]:
    """Defines the asset and its check, if the project has a judge and the task has explanations."""
    if not (judge := state.file.options.judge) or not state.file.is_judged(name):
        return []

    @dg.asset(
        **key_and_group(name, "overlap"),
        deps=[dg.AssetKey([name, "model"])],
        description="How far the explanations agree with the written reasons, from 0 to 10, by a judge.",
        code_version=digest(
            [PROMPT_VERSION, judge.url, judge.model, model_version, *judge.changed_fields.items()]
        ),
    )
    def overlap(run: dg.ResourceParam[ProjectRun]) -> dg.MaterializeResult[None]:
        update = run.updater
        with run.recording_errors():
            overlaps = update_overlaps(run.state, name, update.retry_failed, update.progress)
        run.outcome.overlaps.extend(overlaps)
        return dg.MaterializeResult(
            data_version=dg.DataVersion(digest(overlaps)), metadata=_metadata(overlaps)
        )

    # A step of its own, so that its failure does not hold up the report.
    @dg.multi_asset_check(name=step_name(name, "_judged"), specs=[check_spec([name, "overlap"], JUDGED)])
    def judged(run: dg.ResourceParam[ProjectRun]) -> Iterator[dg.AssetCheckResult]:
        now = run.state
        with run.recording_errors():
            verdict = _judged(stored_overlaps(now, name), now.file.options.max_failed_percent)
        run.outcome.findings.append(finding := Finding.of(f"{name}/overlap", JUDGED, verdict))
        yield check_result(finding)
        if finding.fails_run:
            raise dg.Failure(finding.summary)

    return [overlap, judged]


def _judged(overlaps: Sequence[Mapping[str, Any]], limit_percent: float) -> Verdict:
    percent = max(
        (100 * max(result["unjudged"].values()) / result["samples"] for result in overlaps), default=0.0
    )
    summary = f"{percent:.1f}% of the explanations are unjudged, and {limit_percent:g}% may be."
    remedy = " `affectline run --retry-failed` asks again." * bool(percent)
    examples = [f"{id_} ({reason})" for result in overlaps for id_, reason in result["unjudged_ids"].items()]
    figures = {"unjudged_percent": percent}
    return Verdict(percent <= limit_percent, summary + remedy, figures, examples[:EXAMPLES_SHOWN])


def _metadata(overlaps: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    # Dagster plots each number's history under its name, so each judge gets a name of its own.
    plotted = {
        f"{result['dataset']}/{result['protocol']}/{metric}/judge {digest(result['judge'])[:8]}": round(
            value, 2
        )
        for result in overlaps
        for metric, value in result["metrics"].items()
        if value is not None
    }
    return plotted | {"judge": dg.MetadataValue.json(overlaps[0]["judge"])} if overlaps else {}
