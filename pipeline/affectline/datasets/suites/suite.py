"""The base of the suites' datasets: a set's clips as samples, its benchmark, and the tasks to propose."""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import field_validator

from affectline.datasets.benchmark import Benchmark
from affectline.datasets.clips import ClipFinder
from affectline.datasets.contract import Dataset, Proposal, ScanFiles
from affectline.datasets.files import resolve_folders
from affectline.datasets.suites.sets import LabelRow, SuiteSet, slug
from affectline.errors import ProjectError, did_you_mean
from affectline.formats.tables.rows import TableError
from affectline.formats.tables.table import read_table
from affectline.samples import Sample
from affectline.scoring.labels import sentiment, words
from affectline.scoring.metrics import NEEDS_WHEELS

logger = logging.getLogger(__name__)


class SuiteDataset(Dataset):
    """One set of a suite. `path` is the folder of its label file."""

    set: str

    suite: ClassVar[str]
    sets: ClassVar[Sequence[SuiteSet]]
    media_is_optional = True
    # A missing video is called NAME.mp4, whichever container it was in.
    names_missing_media = True
    # Some clips are named after YouTube's ids.
    keeps_clip_names = True

    @field_validator("set")
    @classmethod
    def _in_the_suite(cls, spelling: str) -> str:
        names = {slug(entry.name): entry.name for entry in cls.sets}
        if slug(spelling) not in names:
            raise ValueError(
                f"'{spelling}' is not a set of {cls.suite}. {did_you_mean(spelling, names.values())}"
            )
        return names[slug(spelling)]

    @property
    def entry(self) -> SuiteSet:
        return next(entry for entry in self.sets if entry.name == self.set)

    @abstractmethod
    def clips(self, folder: Path) -> list[LabelRow]:
        """Returns the label rows that the suite trains, validates or tests on."""

    def read(self, root: Path, scan_files: ScanFiles | None = None) -> list[Sample]:
        entry, folder = self.entry, self.location(root)
        if not (path := folder / entry.label_file).is_file():
            raise ProjectError(f"{folder} lacks {path.name}. Set `path` to the folder {entry.folder}.")
        clips = [clip._replace(label=_label(path, entry, clip)) for clip in self.clips(folder)]
        if not any(clip.split == "test" for clip in clips):
            raise TableError(
                path, f"no labelled row is in {entry.name}'s test set. Check `set` and the file."
            )
        _warn_of_strange_classes(path, entry, clips)
        samples, videos, sounds = [], ClipFinder(".mp4"), ClipFinder(".wav")
        video_folder, sound_folder = folder / entry.video, folder / entry.audio
        for id_, clip in zip(_ids(path, clips), clips, strict=True):
            recording = clip.name.rpartition("_")[0] or clip.name
            sample = Sample(
                id=id_,
                media=videos.expect(video_folder, clip.name),
                # These files are copies of the videos' tracks, and a silent clip has none.
                audio=sounds.find(sound_folder, clip.name),
                text=clip.text or None,
                speaker=clip.speaker or None,
                group=f"{entry.folder}/{recording}" if entry.grouped else None,
                split=clip.split,
                label=clip.label,
            )
            samples.append(sample)
        return samples

    def benchmark(self, label: str, split: str, samples: Sequence[Sample]) -> Benchmark | None:
        if (label, split) != ("label", "split"):
            return None
        entry = self.entry
        return Benchmark(
            name=f"{entry.name} of {self.suite}",
            protocol=entry.protocol,
            metrics=entry.scoring.metrics,
            head=entry.scoring.head,
            test_size=entry.test_size,
            published=entry.published,
            classes=entry.classes,
            suite=(self.suite, entry.name),
        )

    @classmethod
    def recognise(cls, path: Path) -> Proposal | None:
        """Recognises the suite's folder, one set's folder, or a label file."""
        path = resolve_folders(path)
        found = {
            entry.name: (entry, folder)
            for entry in cls.sets
            for folder in (path / entry.folder, path, path.parent)
            if cls.holds(entry, folder) and (folder != path.parent or path.name == entry.label_file)
        }
        if not found:
            return None
        kind = cls.model_fields["kind"].default
        proposals = {name: _propose_dataset(kind, entry, folder) for name, (entry, folder) in found.items()}
        entries = [entry for entry, _ in found.values()]
        tasks, notes = _propose_tasks(kind, entries)
        if missing := [entry.name for entry in cls.sets if entry.name not in found]:
            notes.append(f"Of {cls.suite}, {', '.join(missing)} were not found, so a mean may be partial.")
        if wheeled := [entry.name for entry in entries if entry.scoring.metrics[0] in NEEDS_WHEELS]:
            notes.append(
                f"The suite scores {', '.join(wheeled)} on emotion wheels, which are not shipped. Put "
                '`wheels = "FOLDER"` at the top of the file; docs/reference/metrics.md has their source.'
            )
        if chinese := [entry.name for entry in entries if entry.language == "zh"]:
            notes.append(
                f"The text of {', '.join(chinese)} is Chinese. Unless the profile is standard, name a "
                "multilingual `model` under [features.text]."
            )
        first, *others = proposals.values()
        return replace(first, tasks=tasks, notes=(*notes, *first.notes), others=tuple(others))

    @classmethod
    def holds(cls, entry: SuiteSet, folder: Path) -> bool:
        return (folder / entry.label_file).is_file()


