"""The two classes that users subclass. Annotated attributes of a subclass are its settings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from affectline.settings import Settings

MODALITIES = ("frames", "sound", "text", "eda")
# Before a feature's name in `reads`, as in the project file. Some features are named like a modality.
FEATURE_PREFIX = "features."


def upstream_named_in(reads: str) -> str | None:
    """Returns the feature that a Feature's `reads` names, or None if it names a modality."""
    return reads.removeprefix(FEATURE_PREFIX) if reads.startswith(FEATURE_PREFIX) else None


class Feature(Settings, ABC):
    """A kind of feature of one's own, set up by the table [features.NAME] or by one with `kind = NAME`."""

    name: ClassVar[str]
    # One of MODALITIES, or another feature as in "features.audio".
    reads: ClassVar[str]
    # column -> its shape for one sample. (None,) is a list whose length varies.
    columns: ClassVar[Mapping[str, tuple[int | None, ...]]]
    # What `compute` is given: the sound's rate, and the frames' shorter side.
    rate_hz: ClassVar[int] = 16_000
    side_px: ClassVar[int] = 224

    # A file or folder whose content is part of the fingerprint.
    weights: str | None = None

    _loaded: Any = None

    @property
    def loaded(self) -> Any:
        """What `load` returned."""
        return self._loaded

    def load(self, weights: Path | None, device: str) -> Any:
        """Called once in a run, and only if there is something to compute."""
        return None

    @abstractmethod
    def compute(self, sample: Any, /) -> Mapping[str, ArrayLike] | None:
        """One sample's columns, or None if it lacks what the feature is about."""


class Corpus(Settings, ABC):
    """A kind of dataset of one's own, set up by a [datasets.*] table that names its `kind`."""

    kind: ClassVar[str]

    @abstractmethod
    def rows(self, path: Path, /) -> Iterable[Mapping[str, Any]]:
        """One row for each sample, with the columns that a `table` dataset would have."""
