"""What the music benchmarks share: their ratings, columns, tasks and metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectline.datasets.benchmark import Benchmark, Published
from affectline.formats.tables.numbers import parse_optional_numbers
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import Table

# The order of every pair of ratings or labels.
DIMENSIONS = ("arousal", "valence")
FOLDS = 10
RATING_COLUMNS = ("valence_rating", "arousal_rating")


def rating_columns(
    song: int, labels: Sequence[str | None], ratings: Sequence[float | None]
) -> dict[str, str | None]:
    columns: dict[str, str | None] = {"song": str(song)}
    for name, label, rating in zip(DIMENSIONS, labels, ratings, strict=True):
        columns |= {name: label, f"{name}_rating": None if rating is None else f"{rating:g}"}
    return columns


def usual_tasks(dataset: str) -> dict[str, dict[str, Any]]:
    protocol = {"folds": FOLDS, "fold_by": ["id", "group", "song"]}
    return {
        f"{dataset}_{label}": {"model": "signal_image", "label": label, **protocol}
        for label in ("valence", "arousal")
    }


def regression_task(dataset: str, **protocol: Any) -> dict[str, dict[str, Any]]:
    """Returns the task that predicts both ratings."""
    task = {"model": "probe", "head": "regression", "label": list(RATING_COLUMNS), "folds": FOLDS}
    return {f"{dataset}_ratings": task | protocol}


def music_benchmark(
    name: str,
    label: str,
    published: Mapping[str, tuple[Published, ...]] | None = None,
    test_size: int | None = None,
) -> Benchmark | None:
    dimension = "valence" if label == "label" else label
    if dimension not in DIMENSIONS:
        return None
    return Benchmark(
        name=name,
        protocol=f"high or low {dimension}, as the mean of {FOLDS} folds",
        metrics=("accuracy", "f1", "precision", "recall"),
        # Single trials are what the only released code, RTCAN-1D's, deals into folds.
        folds=FOLDS,
        fold_by="id",
        mean_of_folds=True,
        test_size=test_size,
        published=published[dimension] if published else (),
    )


def read_ratings(table: Table, name: str, scale: tuple[float, float]) -> list[float | None]:
    """Returns a column's ratings, with None for an empty cell. One off the scale raises TableError."""
    cells, (low, high) = table.column(name), scale
    ratings = parse_optional_numbers(cells, table.lines, table.path)
    for line, cell, rating in zip(table.lines, cells, ratings, strict=True):
        if rating is not None and not low <= rating <= high:
            raise TableError(
                table.path, f"{name} is '{cell}'. Write a rating from {low:g} to {high:g}.", line
            )
    return ratings
