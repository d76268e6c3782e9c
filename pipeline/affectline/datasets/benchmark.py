"""A benchmark's protocol and metrics, and the scores that others have published on it."""

from dataclasses import dataclass

from affectline.settings import LabelKind, Metric


@dataclass(frozen=True)
class Published:
    """A figure from the literature, in percent unless it is a metric of ratings."""

    system: str
    metric: Metric
    value: float
    # Where it was read.
    source: str
    # False if that source only repeats the figure, or if it is recalled.
    verified: bool
    # Why this figure cannot be compared with ours, even when we follow the benchmark's protocol.
    difference: str | None = None


@dataclass(frozen=True, kw_only=True)
class PublishedRating(Published):
    """A figure for one target of a regression."""

    # The samples' column of those ratings.
    target: str


@dataclass(frozen=True)
class Benchmark:
    """One label of a dataset, under one protocol."""

    # With the version, where there are several.
    name: str
    # What is tested, as in "the official test split". A task with folds describes its own.
    protocol: str
    # The headline metric first.
    metrics: tuple[Metric, ...]
    head: LabelKind = "single"
    # Set where the published figures come from cross-validation: how many folds, and what they keep together.
    folds: int | None = None
    fold_by: str | None = None
    # Whether the metrics are the mean of the folds' own, and not those of the pooled predictions.
    mean_of_folds: bool = False
    # How many samples the published figures were scored on, if that is known.
    test_size: int | None = None
    published: tuple[Published, ...] = ()
    # The classes that a model may predict, for a benchmark with no training rows to take them from.
    classes: tuple[str, ...] = ()
    # The suite whose mean this score enters, and the set's name in it.
    suite: tuple[str, str] | None = None