def read_by_name(path: Path, column: str) -> dict[str, str]:
    """Returns one column of a table, by the clip in each row's `name`."""
    table = read_table(path, ("name", column))
    table.check_unique(names := table.filled("name"))
    return dict(zip(names, table.cells(table.position(column)), strict=True))


def _label(path: Path, entry: SuiteSet, clip: LabelRow) -> str:
    if entry.scoring.head == "sentiment" and sentiment(clip.label) is None:
        problem = (
            f"'{clip.name}' has the label '{clip.label}'. Write a number, or negative, neutral or positive."
        )
        raise TableError(path, problem)
    return ", ".join(words(clip.label)) if entry.scoring.head == "multi" else clip.label.lower()


def _warn_of_strange_classes(path: Path, entry: SuiteSet, clips: Sequence[LabelRow]) -> None:
    """Warns of labels outside the classes. They are kept, as the suites' own scripts keep them."""
    strange = Counter(word for clip in clips for word in words(clip.label) if word not in entry.classes)
    if entry.classes and strange:
        listed = ", ".join(f"'{word}' ({count:,})" for word, count in strange.most_common(5))
        logger.warning("%s: %s has labels outside its classes, which are kept: %s.", path, entry.name, listed)


def _ids(path: Path, clips: Sequence[LabelRow]) -> list[str]:
    """Returns each clip's name, with the person's too where one clip is labelled for several."""
    repeats = Counter(clip.name for clip in clips)
    ids = [f"{c.name}/{c.speaker}" if c.speaker and repeats[c.name] > 1 else c.name for c in clips]
    if twice := next((id_ for id_, count in Counter(ids).items() if count > 1), None):
        raise TableError(path, f"the clip '{twice}' is listed more than once. Keep one entry.")
    return ids


def _propose_dataset(kind: str, entry: SuiteSet, folder: Path) -> Proposal:
    settings: dict[str, Any] = {"kind": kind, "set": entry.name}
    if entry.language:
        settings["language"] = entry.language
    if (folder / entry.video).is_dir():
        return Proposal(slug(entry.name), folder, settings)
    settings["features"] = ["audio", "text"] if (folder / entry.audio).is_dir() else ["text"]
    note = f"{entry.name} has no folder '{entry.video}'. Remove its `features` once the clips are there."
    return Proposal(slug(entry.name), folder, settings, notes=(note,))


def _propose_tasks(kind: str, entries: Sequence[SuiteSet]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Returns a task for each set with training rows, which also tests the sets that have none."""
    teams = {entry.name: [entry] for entry in entries if not entry.partners}
    notes = []
    for entry in (entry for entry in entries if entry.partners):
        if partner := next((name for name in entry.partners if name in teams), None):
            teams[partner].append(entry)
            notes.append(f"{entry.name} has no training rows, so it is tested with the model of {partner}.")
        else:
            notes.append(
                f"{entry.name} has no training rows, and so no task. Add one whose `datasets` also names a "
                f"dataset to train on, such as {' or '.join(entry.partners)}."
            )
    tasks = {}
    for team in teams.values():
        names = [slug(entry.name) for entry in team]
        task: dict[str, Any] = {"datasets": names, "model": "fusion", "fusion": "conv_attention"}
        if len({entry.scoring.head for entry in team}) > 1:
            task["head"] = team[0].scoring.head
        tasks[f"{kind}_{'_and_'.join(names)}"] = task
    return tasks, notes
