"""What an extractor provides. It knows nothing of the store, of Dagster, or of where it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from affectline.errors import AffectlineError
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.settings import Settings

# Text is an array too: np.array("hello"), or one of several strings in a ragged column.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class Source:
    """All that an extractor may see of a sample, and so all that its key must cover."""

    path: Path | None
    # JSON values: the span, the text, how to read the file.
    details: dict[str, Any]
    # Every file whose bytes count, where that is not `path` alone: a folder's files, or one and its sidecars.
    parts: tuple[Path, ...] = ()
    # Why there is no file to read, where that is plain without opening one.
    fault: str | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        return self.parts or ((self.path,) if self.path else ())


@dataclass(frozen=True)
class Encoder:
    """A loaded extractor."""

    # For sources with a path this is pickled to a worker process, which must not need torch for it.
    # Raises BadInputError or AbsentModalityError. If it returns a dataclass with a field `recording`, for
    # what all the spans of a file share, that is sent back once.
    decode: Callable[[Source], Any]
    # One result or such error per decoded input, whatever else is in the batch. Called from several threads.
    encode: Callable[[Sequence[Any]], Sequence[Arrays | AffectlineError]]
    # A decoded input's length, and the total length that a batch aims for, in one unit.
    length: Callable[[Any], int]
    batch_length: int
    # How many batches' worth of inputs are sorted by length before they are cut into batches.
    sorted_batches: int = 1
    # How many batches are encoded at once.
    concurrent_batches: int = 1
    # Whether a file decodes so quickly that sending each to a decoder by itself would cost as much again.
    quick_files: bool = False
    device: str = "cpu"


class Extractor(Settings, ABC):
    """A [features.*] table."""

    name: ClassVar[str]
    description: ClassVar[str]
    # Raise it whenever the same settings, weights and input give another output.
    version: ClassVar[int]
    # Features that read pictures are computed together, in one pass over each file.
    reads_pictures: ClassVar[bool] = False
    # Keys that the recipe covers in another way: as the weights' content, or as the decoder.
    not_settings: ClassVar[set[str]] = {"model", "pretrained", "decoder"}
    # Columns whose length differs between samples.
    ragged: ClassVar[tuple[str, ...]] = ()
    # The columns that `summarise` reads; none if models cannot learn from this feature.
    summary_columns: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def source(self, sample: Sample) -> Source | None:
        """None if the sample does not have this modality."""

    def sources(self, samples: Sequence[Sample]) -> list[Source | None]:
        """Those of a whole dataset, where a sample's input may include its neighbours'."""
        return [self.source(sample) for sample in samples]

    def applies_to(self, sample: Sample) -> bool:
        """Whether the sample is a reason to compute this feature when the dataset names none."""
        return self.source(sample) is not None

    def decoder_name(self) -> str | None:
        return None

    def misreading_test(self) -> Callable[[Source], bool] | None:
        """What tells whether an earlier release misread a source. None if none did."""
        return None

    def weight_names(self) -> tuple[str, ...]:
        """The settings that say where the weights are. They are not part of the fingerprint."""
        return ()

    def find_weights(self, root: Path, *, download: bool) -> Weights | None:
        """None if there are no weights to find. Raises WeightsMissingError."""
        return None

    def recipe(self, weights_digest: str | None) -> dict[str, Any]:
        """Everything that decides the output besides the input. Its hash is the fingerprint."""
        # Leaving defaults out lets a later release add a setting without orphaning stored features.
        settings = self.model_dump(mode="json", exclude=self.not_settings, exclude_defaults=True)
        return {
            "feature": self.name,
            "version": self.version,
            "decoder": self.decoder_name(),
            "settings": settings,
            "weights": weights_digest,
        }

    def expected_decoder(self, weights: Weights | None) -> Callable[[Source], Any] | None:
        """What `load` should give as `decode`, if that can be told at once and without torch.

        Decoding then starts while the model loads. Its results are used only if the two prove equal.
        """
        return None

    @abstractmethod
    def load(self, weights: Weights | None, device: str) -> Encoder:
        """The first point at which torch may be imported."""

    def summarise(self, rows: pa.Table) -> np.ndarray:
        """The vectors [rows, F] that `probe` and `fusion` learn from."""
        raise NotImplementedError

    def has_summary(self, rows: pa.Table) -> np.ndarray:
        """bool [rows]: false where a stored row holds nothing to learn from, and is to be masked."""
        return np.ones(len(rows), bool)
