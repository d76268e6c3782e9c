"""PMEmo's two regressions: each song's mean ratings, and their course over the song."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from affectline.datasets.benchmark import Benchmark, PublishedRating
from affectline.datasets.music.protocol import DIMENSIONS, FOLDS
from affectline.datasets.music.thresholds import Pair
from affectline.features.music import FRAME_COLUMN
from affectline.formats.tables.numbers import parse_numbers, parse_optional_numbers
from affectline.formats.tables.table import read_table
from affectline.samples import Sample

MEAN_COLUMNS = ("Arousal(mean)", "Valence(mean)")
# The authors' dynamic features describe the second that starts at each `frameTime`.
_WINDOW_S = 1.0
_UNSHUFFLED = "its folds are runs of consecutive songs, and ours are shuffled"
_WITH_EDA = f"{_UNSHUFFLED}; it read EDA, averaged over each song's listeners"

STATIC_BENCHMARK = Benchmark(
    name="PMEmo static",
    protocol=f"the songs' mean ratings, as the mean of {FOLDS} folds",
    metrics=("rmse", "ccc", "pearson", "mae"),
    head="regression",
    folds=FOLDS,
    fold_by="group",
    mean_of_folds=True,
    test_size=767,
    published=tuple(
        PublishedRating(
            system,
            "rmse",
            rmse,
            "HuiZhangDB/PMEmo, static_MER.ipynb",
            True,
            difference,
            target=f"{name}_rating",
        )
        for system, pair, difference in (
            ("Lasso, in effect the mean", (0.184, 0.162), _UNSHUFFLED),
            ("Linear SVR, music", (0.110, 0.122), _UNSHUFFLED),
            ("RBF SVR, music", (0.119, 0.121), _UNSHUFFLED),
            ("RBF SVR, EDA", (0.200, 0.175), _WITH_EDA),
            ("Linear SVR, music and EDA", (0.107, 0.121), _WITH_EDA),
        )
        for name, rmse in zip(DIMENSIONS, pair, strict=True)
    ),
)


def song_samples(means: Mapping[int, Pair], choruses: Mapping[int, Path], table: Path | None) -> list[Sample]:
    """Returns a sample for each song. `table` is that of the static features."""
    return [
        Sample(
            id=str(song), media=choruses.get(song), group=str(song), music=table, extras=_columns(song, pair)
        )
        for song, pair in sorted(means.items())
    ]


def moment_samples(path: Path, choruses: Mapping[int, Path], table: Path | None) -> list[Sample]:
    """Returns a sample for each row of dynamic_annotations.csv. `table` is that of the dynamic features."""
    rows = read_table(path, ("musicId", "frameTime", *MEAN_COLUMNS))
    songs, times_s = rows.integers("musicId"), parse_numbers(rows.filled("frameTime"), rows.lines, path)
    rows.check_unique(ids := [f"{song}@{time_s:g}" for song, time_s in zip(songs, times_s, strict=True)])
    # They stray a little beyond the scale's ends.
    ratings = (parse_optional_numbers(rows.column(name), rows.lines, path) for name in MEAN_COLUMNS)
    return [
        Sample(
            id=id_,
            media=choruses.get(song),
            start_s=time_s,
            end_s=time_s + _WINDOW_S,
            group=str(song),
            music=table,
            extras=_columns(song, pair) | {FRAME_COLUMN: repr(time_s)},
        )
        for id_, song, time_s, *pair in zip(ids, songs, times_s, *ratings, strict=True)
    ]


def _columns(song: int, ratings: Sequence[float | None]) -> dict[str, str | None]:
    pairs = zip(DIMENSIONS, ratings, strict=True)
    return {"song": str(song)} | {
        f"{name}_rating": None if rating is None else f"{rating:.12g}" for name, rating in pairs
    }
