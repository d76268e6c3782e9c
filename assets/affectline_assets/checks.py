"""The library's checks as Dagster's asset checks."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from affectline.checks.dataset import check_asset, checks_of
from affectline.checks.finding import Check, Finding
from affectline.freshness.snapshot import Snapshot
from affectline_assets.placing import step_name
from affectline_assets.workbench import Workbench

_SEVERITIES = {"error": dg.AssetCheckSeverity.ERROR, "warning": dg.AssetCheckSeverity.WARN}


def check_spec(asset: Sequence[str], check: Check) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(check.name, asset=dg.AssetKey(asset), description=check.description)


def check_result(finding: Finding) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = dict(finding.figures)
    if finding.examples:
        metadata["examples"] = dg.MetadataValue.json(finding.examples)
    return dg.AssetCheckResult(
        passed=finding.passed,
        asset_key=dg.AssetKey.from_user_string(finding.asset),
        check_name=finding.check,
        severity=_SEVERITIES[finding.severity],
        description=finding.summary,
        metadata=metadata,
    )


def dataset_checks(snapshot: Snapshot, dataset: str, features: Sequence[str]) -> dg.AssetsDefinition:
    """One step after all the features, since duplicates are found by their keys.

    An error fails this step, and with it the run. Models do not wait for it: they mask what has failed.
    """
    names = ["samples", *features]
    specs = [check_spec([dataset, name], check) for name in names for check in checks_of(snapshot, name)]

    # Three underscores, because a feature may be called "checks".
    @dg.multi_asset_check(name=step_name(dataset, "_checks"), specs=specs, can_subset=True)
    def checks(
        context: dg.AssetCheckExecutionContext, workbench: dg.ResourceParam[Workbench]
    ) -> Iterator[dg.AssetCheckResult]:
        selected = {(key.asset_key.path[1], key.name) for key in context.selected_asset_check_keys}
        with workbench.step():
            findings = [
                finding
                for name in filter(dict(selected).__contains__, names)
                for finding in check_asset(workbench.snapshot, dataset, name)
                if (name, finding.check) in selected
            ]
        workbench.outcome.checks.extend(findings)
        yield from map(check_result, findings)
        if errors := [f"{finding.asset}: {finding.summary}" for finding in findings if finding.fails_run]:
            raise dg.Failure("\n".join(errors))

    return checks
