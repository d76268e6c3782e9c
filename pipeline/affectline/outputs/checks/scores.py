"""Checks of a task's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectline.outputs.checks.finding import EXAMPLES_SHOWN, Check, Finding, Verdict
from affectline.outputs.checks.splits import UNSEEN_TESTS, check_unseen_tests

MEANINGFUL = Check(
    "meaningful",
    "warning",
    "Nothing about the labels or answers, such as a test with only one class, makes a score misleading.",
)


def check_meaningful(summaries: Sequence[Mapping[str, Any]]) -> Verdict:
    """Checks that none of a task's scores comes with a warning about its labels or answers."""
    warnings = [
        f"{summary['dataset']} ({summary['protocol']}): {warning.removesuffix('.')}"
        for summary in summaries
        for warning in summary["warnings"]
    ]
    if not warnings:
        return Verdict(True, "Nothing in the labels keeps the scores from meaning what they seem to.")
    return Verdict(False, "A score may not mean what it seems to.", examples=warnings[:EXAMPLES_SHOWN])


SCORE_CHECKS = {UNSEEN_TESTS: check_unseen_tests, MEANINGFUL: check_meaningful}


def check_scores(task: str, summaries: Sequence[Mapping[str, Any]]) -> list[Finding]:
    """Runs every check of a task's scores."""
    return [
        Finding.of(f"{task}/scores", check, run_check(summaries)) for check, run_check in SCORE_CHECKS.items()
    ]
