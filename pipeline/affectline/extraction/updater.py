"""Bringing a dataset's samples and features up to date."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from affectline.errors import AffectlineError
from affectline.extraction.last_run import LastRun
from affectline.extraction.ledger import Standing
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import State, Survey
from affectline.extraction.vanished import require_media_named, require_media_readable
from affectline.progress import Progress, no_progress
from affectline.runners.contract import Job, Runner
from affectline.samples import Sample
from affectline.store.feature_cache import FeatureCache
from affectline.store.layout import analysis_index


@dataclass(frozen=True)
class FeatureReport:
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

    def counts(self) -> dict[str, int]:
        return {
            "computed": self.computed,
            "cached": self.cached,
            "absent": self.absent,
            "failed": self.failed,
        }


@dataclass(frozen=True)
class Updater:
    """A run calls `samples` and `features`. Shards and predictions build on their steps, which follow."""

    snapshot: Snapshot
    runner: Runner
    retry_failed: bool = False
    progress: Progress = no_progress

    def samples(self, dataset: str) -> str:
        """Record the dataset's samples, and return the digest of their content."""
        if (listing := self.snapshot.ledger.listing(dataset)) is None:
            samples = self.snapshot.read_samples(dataset, partial(self.analyse_files, dataset))
            require_media_named(self.snapshot, dataset, samples)
            listing = self.snapshot.ledger.record_samples(dataset)
        return listing.version

    def features(self, dataset: str, features: Sequence[str]) -> list[FeatureReport]:
        """Features that are named together share their passes over each file."""
        work, reports = {}, {}
        for feature in features:
            if report := self.unchanged(dataset, feature):
                reports[feature] = report
                continue
            survey, job = self.plan(feature, self.snapshot.samples_for(dataset, feature, complete=True))
            require_media_readable(self.snapshot, dataset, survey)
            work[feature] = survey, job
        started_s = time.monotonic()
        surveys = self.compute(dataset, work)
        computing_s = time.monotonic() - started_s
        for feature, survey in surveys.items():
            survey = self.snapshot.surveys[dataset, feature] = self.snapshot.with_origins(dataset, survey)
            computed = sum(key in survey.contents.stored for key in work[feature][1].missing)
            standing = self.snapshot.ledger.sum_up(dataset, survey, self.record(dataset, feature, survey))
            reports[feature] = _report(dataset, survey.cache, standing, computed, computing_s)
        return [reports[feature] for feature in features]

    def unchanged(self, dataset: str, feature: str) -> FeatureReport | None:
        """None unless the last run's receipt still holds."""
        extractor = self.snapshot.extractor(feature)
        weights_digest = self.snapshot.hashed_weights(extractor, download=True).digest
        cache = FeatureCache(self.snapshot.file.store, extractor.recipe(weights_digest))
        standing = self.snapshot.ledger.standing(dataset, cache)
        if standing is None or (self.retry_failed and standing.failures):
            return None
        return _report(dataset, cache, standing)

    def analyse_files(
        self, dataset: str, name: str, files: Sequence[Sample]
    ) -> list[dict[str, Any] | AffectlineError]:
        """What listing a dataset's samples needs to know of each whole file."""
        if not files:
            return []
        survey = self.compute(dataset, {name: self.plan(name, files)})[name]
        self.record(dataset, analysis_index(name), survey)
        return survey.outcomes()

    def plan(self, name: str, samples: Sequence[Sample]) -> tuple[Survey, Job]:
        """Downloads the weights if need be."""
        extractor = self.snapshot.extractor(name)
        hashed = self.snapshot.hashed_weights(extractor, download=True)
        survey = self.snapshot.take_survey(name, samples, hashed.digest, LastRun())
        wanted: tuple[State, ...] = ("pending", "failed") if self.retry_failed else ("pending",)
        return survey, Job(extractor, hashed.weights, hashed.stamps, survey.cache, survey.inputs(*wanted))

    def compute(self, dataset: str, work: Mapping[str, tuple[Survey, Job]]) -> dict[str, Survey]:
        """Returns each feature's survey as it is afterwards."""
        surveys = {name: survey for name, (survey, _) in work.items()}
        if not (jobs := {name: job for name, (_, job) in work.items() if job.missing}):
            return surveys
        total = sum(len(job.missing) for job in jobs.values())
        with self.progress(f"{dataset}/{'+'.join(jobs)}", total) as advance:
            transient_failures = self.runner.compute(list(jobs.values()), advance)
        for name, job in jobs.items():
            entries = [
                replace(entry, problem=transient_failures[entry.key])
                if entry.key in transient_failures
                else entry
                for entry in surveys[name].entries
            ]
            surveys[name] = Survey.of(job.cache, entries, writable=True)
        return surveys

    def record(self, dataset: str, index: str, survey: Survey) -> str:
        return self.snapshot.ledger.record(dataset, index, survey)


def _report(
    dataset: str, cache: FeatureCache, standing: Standing, computed: int = 0, computing_s: float = 0.0
) -> FeatureReport:
    return FeatureReport(
        dataset=dataset,
        feature=cache.recipe["feature"],
        computed=computed,
        cached=standing.stored - computed,
        absent=standing.absent,
        failed=standing.failed,
        failures=standing.failures,
        fingerprint=cache.fingerprint,
        version=standing.version,
        computing_s=computing_s,
    )
