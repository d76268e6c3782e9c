"""Refusing to run where the media has gone, which would replace the map from ids to features."""

from functools import partial
from pathlib import Path

from affectline.errors import ProjectError
from affectline.extraction.left_behind import with_left_behind
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import Survey
from affectline.features.kinds import USUAL_FEATURES
from affectline.samples import Sample


def require_media_named(snapshot: Snapshot, dataset: str, samples: list[Sample]) -> None:
    """Some corpora name no file where a folder is missing, and would pass for ones that have no media."""
    settings = snapshot.file.datasets[dataset]
    before = with_left_behind(settings, samples, partial(snapshot.saved_samples, dataset))
    if before is samples:
        return
    for feature in USUAL_FEATURES if settings.features is None else settings.features:
        source = snapshot.extractor(feature).source
        if not any(map(source, samples)) and (lost := next(filter(None, map(source, before)), None)):
            _refuse_if_it_had_rows(snapshot, dataset, feature, lost.path)


def require_media_readable(snapshot: Snapshot, dataset: str, survey: Survey) -> None:
    """A lone sample's missing file is a failure like any other."""
    files = [(entry.source.path, entry.key) for entry in survey.entries if entry.source and entry.source.path]
    if len(files) > 1 and not any(key for _, key in files):
        _refuse_if_it_had_rows(snapshot, dataset, survey.cache.recipe["feature"], files[0][0])


def _refuse_if_it_had_rows(snapshot: Snapshot, dataset: str, feature: str, example: Path | None) -> None:
    index = snapshot.indexes.load(dataset, feature, ["state"])
    if index is not None and "stored" in index["state"].to_pylist():
        raise ProjectError(
            f"None of the files of {dataset}/{feature} can be read, such as {example}. Mount the drive, "
            "correct the dataset's `path`, or leave this out of its `features`. Nothing was changed."
        )
