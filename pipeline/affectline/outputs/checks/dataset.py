"""A dataset's checks. They read its indexes, and are worked out again only when one of those has changed."""

from dataclasses import asdict

from affectline.extraction.saved_index import SavedIndex
from affectline.extraction.state import ProjectState
from affectline.features.eda import EdaExtractor
from affectline.outputs.checks import features, splits
from affectline.outputs.checks.finding import Check, Finding, Verdict


def checks_of(state: ProjectState, name: str) -> list[Check]:
    """Returns the checks that apply to "samples" or to a feature."""
    if name == "samples":
        return [splits.DISTINCT_MEDIA, splits.DISTINCT_GROUPS]
    is_eda = isinstance(state.file.extractor(name), EdaExtractor)
    return [features.COVERAGE, features.FINITE, features.VARIED, *[features.SIGNAL_QUALITY] * is_eda]


def check_asset(state: ProjectState, dataset: str, name: str) -> list[Finding]:
    """Checks "samples" or a feature as the last run left it. Raises StaleError if no run has."""
    read = ["samples", *state.dataset(dataset).features] if name == "samples" else [name]
    versions = {index_name: state.file.indexes.current(dataset, index_name) for index_name in read}
    verdicts = state.memo.get_or_compute(
        f"checks/{dataset}/{name}",
        [versions, state.file.options.max_failed_percent],
        lambda: [asdict(verdict) for verdict in _verdicts(state, dataset, name)],
    )
    return [
        Finding.of(f"{dataset}/{name}", check, Verdict(**verdict))
        for check, verdict in zip(checks_of(state, name), verdicts, strict=True)
    ]


def _verdicts(state: ProjectState, dataset: str, name: str) -> list[Verdict]:
    """Runs the checks, in the order of `checks_of`."""
    saved, file = SavedIndex.of(state, dataset, name), state.file
    if name == "samples":
        indexes = (file.indexes.load(dataset, feature) for feature in state.dataset(dataset).features)
        return [
            splits.check_distinct_media(saved.index, filter(None, indexes)),
            splits.check_distinct_groups(saved.index),
        ]
    stored, absent, failed = map(saved.having, ("stored", "absent", "failed"))
    return [
        features.check_coverage(
            len(stored), len(absent), failed["id"].to_pylist(), file.options.max_failed_percent
        ),
        features.check_finite(saved),
        features.check_varied(saved, file.extractor(name).pooled_columns),
        *(
            [features.check_signal_quality(saved)]
            if features.SIGNAL_QUALITY in checks_of(state, name)
            else []
        ),
    ]
