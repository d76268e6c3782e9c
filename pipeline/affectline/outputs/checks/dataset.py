"""A dataset's checks. They read its indexes, and are worked out again only when one of those has changed."""

from dataclasses import asdict

from affectline.extraction.recorded import Recorded
from affectline.extraction.snapshot import Snapshot
from affectline.features.eda import EdaExtractor
from affectline.outputs.checks import features, splits
from affectline.outputs.checks.finding import Check, Finding, Verdict


def checks_of(snapshot: Snapshot, name: str) -> list[Check]:
    """For "samples" or a feature."""
    if name == "samples":
        return [splits.DISTINCT_MEDIA, splits.DISTINCT_GROUPS]
    is_eda = isinstance(snapshot.extractor(name), EdaExtractor)
    return [features.COVERAGE, features.FINITE, features.VARIED, *[features.SIGNAL_QUALITY] * is_eda]


def check_asset(snapshot: Snapshot, dataset: str, name: str) -> list[Finding]:
    """Of "samples" or a feature as the last run left it. Raises StaleError if none has."""
    read = ["samples", *snapshot.features_of(dataset)] if name == "samples" else [name]
    versions = {own: snapshot.indexes.current(dataset, own) for own in read}
    verdicts = snapshot.receipts.remember(
        f"checks/{dataset}/{name}",
        [versions, snapshot.file.options.max_failed_percent],
        lambda: [asdict(verdict) for verdict in _verdicts(snapshot, dataset, name)],
    )
    return [
        Finding.of(f"{dataset}/{name}", check, Verdict(**verdict))
        for check, verdict in zip(checks_of(snapshot, name), verdicts, strict=True)
    ]


def _verdicts(snapshot: Snapshot, dataset: str, name: str) -> list[Verdict]:
    recorded = Recorded.of(snapshot, dataset, name)

    def judge(check: Check) -> Verdict:
        match check:
            case splits.DISTINCT_MEDIA:
                indexes = (snapshot.indexes.load(dataset, own) for own in snapshot.features_of(dataset))
                return splits.distinct_media(recorded.index, filter(None, indexes))
            case splits.DISTINCT_GROUPS:
                return splits.distinct_groups(recorded.index)
            case features.COVERAGE:
                stored, absent, failed = map(recorded.having, ("stored", "absent", "failed"))
                limit_percent = snapshot.file.options.max_failed_percent
                return features.coverage(len(stored), len(absent), failed["id"].to_pylist(), limit_percent)
            case features.FINITE:
                return features.finite(recorded)
            case features.VARIED:
                return features.varied(recorded, snapshot.extractor(name).summary_columns)
            case _:
                return features.signal_quality(recorded)

    return list(map(judge, checks_of(snapshot, name)))
