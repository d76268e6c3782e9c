"""The asset graph: samples -> features -> model -> scores -> report."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import dagster as dg

from affectline.errors import ProjectError
from affectline.freshness.snapshot import UNKNOWN_WEIGHTS, Snapshot
from affectline.store.keys import digest
from affectline_assets.checks import dataset_checks
from affectline_assets.dataset_assets import features_asset, samples_asset
from affectline_assets.report_asset import report_asset
from affectline_assets.task_assets import task_assets


def build_assets(snapshot: Snapshot, *, strict: bool = False) -> list[dg.AssetsDefinition]:
    """Unless `strict`, a wrong dataset or task gets fewer assets, which raise its error when materialized."""

    @cache
    def fingerprint(feature: str) -> str:
        extractor = snapshot.extractor(feature)
        try:
            # A whole run needs them all, and "unknown" would leave its assets looking out of date.
            weights_digest = snapshot.hashed_weights(extractor, download=strict).digest
        except ProjectError:
            # The graph must open without weights. Materializing downloads them, or says what is wrong.
            weights_digest = UNKNOWN_WEIGHTS
        return digest(extractor.recipe(weights_digest))

    tolerated = () if strict else (ProjectError,)
    features: dict[str, Sequence[str]] = dict.fromkeys(snapshot.file.datasets, ())
    inputs: dict[str, Sequence[tuple[str, str]]] = dict.fromkeys(snapshot.file.tasks, ())
    for dataset in features:
        with suppress(*tolerated):
            features[dataset] = snapshot.features_of(dataset)
    for name in inputs:
        with suppress(*tolerated):
            inputs[name] = snapshot.task_inputs(name)

    assets = []
    for dataset, own in features.items():
        assets.append(samples_asset(snapshot, dataset))
        assets += [
            features_asset(snapshot, dataset, {name: fingerprint(name) for name in step})
            for step in snapshot.steps(own)
        ]
        assets.append(dataset_checks(snapshot, dataset, own))
    versions = {spec.key: spec.code_version for asset in assets for spec in asset.specs}
    for name, task in snapshot.file.tasks.items():
        pairs = [(dataset, "samples") for dataset in task.datasets]
        for dataset, feature in inputs[name]:
            pairs += [(dataset, own) for own in (feature, snapshot.origin_of(dataset, feature)) if own]
        assets += task_assets(snapshot, name, {(key := dg.AssetKey(pair)): versions[key] for pair in pairs})
    return [*assets, report_asset([spec for asset in assets for spec in asset.specs])]
