"""Where each sample of a dataset stands for one feature: its key, and what the store holds under it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from affectline.errors import AbsentModalityError, AffectlineError, BadInputError, StaleError
from affectline.extraction.last_run import LastRun
from affectline.features.contract import Extractor, Source
from affectline.runners.contract import Input
from affectline.samples import Sample
from affectline.store.feature_cache import CacheContents, FeatureCache
from affectline.store.hashes import FileHashes
from affectline.store.keys import digest

State = Literal["stored", "absent", "failed", "pending"]

INDEX_COLUMNS = ("id", "key", "state", "reason", "path", "sha256")
MISSING = "the file is missing; restore it, or correct its name in the dataset"


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    # None if the sample lacks the modality.
    source: Source | None = None
    # None also if its file could not be read.
    key: str | None = None
    sha256: str | None = None
    stamp: str | None = None
    # Why it has no key, or why its last computation failed without the store remembering.
    problem: str | None = None


def identify(
    samples: Sequence[Sample], extractor: Extractor, fingerprint: str, hashes: FileHashes, last_run: LastRun
) -> list[Entry]:
    entries = []
    for sample, source in zip(samples, extractor.sources(samples), strict=True):
        if source is None:
            entries.append(Entry(sample.id))
            continue
        if fault := sample.fault or source.fault:
            entries.append(Entry(sample.id, source, problem=fault))
            continue
        before = last_run.rows.get(sample.id, {})
        stamp = sha256 = None
        if source.path and before.get("sha256") and last_run.stands_in_for(source.path, before["path"]):
            sha256 = before["sha256"]
        elif source.path:
            try:
                stamp, sha256 = hashes.of_all(source.files)
            except (OSError, ValueError) as error:
                entries.append(Entry(sample.id, source, problem=_unreadable(error)))
                continue
        key = digest([fingerprint, sha256, source.details])
        entries.append(Entry(sample.id, source, key, sha256, stamp, last_run.failure(sample.id, key)))
    return entries


def _unreadable(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return MISSING
    return f"the file cannot be read ({getattr(error, 'strerror', None) or error}); check it and run again"


@dataclass(frozen=True)
class Survey:
    cache: FeatureCache
    # From before the contents were read, so that it cannot vouch for later ones.
    cache_stamp: str
    contents: CacheContents
    entries: Sequence[Entry]

    @classmethod
    def of(cls, cache: FeatureCache, entries: Sequence[Entry], *, writable: bool) -> "Survey":
        return cls(cache, cache.stamp(), cache.contents(writable=writable), entries)

    @cached_property
    def states(self) -> list[State]:
        return [self._state(entry) for entry in self.entries]

    def _state(self, entry: Entry) -> State:
        if entry.key in self.contents.stored:
            return "stored"
        if entry.source is None or entry.key in self.contents.absent:
            return "absent"
        return "failed" if self._cause(entry) else "pending"

    def _cause(self, entry: Entry) -> str | None:
        return self.contents.failed.get(entry.key or "") or entry.problem

    def counts(self) -> Counter[State]:
        return Counter(self.states)

    def having(self, *states: State) -> list[Entry]:
        return [entry for entry, state in zip(self.entries, self.states, strict=True) if state in states]

    def stored_keys(self) -> dict[str, str]:
        """id -> key, in sample order."""
        return {entry.id: entry.key for entry in self.having("stored") if entry.key}

    def require_complete(self, title: str) -> None:
        if pending := self.having("pending"):
            raise StaleError(
                f"{title} is not up to date: {len(pending):,} of {len(self.entries):,} samples, such as "
                f"'{pending[0].id}', have not been computed from the present files and settings. "
                "Run `affectline run`."
            )

    def after(self, origin: "Survey") -> "Survey":
        """With the samples that are pending or failed in `origin` being so here as well."""
        blocked = {
            entry.id: Entry(entry.id, entry.source, problem=origin._cause(entry))
            for entry in origin.having("pending", "failed")
        }
        return replace(self, entries=[blocked.get(entry.id, entry) for entry in self.entries])

    def rows(self, columns: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """id -> its stored row, as Python values."""
        if not (keys := self.stored_keys()):
            return {}
        return dict(zip(keys, self.contents.read(list(keys.values()), columns).to_pylist(), strict=True))

    def outcomes(self) -> list[dict[str, Any] | AffectlineError]:
        """For each sample of a complete survey, its row or why it has none."""
        rows, outcomes = self.rows(), list[dict[str, Any] | AffectlineError]()
        for entry, state in zip(self.entries, self.states, strict=True):
            if state == "absent":
                outcomes.append(AbsentModalityError(self.contents.absent.get(entry.key or "", "")))
            else:
                outcomes.append(rows[entry.id] if state == "stored" else BadInputError(self._cause(entry)))
        return outcomes

    def inputs(self, *states: State) -> dict[str, Input]:
        """One input for each distinct key among the samples in these states."""
        return {
            entry.key: Input(entry.source, entry.stamp)
            for entry in self.having(*states)
            if entry.key and entry.source
        }

    def failures(self) -> dict[str, str]:
        """id -> the file and the cause."""
        return {
            entry.id: f"{entry.source.path or 'text'}: {self._cause(entry)}"
            for entry in self.having("failed")
            if entry.source
        }

    def index(self) -> pa.Table:
        rows = [
            (
                entry.id,
                entry.key,
                state,
                self._cause(entry) if state == "failed" else None,
                str(entry.source.path) if entry.source and entry.source.path else None,
                entry.sha256,
            )
            for entry, state in zip(self.entries, self.states, strict=True)
        ]
        return pa.table(
            {name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(INDEX_COLUMNS)}
        )
