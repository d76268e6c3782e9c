"""How a run ends, whole or as a shard: its errors and its exit status."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from affectline.errors import AffectlineError, ProjectError
from affectline.extraction.updater import FeatureReport
from affectline.outputs.checks.features import COVERAGE, coverage
from affectline.outputs.checks.finding import Finding
from affectline_cli.display import complain, warn
from affectline_cli.interrupts import INTERRUPTED


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        complain("Interrupted. What was finished is stored; run again to carry on.")
        # An orderly exit would wait for the batch that is being encoded, which can be a whole episode.
        os._exit(INTERRUPTED)


def describe_features(features: Sequence[FeatureReport]) -> dict[str, Any]:
    return {
        "features": [
            {"dataset": entry.dataset, "feature": entry.feature, **entry.counts()} for entry in features
        ],
        "failures": [
            {"dataset": entry.dataset, "feature": entry.feature, "id": id_, "reason": reason}
            for entry in features
            for id_, reason in entry.failures.items()
        ],
    }


def with_coverage(
    findings: Sequence[Finding], features: Sequence[FeatureReport], limit_percent: float
) -> list[Finding]:
    """For the features that no check has seen: a shard has none, and any step's error skips its dataset's."""
    checked, findings = {finding.asset for finding in findings}, list(findings)
    for own in features:
        if (asset := f"{own.dataset}/{own.feature}") not in checked:
            verdict = coverage(own.computed + own.cached, own.absent, list(own.failures), limit_percent)
            findings.append(Finding.of(asset, COVERAGE, verdict))
    return findings


def exit_status(findings: Sequence[Finding], errors: Sequence[Exception]) -> int:
    """Says what went wrong, and raises an error that is not the user's to fix."""
    for finding in findings:
        if not finding.passed:
            (complain if finding.fails_run else warn)(f"{finding.asset}: {finding.message}")
    for error in errors:
        if not isinstance(error, AffectlineError | OSError):
            raise error
    for message in dict.fromkeys(map(str, errors)):
        complain(message)
    if any(isinstance(error, ProjectError) for error in errors):
        return 2
    return 1 if errors or any(finding.fails_run for finding in findings) else 0
