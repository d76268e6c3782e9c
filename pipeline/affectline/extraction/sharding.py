"""Computing one shard of a project's features. It writes parts only: indexes describe whole datasets."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from affectline.errors import AffectlineError
from affectline.extraction.selection import select
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import Survey
from affectline.extraction.updater import FeatureReport, Updater
from affectline.runners.contract import Job
from affectline.runners.shards import Shard
from affectline.samples import Sample

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _PartialUpdater(Updater):
    # feature -> the ids that it is computed for
    own: Mapping[str, set[str]]

    def plan(self, name: str, samples: Sequence[Sample]) -> tuple[Survey, Job]:
        own, sources = self.own[name], self.snapshot.extractor(name).sources(samples)
        # Other shards' files are not even hashed. Their lines of text stay, as the context of this one's.
        kept = [
            sample
            for sample, source in zip(samples, sources, strict=True)
            if sample.id in own or not (source and source.path)
        ]
        survey, job = super().plan(name, kept)
        entries = [entry for entry in survey.entries if entry.id in own]
        missing = {key: job.missing[key] for entry in entries if (key := entry.key or "") in job.missing}
        return replace(survey, entries=entries), replace(job, missing=missing)

    def unchanged(self, dataset: str, feature: str) -> None:
        return None

    def record(self, dataset: str, index: str, survey: Survey) -> str:
        return ""


def update_shard(
    update: Updater, shard: Shard, only: Sequence[str]
) -> Iterator[FeatureReport | AffectlineError]:
    """The reports count the shard's own samples. An error stops only its own step and those that need it."""
    snapshot = update.snapshot
    for dataset, features in select(snapshot, only).features.items():
        try:
            snapshot.read_samples(dataset, partial(_analyse, update, shard, dataset))
        except AffectlineError as error:
            yield error
            continue
        done: set[str | None] = {None}
        for step in _steps(snapshot, dataset, features):
            if snapshot.origin_of(dataset, step[0]) in done:
                own = {feature: _own(snapshot, shard, dataset, feature) for feature in step}
                try:
                    yield from _limited(update, own).features(dataset, step)
                    done.update(step)
                except AffectlineError as error:
                    yield error


def _limited(update: Updater, own: Mapping[str, set[str]]) -> _PartialUpdater:
    return _PartialUpdater(**vars(update), own=own)


def _own(snapshot: Snapshot, shard: Shard, dataset: str, feature: str) -> set[str]:
    """The text of a transcribed sample belongs to the shard that has its transcript."""
    samples = snapshot.samples(dataset)
    own = shard.own(samples, snapshot.extractor(feature).sources(samples))
    if (origin := snapshot.origin_of(dataset, feature)) is None:
        return own
    sources = snapshot.extractor(origin).sources(samples)
    transcribed = {sample.id for sample, source in zip(samples, sources, strict=True) if source}
    return (own - transcribed) | (shard.own(samples, sources) & transcribed)


def _analyse(
    update: Updater, shard: Shard, dataset: str, name: str, files: Sequence[Sample]
) -> list[dict[str, Any] | AffectlineError]:
    """Listing the samples needs every file's. A shard begins with its own, then fills the gaps."""
    sources = update.snapshot.extractor(name).sources(files)
    holders = min(shard.count, len(files))
    for turn in range(holders):
        own = replace(shard, number=(shard.number + turn) % holders).own(files, sources)
        _limited(update, {name: own}).analyse_files(dataset, name, files)
    whole = _limited(replace(update, retry_failed=False), {name: {file.id for file in files}})
    return whole.analyse_files(dataset, name, files)


def _steps(snapshot: Snapshot, dataset: str, features: Sequence[str]) -> list[list[str]]:
    own = []
    for name in features:
        if snapshot.origin_of(dataset, name) and getattr(snapshot.extractor(name), "context", None):
            title = f"{dataset}/{name}"
            logger.warning("%s has other shards' transcripts as its context. A plain run computes it.", title)
        else:
            own.append(name)
    return snapshot.steps(own)
