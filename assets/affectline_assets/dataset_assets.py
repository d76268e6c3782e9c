"""A dataset's assets: its samples, and its features."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import dagster as dg

from affectline.freshness.snapshot import Snapshot
from affectline.report.previews import feature_preview
from affectline.store.keys import digest
from affectline.updating.extraction import FeatureReport
from affectline_assets.metadata import column_schema, previews
from affectline_assets.placing import GPU_POOL, placed, step_name
from affectline_assets.workbench import Workbench

FAILURES_SHOWN = 20


def samples_asset(snapshot: Snapshot, dataset: str) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, "samples"),
        description="One row per sample, read from the dataset's files.",
        code_version=digest(snapshot.dataset_settings(dataset)),
        kinds={"parquet"},
    )
    def samples(workbench: dg.ResourceParam[Workbench]) -> dg.MaterializeResult[None]:
        with workbench.step():
            version = workbench.update.samples(dataset)
            metadata = {
                "dagster/row_count": workbench.snapshot.sample_count(dataset),
                **column_schema(workbench.snapshot, dataset, "samples", version),
            }
        return dg.MaterializeResult(data_version=dg.DataVersion(version), metadata=metadata)

    return samples


def features_asset(snapshot: Snapshot, dataset: str, fingerprints: Mapping[str, str]) -> dg.AssetsDefinition:
    """One step for features that share their passes over the files."""
    specs = [
        dg.AssetSpec(
            **placed(dataset, name),
            deps=[
                dg.AssetKey([dataset, own]) for own in ("samples", snapshot.origin_of(dataset, name)) if own
            ],
            description=snapshot.extractor(name).description,
            code_version=fingerprint,
            kinds={"parquet", *["pytorch"] * bool(snapshot.extractor(name).weight_names())},
            skippable=True,
        )
        for name, fingerprint in fingerprints.items()
    ]

    @dg.multi_asset(name=step_name(dataset, *fingerprints), specs=specs, can_subset=True, pool=GPU_POOL)
    def features(context: dg.AssetExecutionContext, workbench: dg.ResourceParam[Workbench]) -> Iterator[Any]:
        selected = [spec.key.path[1] for spec in specs if spec.key in context.selected_asset_keys]
        with workbench.step():
            reports = workbench.update.features(dataset, selected)
            metadata = [_metadata(workbench.snapshot, report) for report in reports]
        workbench.outcome.features.extend(reports)
        for report, own in zip(reports, metadata, strict=True):
            if report.failures:
                context.log.warning(f"{report.failed} samples failed; `affectline status --json` lists them.")
            yield dg.MaterializeResult(
                asset_key=[dataset, report.feature], data_version=dg.DataVersion(report.version), metadata=own
            )

    return features


def _metadata(snapshot: Snapshot, report: FeatureReport) -> dict[str, Any]:
    dataset, feature = report.dataset, report.feature
    metadata: dict[str, Any] = report.counts()
    if report.computed:
        metadata["computing_s"] = round(report.computing_s, 2)
        metadata["samples_per_s"] = round(report.computed / report.computing_s, 2)
    if report.failures:
        metadata["failures"] = dg.MetadataValue.json(dict(islice(report.failures.items(), FAILURES_SHOWN)))
    if preview := feature_preview(snapshot, dataset, feature):
        metadata |= previews(snapshot, f"{dataset}/{feature}", [preview])
    metadata["fingerprint"] = report.fingerprint
    metadata["dagster/row_count"] = report.computed + report.cached
    metadata |= column_schema(
        snapshot, dataset, feature, [report.fingerprint, bool(report.computed + report.cached)]
    )
    # The run's own settings: the UI keeps the definitions that it loaded before an edit.
    settings = snapshot.extractor(feature).model_dump(mode="json", exclude_none=True)
    # As text, or each number would get a plot.
    return metadata | {"settings": dg.MetadataValue.json(settings)}
