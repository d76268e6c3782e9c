"""One feature of one dataset as it stands: which samples the cache has, and which it lacks."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from affectline.config.project_file import require_known
from affectline.extraction.dataset_state import DatasetState
from affectline.extraction.feature_index import MISSING, FeatureIndex
from affectline.features.contract import Extractor
from affectline.store.feature_cache import FeatureCache
from affectline.store.index import version_of


@dataclass(frozen=True)
class FeatureSummary:
    """What a run memoises of a feature's index, so that the next needs only one `stat` of each file."""

    version: str
    stored: int
    absent: int
    failed: int
    # id -> the file and the cause
    failures: dict[str, str]

    @classmethod
    def of(cls, index: FeatureIndex, version: str) -> "FeatureSummary":
        counts = index.counts()
        return cls(version, counts["stored"], counts["absent"], counts["failed"], index.failures())


@dataclass(frozen=True, eq=False)
class FeatureState:
    """One feature's index and version for one dataset. Each is worked out when first used, and then kept.

    While no input has changed, `summary` gives the counts and the version without making `index`.
    """

    dataset: DatasetState
    extractor: Extractor
    # The state of `extractor.upstream`, whether or not the dataset has that feature.
    declared_upstream: "FeatureState | None"
    # Set by a run, and then used in place of making the index or reading the memo.
    given_index: FeatureIndex | None = None
    given_summary: FeatureSummary | None = None

    @property
    def name(self) -> str:
        return self.extractor.name

    @property
    def upstream(self) -> "FeatureState | None":
        """The feature that this one reads in this dataset."""
        return self.declared_upstream if self.dataset.upstream_of(self.name) else None

    @cached_property
    def index(self) -> FeatureIndex:
        """Each sample's key and state. Making it hashes any new files, and downloads nothing."""
        dataset = self.dataset
        require_known(f"feature of '{dataset.name}' named", self.name, dataset.features)
        if self.given_index:
            return self.given_index
        upstream = self.upstream.index if self.upstream else None
        return dataset.indexer.index_as_reader(
            dataset.name, self.name, self.extractor, dataset.samples, upstream
        )

    def complete_index(self) -> FeatureIndex:
        """Returns the index, or raises StaleError if any sample is pending."""
        self.index.require_complete(f"{self.dataset.name}/{self.name}")
        return self.index

    @cached_property
    def summary(self) -> FeatureSummary | None:
        """What the last run memoised, if indexing again with this machine's weights would give the same."""
        return self.given_summary or self.memoised_summary(self.dataset.indexer.local_cache(self.extractor))

    @property
    def version(self) -> str:
        """A digest of the index. If no file has changed, it is known without making that."""
        return self.summary.version if self.summary else self.loaded_version

    @cached_property
    def loaded_version(self) -> str:
        """The version of `index`, which it makes. Unlike `version`, it shows a change after `summary`."""
        if self.given_index and self.given_summary:
            return self.given_summary.version
        return version_of(
            self.index.table(), self.dataset.indexer.provenance(self.extractor, self.index.cache)
        )

    def cache_stamp(self) -> str:
        """Returns a value that changes whenever rows are written to the feature's cache or removed.

        The index alone cannot show that, since a row that is computed again has the same key.
        """
        if index := self.given_index or vars(self).get("index"):
            return index.cache_stamp
        return self.dataset.indexer.local_cache(self.extractor).stamp()

    def memoised_summary(self, cache: FeatureCache) -> FeatureSummary | None:
        """Returns the last run's summary, if that run used this cache and nothing has changed since."""
        indexer, dataset = self.dataset.indexer, self.dataset.name
        version = indexer.file.indexes.current(dataset, self.name)
        value = indexer.memo.get(*self._memo_key(cache, cache.stamp(), version))
        if not value or (saved := indexer.file.indexes.load(dataset, self.name, ["path"])) is None:
            return None
        if _joined(map(indexer.stamp, saved["path"].drop_null().to_pylist())) != value["stamps"]:
            return None
        return FeatureSummary(**value["summary"])

    def save(self, index: FeatureIndex) -> "FeatureState":
        """Makes the index the project's current one, and returns the state that has it."""
        indexer = self.dataset.indexer
        summary = FeatureSummary.of(index, indexer.save(self.dataset.name, self.name, self.extractor, index))
        if not index.counts()["pending"] and (stamps := _lasting_stamps(index)):
            key = self._memo_key(index.cache, index.cache_stamp, summary.version)
            indexer.memo.put(*key, {"stamps": stamps, "summary": asdict(summary)})
        return replace(self, given_index=index, given_summary=summary)

    def _memo_key(self, cache: FeatureCache, cache_stamp: str, version: str | None) -> tuple[str, Any]:
        """Returns the summary's name in the memo, and all that must be unchanged for it to hold."""
        dataset = self.dataset
        inputs = [dataset.loaded_version if dataset.was_edited() else dataset.version]
        if upstream := self.upstream:
            is_indexed = "index" in vars(upstream)
            inputs += [upstream.loaded_version if is_indexed else upstream.version, upstream.cache_stamp()]
        provenance = dataset.indexer.provenance(self.extractor, cache)
        return f"{dataset.name}/{self.name}", [inputs, provenance, cache_stamp, version]


def _lasting_stamps(index: FeatureIndex) -> str | None:
    """Returns a digest of the files' stamps (see `Indexer.stamp`), or None if they do not fix the index."""
    stamps = []
    for entry in index.entries:
        # Further files may join those that are read together, and a failure that is not stored may pass.
        if (entry.source and entry.source.all_files) or entry.problem not in (None, MISSING):
            return None
        if entry.source and entry.source.path:
            stamps.append(entry.stamp or MISSING)
    return _joined(stamps)


def _joined(stamps: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(stamps).encode()).hexdigest()
