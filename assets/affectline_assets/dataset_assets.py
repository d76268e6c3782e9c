"""A dataset's assets: its samples, and its features."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from affectline.extraction.state import ProjectState
from affectline.extraction.updater import FeatureOutcome
from affectline.outputs.report.previews import feature_preview
from affectline.store.keys import digest
from affectline_assets.metadata import column_schema, failure_lines, failure_metadata, previews
from affectline_assets.names import NETWORK_POOL, key_and_group, step_name
from affectline_assets.project_run import ProjectRun


def samples_asset(state: ProjectState, dataset: str) -> dg.AssetsDefinition:
    @dg.asset(
        **key_and_group(dataset, "samples"),
        description="One row per sample, read from the dataset's files.",
        code_version=digest(state.dataset(dataset).changed_settings),
        kinds={"parquet"},
    )
    def samples(run: dg.ResourceParam[ProjectRun]) -> dg.MaterializeResult[None]:
        with run.recording_errors():
            version = run.updater.update_samples(dataset)
            metadata = {
                "dagster/row_count": run.state.dataset(dataset).sample_count,
                **column_schema(run.state, dataset, "samples", version),
            }
        return dg.MaterializeResult(data_version=dg.DataVersion(version), metadata=metadata)

    return samples


def features_asset(
    state: ProjectState, dataset: str, upstreams: Mapping[str, str | None]
) -> dg.AssetsDefinition:
    """Defines one step for features that share their passes over the files."""
    specs = [
        dg.AssetSpec(
            **key_and_group(dataset, name),
            deps=[dg.AssetKey([dataset, dependency]) for dependency in ("samples", upstream) if dependency],
            description=state.file.extractor(name).description,
            # Without the weights, which can arrive or change while the definitions stay loaded.
            code_version=digest(state.file.extractor(name).recipe(None)),
            kinds={"parquet", *["pytorch"] * bool(state.file.extractor(name).weight_names())},
            skippable=True,
        )
        for name, upstream in upstreams.items()
    ]

    @dg.multi_asset(name=step_name(dataset, *upstreams), specs=specs, can_subset=True, pool=NETWORK_POOL)
    def features(context: dg.AssetExecutionContext, run: dg.ResourceParam[ProjectRun]) -> Iterator[Any]:
        selected = [spec.key.path[1] for spec in specs if spec.key in context.selected_asset_keys]
        with run.recording_errors():
            present = [name for name in selected if name in run.state.dataset(dataset).features]
            reports = run.update_features(dataset, present)
            metadata = [_metadata(run.state, report) for report in reports]
        for report, report_metadata in zip(reports, metadata, strict=True):
            if report.failures:
                context.log.warning(f"{dataset}/{report.feature}: {failure_lines(report.failures)}")
            yield dg.MaterializeResult(
                asset_key=[dataset, report.feature],
                data_version=dg.DataVersion(report.version),
                metadata=report_metadata,
            )
        # Their column was removed after the UI loaded its graph. With no result, the models would be skipped.
        for name in sorted(set(selected) - set(present)):
            note = "The dataset no longer has this feature."
            yield dg.MaterializeResult(asset_key=[dataset, name], metadata={"note": note})

    return features


def _metadata(state: ProjectState, report: FeatureOutcome) -> dict[str, Any]:
    dataset, feature = report.dataset, report.feature
    metadata: dict[str, Any] = report.counts()
    if report.computed:
        metadata["computing_s"] = round(report.computing_s, 2)
        metadata["samples_per_s"] = round(report.computed / report.computing_s, 2)
    metadata |= failure_metadata(report.failures)
    if preview := feature_preview(state, dataset, feature):
        metadata |= previews(state, f"{dataset}/{feature}", [preview])
    metadata["fingerprint"] = report.fingerprint
    metadata["dagster/row_count"] = report.computed + report.cached
    metadata |= column_schema(
        state, dataset, feature, [report.fingerprint, bool(report.computed + report.cached)]
    )
    # The run's own settings: the UI keeps the definitions that it loaded before an edit.
    settings = state.file.extractor(feature).model_dump(mode="json", exclude_none=True)
    # As text, or each number would get a plot.
    return metadata | {"settings": dg.MetadataValue.json(settings)}
