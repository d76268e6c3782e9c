"""Checks of a task's scores."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectline.checks.finding import Finding
from affectline.checks.splits import UNSEEN_TESTS, unseen_tests

SCORE_CHECKS = {UNSEEN_TESTS: unseen_tests}


def check_scores(task: str, summaries: Sequence[Mapping[str, Any]]) -> list[Finding]:
    return [Finding.of(f"{task}/scores", check, judge(summaries)) for check, judge in SCORE_CHECKS.items()]
