"""The description of one test set of a suite: its files, classes and metrics."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from affectline.datasets.benchmark import Published
from affectline.samples import Split
from affectline.settings import LabelKind, Metric

MER_CLASSES = ("angry", "happy", "neutral", "sad", "surprise", "worried")


class SetScoring(NamedTuple):
    """The kind of label that a set has, and the metrics that score it."""

    head: LabelKind
    # The suite's own first. Where that needs the wheels, the next is what a project without them gets.
    metrics: tuple[Metric, ...]


HIT_RATE = SetScoring("single", ("hit_rate", "accuracy", "weighted_f1"))
WHEEL_F = SetScoring("multi", ("wheel_f", "map"))


class LabelRow(NamedTuple):
    """A row of a set's labels. `name` is that of its media files."""

    name: str
    split: Split
    label: str
    text: str
    speaker: str = ""


@dataclass(frozen=True)
class SuiteSet:
    """One test set of a suite."""

    name: str
    folder: str
    scoring: SetScoring
    _: KW_ONLY
    # Empty for a sentiment or an open vocabulary.
    classes: tuple[str, ...] = ()
    test_size: int | None = None
    protocol: str = "the suite's test split"
    # Of its text, unless that is English or mixed.
    language: str | None = None
    # For a set with no training rows: the sets that could train for it, best first.
    partners: tuple[str, ...] = ()
    # Whether a clip's name, up to its last underscore, is that of the recording it was cut from.
    grouped: bool = False
    video: str = "video"
    audio: str = "audio"

    @property
    def label_file(self) -> str:
        raise NotImplementedError

    @property
    def published(self) -> tuple[Published, ...]:
        return ()


def slug(name: str) -> str:
    """Returns a set's name as an identifier: 'SIMS-v2' is 'sims_v2', and 'OV-MERD+' is 'ov_merd_plus'."""
    return re.sub(r"[\W_]+", "_", name.lower().replace("+", "_plus")).strip("_")
