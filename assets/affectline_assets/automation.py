"""Runs that nobody starts by hand: the project file's `schedule` and `watch`."""

import json
import os
import time
from pathlib import Path
from zoneinfo import available_timezones

import dagster as dg

from affectline.config.project_file import FILE_NAME, ProjectFile
from affectline.errors import ProjectError
from affectline.extraction.watching import Watcher

JOB_NAME = "affectline_run"
# A file has stopped growing when two looks this far apart find it the same.
LOOK_EVERY_S = 15
# On a large or distant corpus, looking takes no more than this share of the time.
POLLING_TIME_SHARE = 0.1

_ALREADY_QUEUED = "A run is already queued, and will find the files as they are when it starts."


def schedules(file: ProjectFile) -> list[dg.ScheduleDefinition]:
    if (cron := file.options.schedule) is None:
        return []

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return dg.SkipReason(_ALREADY_QUEUED) if _is_queued(context.instance) else dg.RunRequest()

    try:
        schedule = dg.ScheduleDefinition(
            name="schedule",
            description="Brings everything up to date at the times in the project file's `schedule`.",
            cron_schedule=cron,
            execution_timezone=_local_time_zone(),
            execution_fn=request,
            job_name=JOB_NAME,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise ProjectError(
            f"{file.root / FILE_NAME}: schedule cannot be {cron!r}. Write cron's five fields (minute, hour, "
            'day of the month, month, day of the week), such as "0 3 * * *" for three every night.'
        ) from None
    return [schedule]


def watch_sensors(file: ProjectFile) -> list[dg.SensorDefinition]:
    if not file.options.watch:
        return []
    watcher = Watcher(file)

    @dg.sensor(
        job_name=JOB_NAME,
        minimum_interval_seconds=LOOK_EVERY_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Brings everything up to date once new or changed files have stopped growing.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        before = json.loads(context.cursor or "{}")
        if (started_s := time.time()) < before.get("rest_until_s", 0):
            return dg.SkipReason("Resting, because listing the files takes long.")
        seen = watcher.look()
        is_settled, is_new = seen == before.get("seen"), seen != before.get("run_for")
        cursor = {
            "seen": seen,
            "run_for": seen if is_settled else before.get("run_for"),
            "rest_until_s": started_s + (time.time() - started_s) / POLLING_TIME_SHARE,
        }
        context.update_cursor(json.dumps(cursor))
        if not is_new:
            return dg.SkipReason("Nothing has changed.")
        if not is_settled:
            return dg.SkipReason("Files have changed. Waiting until they have stopped growing.")
        return dg.SkipReason(_ALREADY_QUEUED) if _is_queued(context.instance) else dg.RunRequest()

    return [watch]


def _is_queued(instance: dg.DagsterInstance) -> bool:
    """Returns whether a run of everything is waiting. More would pile up behind a run that takes days."""
    queued = instance.get_runs(dg.RunsFilter(job_name=JOB_NAME, statuses=[dg.DagsterRunStatus.QUEUED]))
    return any(run.asset_selection is None for run in queued)


def _local_time_zone() -> str:
    """Returns the name of the machine's time zone, which Dagster needs and Python does not give."""
    source = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    name = (str(Path(source).resolve()) if source.startswith("/") else source).rpartition("zoneinfo/")[2]
    return name if name in available_timezones() else "UTC"
