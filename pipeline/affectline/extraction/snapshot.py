"""A project's datasets, weights and store as they are at one moment. Each is looked at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from affectline.config.project_file import ProjectFile, require_known
from affectline.datasets.contract import Analyse
from affectline.errors import AffectlineError, ProjectError, did_you_mean
from affectline.extraction.last_run import LastRun
from affectline.extraction.ledger import Ledger
from affectline.extraction.left_behind import with_left_behind
from affectline.extraction.receipts import Receipts
from affectline.extraction.rechecks import rechecked
from affectline.extraction.survey import Survey, identify
from affectline.features.contract import Extractor
from affectline.features.decoders import sound_source
from affectline.features.kinds import ANALYSES, USUAL_FEATURES
from affectline.features.weights import Weights, WeightsMissingError, local_path
from affectline.samples import Sample, samples_from_table
from affectline.store.feature_cache import FeatureCache
from affectline.store.hashes import FileHashes
from affectline.store.layout import analysis_index
from affectline.store.parts import provenance_of

# No cache has this in its recipe, so every sample counts as pending.
UNKNOWN_WEIGHTS = "unknown"


@dataclass(frozen=True)
class HashedWeights:
    weights: Weights | None
    stamps: tuple[str, ...]
    digest: str | None


class Snapshot:
    def __init__(self, file: ProjectFile, *, writable: bool = False, recalls_media: bool = False) -> None:
        """Media that is not on this machine is as the last run saw it: for readers, and on request."""
        self.file = file
        self.indexes = file.indexes
        self.surveys: dict[tuple[str, str], Survey] = {}
        # dataset -> index -> what listing its samples has needed of whole files so far
        self.analyses: dict[str, dict[str, Survey]] = defaultdict(dict)
        # task -> what its last plan was made from, and that plan
        self.plans: dict[str, tuple[object, Any]] = {}
        self.receipts = Receipts(file.private.receipts, writable)
        self.ledger = Ledger(self)
        self.writable = writable
        self._recalls_media = recalls_media or not writable
        self._samples: dict[str, list[Sample]] = {}

    @cached_property
    def hashes(self) -> FileHashes:
        return FileHashes(self.file.store.file_hashes, writable=self.writable)

    @cached_property
    def model_hashes(self) -> FileHashes:
        return FileHashes(self.file.store.model_hashes, writable=self.writable)

    def version(self, dataset: str, name: str) -> str:
        """Of "samples" or a feature. It changes whenever their content does, and is quick if nothing has."""
        return self.ledger.version(dataset, name)

    def sample_count(self, dataset: str) -> int:
        listing = self.ledger.listing(dataset)
        return listing.count if listing else len(self.samples(dataset))

    def extractor(self, name: str) -> Extractor:
        return ANALYSES.get(name) or self.file.extractors[name]

    def samples(self, dataset: str) -> list[Sample]:
        """From the dataset's files, or as the last run saw them if those are not on this machine."""
        require_known("dataset", dataset, self.file.datasets)
        if dataset not in self._samples:
            settings, saved = self.file.datasets[dataset], partial(self.saved_samples, dataset)
            if not settings.is_here(self.file.root) and (table := saved()) is not None:
                self._samples[dataset] = samples_from_table(table)
            else:
                samples = self.read_samples(dataset, partial(self._recall_analysis, dataset))
                if self._recalls_media:
                    self._samples[dataset] = with_left_behind(settings, samples, saved)
        return self._samples[dataset]

    def saved_samples(self, dataset: str) -> pa.Table | None:
        """The last run's, if the dataset had the same settings then."""
        saved = self.indexes.load(dataset, "samples")
        same = saved is not None and provenance_of(saved.schema)["dataset"] == self.dataset_settings(dataset)
        return saved if same else None

    def read_samples(self, dataset: str, analyse: Analyse) -> list[Sample]:
        """From the dataset's files, which must be there."""
        settings = self.file.datasets[dataset]

        def spoken(samples: Sequence[Sample]) -> list[Sample]:
            return [replace(sample, language=settings.language) for sample in samples]

        if dataset not in self._samples or not settings.is_here(self.file.root):
            self.ledger.look(dataset)
            with self.ledger.noting_warnings(dataset):
                samples = settings.read(self.file.root, lambda name, files: analyse(name, spoken(files)))
            self._samples[dataset] = spoken(samples) if settings.language else samples
            self.ledger.forget_if_edited(dataset)
        return self._samples[dataset]

    def dataset_settings(self, dataset: str) -> dict[str, Any]:
        return self.file.datasets[dataset].model_dump(
            mode="json", exclude={"features"}, exclude_defaults=True
        )

    def features_of(self, dataset: str) -> tuple[str, ...]:
        require_known("dataset", dataset, self.file.datasets)
        if listing := self.ledger.listing(dataset):
            return tuple(listing.features)
        settings = self.file.datasets[dataset]
        if (named := settings.usual_features if settings.features is None else settings.features) is None:
            samples = self.samples(dataset)
            return tuple(
                name for name in USUAL_FEATURES if any(map(self.extractor(name).applies_to, samples))
            )
        features: tuple[str, ...] = tuple(dict.fromkeys(named))
        # Where some samples have text, a machine's guess fills the gaps only on request.
        if "text" in features and "transcript" not in features and settings.usual_features is None:
            samples = self.samples(dataset)
            if not any(sample.text for sample in samples) and any(map(sound_source, samples)):
                return ("transcript", *features)
        return features

    def steps(self, features: Sequence[str]) -> list[list[str]]:
        """In the order of computing. Those that read pictures share their passes, and so are one step."""
        pictures = [name for name in features if self.extractor(name).reads_pictures]
        return list(filter(None, [pictures, *([name] for name in features if name not in pictures)]))

    def origin_of(self, dataset: str, feature: str) -> str | None:
        """The feature that this one takes input from."""
        return "transcript" if feature == "text" and "transcript" in self.features_of(dataset) else None

    def samples_for(self, dataset: str, feature: str, *, complete: bool) -> list[Sample]:
        """The samples as a feature sees them: for `text`, with their transcripts."""
        samples = self.samples(dataset)
        if (origin := self.origin_of(dataset, feature)) is None:
            return samples
        survey = self.complete_survey(dataset, origin) if complete else self.survey(dataset, origin)
        texts = {id_: row["text"] for id_, row in survey.rows(["text"]).items()}
        return [
            replace(sample, text=texts[sample.id]) if sample.id in texts else sample for sample in samples
        ]

    def with_origins(self, dataset: str, survey: Survey) -> Survey:
        """A sample whose transcript failed, or is yet to come, must not pass for one without text."""
        if (origin := self.origin_of(dataset, survey.cache.recipe["feature"])) is None:
            return survey
        return survey.after(self.survey(dataset, origin))

    def task_inputs(self, name: str) -> list[tuple[str, str]]:
        """The (dataset, feature) pairs that a task learns from."""
        require_known("task", name, self.file.tasks)
        task = self.file.tasks[name]
        pairs = [
            (dataset, feature)
            for dataset in task.datasets
            for feature in self.features_of(dataset)
            if self.extractor(feature).summary_columns
        ]
        offered = dict.fromkeys(feature for _, feature in pairs)
        transcripts = []
        if task.model.reads_words:
            # It reads the words themselves, and no embedding of them.
            offered["text"] = None
            pairs = [pair for pair in pairs if pair[1] != "text"]
            if task.reads_words:
                transcripts = [(own, "transcript") for own in task.datasets if self.origin_of(own, "text")]
        for feature in task.features or ():
            if feature not in offered:
                raise ProjectError(
                    f"tasks.{name}.features: its datasets have no '{feature}' to learn from. "
                    + did_you_mean(feature, offered)
                )
        return [pair for pair in pairs if task.features is None or pair[1] in task.features] + transcripts

    def hashed_weights(self, extractor: Extractor, *, download: bool) -> HashedWeights:
        if (weights := extractor.find_weights(self.file.root, download=download)) is None:
            return HashedWeights(None, (), None)
        try:
            stamps, hashes = zip(*map(self.model_hashes.stamp_and_sha256, weights.files), strict=True)
        except OSError as error:
            raise ProjectError(f"{error.filename} cannot be read ({error.strerror}). Check it.") from error
        self.model_hashes.save()
        return HashedWeights(weights, stamps, weights.digest(hashes))

    def local_cache(self, feature: str) -> FeatureCache:
        """That of the weights on this machine. Downloads nothing."""
        extractor = self.extractor(feature)
        return FeatureCache(self.file.store, extractor.recipe(self._known_weights(extractor, LastRun())))

    def take_survey(
        self,
        name: str,
        samples: Sequence[Sample],
        weights_digest: str | None,
        last_run: LastRun,
    ) -> Survey:
        extractor = self.extractor(name)
        cache = FeatureCache(self.file.store, extractor.recipe(weights_digest))
        try:
            entries = identify(samples, extractor, cache.fingerprint, self.hashes, last_run)
        finally:
            self.hashes.save()
        survey = Survey.of(cache, entries, writable=self.writable)
        if was_misread := extractor.misreading_test():
            return rechecked(survey, was_misread, last_run, writable=self.writable)
        return survey

    def survey(self, dataset: str, feature: str) -> Survey:
        require_known(f"feature of '{dataset}' named", feature, self.features_of(dataset))
        if (dataset, feature) not in self.surveys:
            survey = self._recall(
                dataset, feature, feature, self.samples_for(dataset, feature, complete=False)
            )
            self.surveys[dataset, feature] = self.with_origins(dataset, survey)
        return self.surveys[dataset, feature]

    def complete_survey(self, dataset: str, feature: str) -> Survey:
        survey = self.survey(dataset, feature)
        survey.require_complete(f"{dataset}/{feature}")
        return survey

    def _recall(self, dataset: str, index_name: str, name: str, samples: Sequence[Sample]) -> Survey:
        """Downloads nothing. Files and weights that are not here are taken as the last run saw them."""
        extractor = self.extractor(name)
        last_run = LastRun.of(
            self.indexes.load(dataset, index_name), self.file.root, map(extractor.source, samples)
        )
        return self.take_survey(name, samples, self._known_weights(extractor, last_run), last_run)

    def _recall_analysis(
        self, dataset: str, name: str, files: Sequence[Sample]
    ) -> list[dict[str, Any] | AffectlineError]:
        if not files:
            return []
        index = analysis_index(name)
        survey = self.analyses[dataset][index] = self._recall(dataset, index, name, files)
        survey.require_complete(f"{dataset}/samples")
        return survey.outcomes()

    def _known_weights(self, extractor: Extractor, last_run: LastRun) -> str | None:
        names = extractor.weight_names()
        recorded = last_run.weights_digest(names)
        # Without the media nothing can be computed again, so the local copy of a hub model is irrelevant.
        if (
            recorded
            and last_run.away
            and not any(local_path(self.file.root, name).exists() for name in names)
        ):
            return recorded
        try:
            return self.hashed_weights(extractor, download=False).digest
        except WeightsMissingError:
            return recorded or UNKNOWN_WEIGHTS
