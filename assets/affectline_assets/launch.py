"""Materializing a project's assets in this process."""

import uuid
from collections.abc import Sequence

import dagster as dg

from affectline.config.project_file import ProjectFile
from affectline.extraction.graph_shape import graph_shape_of
from affectline.extraction.selection import named_assets
from affectline.extraction.state import ProjectState
from affectline.progress import Progress, no_progress
from affectline.tasks.preflight import without_refused_tasks
from affectline_assets.automation import JOB_NAME, schedules
from affectline_assets.cancelling import interrupt_when_cancelled
from affectline_assets.graph import build_assets
from affectline_assets.instance import dagster_folder, open_instance
from affectline_assets.project_run import RunOutcome, open_project_run
from affectline_assets.run_lock import hold_run_lock
from affectline_assets.sources import StalenessMarkers


def run_project(
    file: ProjectFile,
    *,
    only: Sequence[str] = (),
    retry_failed: bool = False,
    progress: Progress = no_progress,
) -> RunOutcome:
    """Materializes the assets that `only` names, or all, and returns the results and errors.

    A step that fails stops only what depends on it. Nothing is computed for a task that cannot be trained.
    """
    # Only to refuse a wrong one, as any other wrong key is.
    schedules(file)
    run_id, state = str(uuid.uuid4()), ProjectState.of(file, writable=True)
    with (
        open_instance(file) as instance,
        hold_run_lock(dagster_folder(file), instance, run_id),
        open_project_run(state, retry_failed=retry_failed, progress=progress) as run,
        interrupt_when_cancelled(instance, run_id),
    ):
        named = named_assets(state, only)
        # A wrong table should not come to light hours into a run, nor stop one that does not need it.
        assets = build_assets(state, graph_shape := graph_shape_of(state, strict=not only))
        wanted, refusals = without_refused_tasks(run.updater, named)
        run.outcome.errors.extend(refusals)
        if not wanted:
            return run.outcome
        run.download_encoder_weights(wanted)
        selection = dg.AssetSelection.assets(*map(dg.AssetKey, wanted)).upstream()
        run.selected_assets.update(tuple(key.path) for key in selection.resolve(assets))
        definitions = dg.Definitions(
            assets=assets,
            jobs=[dg.define_asset_job(JOB_NAME, selection)],
            resources={"run": dg.ResourceDefinition.hardcoded_resource(run)},
        )
        result = definitions.resolve_job_def(JOB_NAME).execute_in_process(
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            instance=instance,
            raise_on_error=False,
            run_id=run_id,
        )
        errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
        if any(error and error.cls_name == dg.DagsterExecutionInterruptedError.__name__ for error in errors):
            raise KeyboardInterrupt
    if only:
        with open_instance(file) as instance:
            StalenessMarkers(file, graph_shape, assets).clear_outdated_marks(instance)
    outcome = run.outcome
    if not (result.success or outcome.errors or any(finding.fails_run for finding in outcome.findings)):
        raise RuntimeError(f"Dagster's run {run_id} did not finish; `affectline ui` shows its log.")
    return outcome
