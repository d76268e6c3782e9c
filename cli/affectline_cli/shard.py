"""`affectline run --shard`."""

from collections.abc import Sequence
from pathlib import Path

from affectline.config.project_file import read_project_file
from affectline.extraction.sharding import update_shard
from affectline.extraction.state import ProjectState
from affectline.extraction.updater import FeatureReport
from affectline.extraction.writing import open_updater
from affectline.runners.shards import Shard
from affectline_cli.display import say, show_json
from affectline_cli.ending import describe_features, exit_status, interruptible, with_coverage
from affectline_cli.progress import show_progress
from affectline_cli.summary import show_report


def run_shard(folder: Path, shard: str, only: Sequence[str], retry_failed: bool, as_json: bool) -> int:
    """Returns the exit status."""
    with interruptible():
        part, file = Shard.parse(shard), read_project_file(folder)
        state = ProjectState.of(file, writable=True)
        with open_updater(state, retry_failed=retry_failed, progress=show_progress) as update:
            results = list(update_shard(update, part, only))
    features = [result for result in results if isinstance(result, FeatureReport)]
    report = {**describe_features(features), "tasks": [], "overlaps": [], "suites": []}
    if as_json:
        show_json(report)
    else:
        show_report(report)
        say(f"\nThese are the samples of shard {shard}. After the last shard, run `affectline run`.", "dim")
    findings = with_coverage([], features, file.options.max_failed_percent)
    return exit_status(findings, [result for result in results if isinstance(result, Exception)])
