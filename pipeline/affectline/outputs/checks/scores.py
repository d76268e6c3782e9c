"""Checks of a task's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectline.outputs.checks.finding import EXAMPLES_SHOWN, Check, Finding, Verdict
from affectline.outputs.checks.splits import UNSEEN_TESTS, check_unseen_tests

MEANINGFUL = Check(
    "meaningful",
    "warning",
    "The labels are classes or signs that a model can answer, and differ in the test.",
)


def check_meaningful(summaries: Sequence[Mapping[str, Any]]) -> Verdict:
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
    return [
        Finding.of(f"{task}/scores", check, run_check(summaries)) for check, run_check in SCORE_CHECKS.items()
    ]
