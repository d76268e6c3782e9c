"""Recording what a run found, and telling for one `stat` of each file that it still holds."""

import hashlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from affectline.extraction.survey import MISSING, Survey
from affectline.formats.tables.rows import MAX_BYTES
from affectline.samples import samples_table
from affectline.store.feature_cache import FeatureCache
from affectline.store.hashes import stamp_of
from affectline.store.index import version_of
from affectline.store.keys import digest

if TYPE_CHECKING:
    from affectline.extraction.snapshot import Snapshot

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    """A dataset's samples in brief."""

    version: str
    count: int
    features: Sequence[str]
    # What reading the dataset warned of.
    warnings: Sequence[str]


@dataclass(frozen=True)
class Standing:
    """A feature's survey in brief."""

    version: str
    stored: int
    absent: int
    failed: int
    # id -> the file and the cause
    failures: dict[str, str]


class Ledger:
    """A receipt counts only while the index that it sums up is the project's current one."""

    def __init__(self, snapshot: "Snapshot") -> None:
        self._snapshot = snapshot
        self._indexes, self._receipts = snapshot.indexes, snapshot.receipts
        self._looks: dict[str, str | None] = {}
        self._listings: dict[str, Listing | None] = {}
        self._warnings: dict[str, list[str]] = {}
        self._versions: dict[tuple[str, str], str] = {}
        # A dataset's features mostly read the same files.
        self._stamps: dict[str, str] = {}

    def version(self, dataset: str, name: str) -> str:
        if name == "samples" and (listing := self.listing(dataset)):
            return listing.version
        if (dataset, name) not in self._versions:
            if name == "samples":
                version = version_of(*self._samples_index(dataset))
            elif standing := self.standing(dataset, self._snapshot.local_cache(name)):
                version = standing.version
            else:
                version = self.version_as_read(dataset, name)
            self._versions[dataset, name] = version
        return self._versions[dataset, name]

    def version_as_read(self, dataset: str, name: str) -> str:
        """Of the samples or the survey that the snapshot holds, which may be later than a receipt's."""
        if name == "samples":
            self._snapshot.samples(dataset)
            return self.version(dataset, name)
        survey = self._snapshot.survey(dataset, name)
        return version_of(survey.index(), self._provenance(survey.cache))

    def rows_stamp(self, dataset: str, feature: str) -> str:
        """For what is keyed by a feature's values: a row that is computed again keeps only its key."""
        survey = self._snapshot.surveys.get((dataset, feature))
        return survey.cache_stamp if survey else self._snapshot.local_cache(feature).stamp()

    def look(self, dataset: str) -> str | None:
        """A digest of the dataset's tables as they were when first asked for. None if it is unknown."""
        if dataset not in self._looks:
            self._looks[dataset] = self._look_now(dataset)
        return self._looks[dataset]

    def forget_if_edited(self, dataset: str) -> None:
        """For after the samples are read: nothing that was recalled before an edit is about them."""
        if self.look(dataset) != self._look_now(dataset):
            self._looks[dataset] = self._listings[dataset] = None
            self._versions = {pair: own for pair, own in self._versions.items() if pair[0] != dataset}

    def listing(self, dataset: str) -> Listing | None:
        """What was last recorded of the samples, if reading them again would give the same."""
        if dataset not in self._listings:
            value = self._receipts.recall(*self._listing_receipt(dataset)) if self.look(dataset) else None
            whole = value and self._indexes.load(dataset, "samples", ["id"]) is not None
            self._listings[dataset] = Listing(**value) if value and whole else None
            for warning in value["warnings"] if value and whole else ():
                logger.warning("%s", warning)
        return self._listings[dataset]

    @contextmanager
    def noting_warnings(self, dataset: str) -> Iterator[None]:
        """For while the samples are read, so that a run which only recalls them warns as well."""
        heard = BufferingHandler(sys.maxsize)
        heard.setLevel(logging.WARNING)
        logging.getLogger("affectline").addHandler(heard)
        try:
            yield
        finally:
            logging.getLogger("affectline").removeHandler(heard)
        self._warnings[dataset] = [record.getMessage() for record in heard.buffer]

    def record_samples(self, dataset: str) -> Listing:
        table, provenance = self._samples_index(dataset)
        version = self._indexes.save(dataset, "samples", table, provenance)
        features, warnings = self._snapshot.features_of(dataset), self._warnings.get(dataset, [])
        self._listings[dataset] = listing = Listing(version, len(table), features, warnings)
        if self.look(dataset):
            self._receipts.keep(*self._listing_receipt(dataset), asdict(listing))
        return listing

    def standing(self, dataset: str, cache: FeatureCache) -> Standing | None:
        """What was last recorded of a feature, if a survey would find the same."""
        feature = cache.recipe["feature"]
        version = self._indexes.current(dataset, feature)
        value = self._receipts.recall(*self._standing_receipt(dataset, cache, cache.stamp(), version))
        if not value or (index := self._indexes.load(dataset, feature, ["path"])) is None:
            return None
        if _joined(map(self._stamp, index["path"].drop_null().to_pylist())) != value["stamps"]:
            return None
        self._versions[dataset, feature] = value["standing"]["version"]
        return Standing(**value["standing"])

    def record(self, dataset: str, index: str, survey: Survey) -> str:
        """Make a survey the project's current index of this name, and return its version."""
        return self._indexes.save(dataset, index, survey.index(), self._provenance(survey.cache))

    def sum_up(self, dataset: str, survey: Survey, version: str) -> Standing:
        """Of a feature's survey that has been recorded as `version`. A shard records none."""
        counts = survey.counts()
        standing = Standing(version, counts["stored"], counts["absent"], counts["failed"], survey.failures())
        self._versions[dataset, survey.cache.recipe["feature"]] = version
        if version and not counts["pending"] and (stamps := _lasting_stamps(survey)):
            receipt = self._standing_receipt(dataset, survey.cache, survey.cache_stamp, version)
            self._receipts.keep(*receipt, {"stamps": stamps, "standing": asdict(standing)})
        return standing

    def _look_now(self, dataset: str) -> str | None:
        file = self._snapshot.file
        try:
            paths = file.datasets[dataset].inputs(file.root)
            # A table's own link is not followed to find its media.
            seen = [[str(path.parent.resolve() / path.name), _content(path)] for path in paths or ()]
        except (OSError, ValueError, RuntimeError):
            # Reading the dataset says what is wrong.
            return None
        # A cell may start with ~/.
        return digest([seen, os.environ.get("HOME")]) if seen else None

    def _samples_index(self, dataset: str) -> tuple[pa.Table, dict[str, Any]]:
        provenance = {"dataset": self._snapshot.dataset_settings(dataset)}
        return samples_table(self._snapshot.samples(dataset)), provenance

    def _provenance(self, cache: FeatureCache) -> dict[str, Any]:
        return {
            "fingerprint": cache.fingerprint,
            "recipe": cache.recipe,
            "model": self._snapshot.extractor(cache.recipe["feature"]).weight_names(),
            "root": str(self._snapshot.file.root),
        }

    def _listing_receipt(self, dataset: str) -> tuple[str, Any]:
        settings = self._snapshot.file.datasets[dataset].model_dump(mode="json")
        return f"{dataset}/samples", [settings, self.look(dataset), self._indexes.current(dataset, "samples")]

    def _standing_receipt(
        self, dataset: str, cache: FeatureCache, cache_stamp: str, version: str | None
    ) -> tuple[str, Any]:
        feature = cache.recipe["feature"]
        versions = [self.version(dataset, "samples")]
        if origin := self._snapshot.origin_of(dataset, feature):
            versions += [self.version(dataset, origin), self.rows_stamp(dataset, origin)]
        return f"{dataset}/{feature}", [versions, self._provenance(cache), cache_stamp, version]

    def _stamp(self, path: str) -> str:
        if (stamp := self._stamps.get(path)) is None:
            try:
                stamp = stamp_of(path)
            except (OSError, ValueError) as error:
                stamp = MISSING if isinstance(error, FileNotFoundError) else "unreadable"
            self._stamps[path] = stamp
        return stamp


def _content(path: Path) -> Any:
    if path.is_dir():
        with os.scandir(path) as entries:
            return {own.name: _content(path / own.name) if own.is_dir() else own.is_file() for own in entries}
    if not path.is_file():
        return None
    with path.open("rb") as file:
        # A longer table is refused when it is read.
        return hashlib.sha256(file.read(min(path.stat().st_size, MAX_BYTES + 1))).hexdigest()


def _lasting_stamps(survey: Survey) -> str | None:
    """None where a later survey might differ although none of these files has changed."""
    stamps = []
    for entry in survey.entries:
        # Further files may join those that are read together, and a failure that is not stored may pass.
        if (entry.source and entry.source.parts) or entry.problem not in (None, MISSING):
            return None
        if entry.source and entry.source.path:
            stamps.append(entry.stamp or MISSING)
    return _joined(stamps)


def _joined(stamps: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(stamps).encode()).hexdigest()
