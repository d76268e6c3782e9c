"""A dataset's assets: its samples, and its features."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from affectline.extraction.snapshot import Snapshot
from affectline.extraction.updater import FeatureReport
from affectline.outputs.report.previews import feature_preview
from affectline.store.keys import digest
from affectline_assets.failures import failure_lines, failure_metadata
from affectline_assets.metadata import column_schema, previews
from affectline_assets.placing import GPU_POOL, placed, step_name
from affectline_assets.workbench import Workbench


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


def features_asset(
    snapshot: Snapshot, dataset: str, origins: Mapping[str, str | None]
) -> dg.AssetsDefinition:
    """One step for features that share their passes over the files. Each has the feature that it reads."""
    specs = [
        dg.AssetSpec(
            **placed(dataset, name),
            deps=[dg.AssetKey([dataset, own]) for own in ("samples", origin) if own],
            description=snapshot.extractor(name).description,
            # Without the weights, which can arrive or change while the definitions stay loaded.
            code_version=digest(snapshot.extractor(name).recipe(None)),
            kinds={"parquet", *["pytorch"] * bool(snapshot.extractor(name).weight_names())},
            skippable=True,
        )
        for name, origin in origins.items()
    ]

    @dg.multi_asset(name=step_name(dataset, *origins), specs=specs, can_subset=True, pool=GPU_POOL)
    def features(context: dg.AssetExecutionContext, workbench: dg.ResourceParam[Workbench]) -> Iterator[Any]:
        selected = [spec.key.path[1] for spec in specs if spec.key in context.selected_asset_keys]
        with workbench.step():
            present = [name for name in selected if name in workbench.snapshot.features_of(dataset)]
            reports = workbench.features(dataset, present)
            metadata = [_metadata(workbench.snapshot, report) for report in reports]
        for report, own in zip(reports, metadata, strict=True):
            if report.failures:
                context.log.warning(f"{dataset}/{report.feature}: {failure_lines(report.failures)}")
            yield dg.MaterializeResult(
                asset_key=[dataset, report.feature], data_version=dg.DataVersion(report.version), metadata=own
            )
        # Their column was removed after the UI loaded its graph. With no result, the models would be skipped.
        for name in sorted(set(selected) - set(present)):
            note = "The dataset no longer has this feature."
            yield dg.MaterializeResult(asset_key=[dataset, name], metadata={"note": note})

    return features


def _metadata(snapshot: Snapshot, report: FeatureReport) -> dict[str, Any]:
    dataset, feature = report.dataset, report.feature
    metadata: dict[str, Any] = report.counts()
    if report.computed:
        metadata["computing_s"] = round(report.computing_s, 2)
        metadata["samples_per_s"] = round(report.computed / report.computing_s, 2)
    metadata |= failure_metadata(report.failures)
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
