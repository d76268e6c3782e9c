"""Bringing a dataset's samples and features up to date."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from affectline.config.project_file import ProjectFile
from affectline.errors import AffectlineError
from affectline.extraction.feature_index import FeatureIndex, SampleStatus
from affectline.extraction.feature_state import FeatureSummary
from affectline.extraction.missing_media import require_media_named, require_media_readable
from affectline.extraction.state import ProjectState
from affectline.progress import Progress, no_progress
from affectline.runners.contract import Job, Runner
from affectline.samples import Sample
from affectline.store.layout import scan_index_name

# A feature's index before anything is computed, and the job that fills its gaps.
PlannedJob = tuple[FeatureIndex, Job]


@dataclass(frozen=True)
class JobResult:
    """A feature's index after its job, how many rows are new, and how long the jobs of its step took."""

    index: FeatureIndex
    computed: int
    computing_s: float


@dataclass(frozen=True)
class FeatureOutcome:
    """What a run did about one feature of one dataset."""

    dataset: str
    feature: str
    # The four counts add up to the dataset's size. Of samples with equal content, one is computed.
    computed: int
    cached: int
    absent: int
    failed: int
    # id -> the file and the cause
    failures: dict[str, str]
    fingerprint: str
    # Changes exactly when some sample's features or state do.
    version: str
    # Spent on the missing keys, the model's loading included. Features that share their passes share it.
    computing_s: float

    @classmethod
    def of(
        cls,
        dataset: str,
        feature: str,
        fingerprint: str,
        summary: FeatureSummary,
        result: JobResult | None = None,
    ) -> "FeatureOutcome":
        computed, seconds = (result.computed, result.computing_s) if result else (0, 0.0)
        counts = computed, summary.stored - computed, summary.absent, summary.failed
        return cls(dataset, feature, *counts, summary.failures, fingerprint, summary.version, seconds)

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("computed", "cached", "absent", "failed")}


def feature_groups(file: ProjectFile, features: Iterable[str]) -> list[list[str]]:
    """Groups features in the order of computing. Those of pictures are one group, and those of sound."""

    def depth(name: str) -> int:
        upstream = file.extractor(name).upstream
        return depth(upstream) + 1 if upstream in names else 0

    names = list(features)
    pictures = [name for name in names if file.extractor(name).reads_pictures]
    sounds = [name for name in names if file.extractor(name).reads_sound]
    others = sorted((name for name in names if name not in (*pictures, *sounds)), key=depth)
    return list(filter(None, [pictures, sounds, *([name] for name in others)]))


def _raise(feature: str, error: Exception) -> None:
    raise error


@dataclass
class Updater:
    """Computes the features that the store lacks, and saves the indexes that name them.

    A run calls `update_samples` and `update_features`. Shards and `predict`, which save no index, call
    `make_job`, and `compute_each` or `compute`.
    """

    # The latest: each step puts a new one here.
    state: ProjectState
    runner: Runner
    retry_failed: bool = False
    progress: Progress = no_progress

    def update_samples(self, dataset: str) -> str:
        """Saves the dataset's samples, and returns their version."""
        current = self.state.dataset(dataset)
        if current.summary is None or current.was_edited():
            current = current.read(partial(self._scan_files, dataset))
            require_media_named(current)
            self.state = self.state.with_dataset(current := current.save())
        return current.version

    def update_features(
        self, dataset: str, features: Sequence[str], on_error: Callable[[str, Exception], None] = _raise
    ) -> list[FeatureOutcome]:
        """Computes and saves the features of one of the `feature_groups`.

        A feature that cannot be computed has no outcome. If `on_error` returns, the others go on.
        """

        def plan(name: str) -> PlannedJob:
            feature = self.state.feature(dataset, name)
            upstream = feature.upstream.complete_index() if feature.upstream else None
            planned = self.make_job(name, feature.dataset.samples, upstream)
            require_media_readable(feature.dataset, name, planned[0])
            return planned

        reports: dict[str, FeatureOutcome | None] = {}
        for name in features:
            try:
                reports[name] = self._unchanged(dataset, name)
            except Exception as error:
                on_error(name, error)
        for name, result in self.compute_each(dataset, [name for name in reports if not reports[name]], plan):
            if isinstance(result, Exception):
                on_error(name, result)
                continue
            self.state = self.state.with_feature(
                feature := self.state.feature(dataset, name).save(result.index)
            )
            assert feature.summary is not None
            reports[name] = FeatureOutcome.of(
                dataset, name, result.index.cache.fingerprint, feature.summary, result
            )
        return list(filter(None, reports.values()))

    def compute_each(
        self, title: str, features: Sequence[str], plan: Callable[[str], PlannedJob]
    ) -> Iterator[tuple[str, JobResult | Exception]]:
        """Plans and computes one step's features, and yields each one's result or error.

        A runner does not say which feature an error came from, so after one each feature is tried alone.
        """
        planned = {}
        for name in features:
            try:
                planned[name] = plan(name)
            except Exception as error:
                yield name, error
        results: Mapping[str, JobResult | Exception] = {}
        try:
            results = self.compute(title, planned)
        except Exception as error:
            busy = [name for name, (_, job) in planned.items() if job.missing] or list(planned)
            if len(busy) == 1:
                results = {busy[0]: error}
        yield from results.items()
        for name in planned:
            if name not in results:
                yield from self.compute_each(title, [name], plan)

    def make_job(
        self,
        feature: str,
        samples: Sequence[Sample],
        upstream: FeatureIndex | None = None,
        ids: Collection[str] | None = None,
    ) -> PlannedJob:
        """Returns the index and the job for the samples, or those with these `ids`. May download weights."""
        indexer, extractor = self.state.indexer, self.state.file.extractor(feature)
        hashed = indexer.hash_weights(extractor, download=True)
        index = indexer.index(extractor, indexer.cache(extractor, hashed.digest), samples, upstream, ids=ids)
        wanted: tuple[SampleStatus, ...] = ("pending", "failed") if self.retry_failed else ("pending",)
        return index, Job(extractor, hashed.weights, hashed.stamps, index.cache, index.to_compute(*wanted))

    def compute(self, title: str, planned: Mapping[str, PlannedJob]) -> dict[str, JobResult]:
        """Runs the jobs of one step, which share their passes over each file."""
        started_s, jobs, taken = time.monotonic(), {}, set[str]()
        for name, (_, job) in planned.items():
            # Features that differ only in name have the same keys.
            if missing := {key: job_input for key, job_input in job.missing.items() if key not in taken}:
                jobs[name] = replace(job, missing=missing)
                taken.update(missing)
        transient_failures: dict[Any, str] = {}
        if jobs:
            with self.progress(f"{title}/{'+'.join(jobs)}", len(taken)) as advance:
                transient_failures = self.runner.compute(list(jobs.values()), advance)
        seconds, results = time.monotonic() - started_s, {}
        for name, (index, job) in planned.items():
            if job.missing:
                entries = [
                    replace(entry, problem=transient_failures[entry.key])
                    if entry.key in transient_failures
                    else entry
                    for entry in index.entries
                ]
                index = FeatureIndex.look_up(job.cache, entries, writable=True)
            computed = sum(key in index.contents.stored for key in jobs[name].missing) if name in jobs else 0
            results[name] = JobResult(index, computed, seconds)
        return results

    def index_files(
        self, title: str, feature: str, files: Sequence[Sample], ids: Collection[str] | None = None
    ) -> FeatureIndex:
        """Computes what listing a dataset's samples needs to know of each whole file."""
        return self.compute(title, {feature: self.make_job(feature, files, ids=ids)})[feature].index

    def _scan_files(
        self, dataset: str, feature: str, files: Sequence[Sample]
    ) -> list[dict[str, Any] | AffectlineError]:
        index, extractor = self.index_files(dataset, feature, files), self.state.file.extractor(feature)
        self.state.indexer.save(dataset, scan_index_name(feature), extractor, index)
        return index.outcomes()

    def _unchanged(self, dataset: str, name: str) -> FeatureOutcome | None:
        """Returns the report of a feature that is as the last run left it, or else None."""
        indexer, feature = self.state.indexer, self.state.feature(dataset, name)
        cache = indexer.cache(
            feature.extractor, indexer.hash_weights(feature.extractor, download=True).digest
        )
        summary = feature.memoised_summary(cache)
        if summary is None or (self.retry_failed and summary.failures):
            return None
        self.state = self.state.with_feature(replace(feature, given_summary=summary))
        return FeatureOutcome.of(dataset, name, cache.fingerprint, summary)
