"""MMEVerse-Bench (arXiv 2601.16449): 18 sets in 14 folders, as its authors' loaders read them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

from affectline.datasets.roles import parse_splits
from affectline.datasets.suites.sets import HIT_RATE, MER_CLASSES, WHEEL_F, LabelRow, SetScoring, SuiteSet
from affectline.datasets.suites.suite import SuiteDataset, read_by_name
from affectline.errors import ProjectError
from affectline.formats.tables.table import Table, read_table
from affectline.samples import Split
from affectline.scoring.labels import words
from affectline.scoring.suites import MMEVERSE

logger = logging.getLogger(__name__)

_ACCURACY = SetScoring("single", ("accuracy", "weighted_f1", "uar"))
_WAF = SetScoring("sentiment", ("waf_mmeverse",))
_MAP = SetScoring("multi", ("map",))
# OV-MERD+'s labels, as the authors' repository and MER-UniBench name them.
_OPEN_LABEL_FILES = ("check-result-openset-chi-translate.csv", "ovlabel.csv")


@dataclass(frozen=True)
class MmeverseSet(SuiteSet):
    """One set of MMEVerse-Bench, and the columns of its label file."""

    # Columns of the label file. Without `label`, the labels are in a file of their own.
    label: str | None
    text: str
    # Without one, every row is tested.
    mode: str | None = "mode"
    # Its values -> the split, where other values are expected and left out. None is the usual words.
    splits: Mapping[str, Split] | None = None
    # Where the suite takes only some labels: each of those -> its class.
    kept_labels: Mapping[str, str] = field(default_factory=dict)
    # Whether rows without a label are expected.
    partly_labelled: bool = False
    speaker: str | None = None
    # A column that completes `video_id`.
    clip: str | None = None

    @property
    def label_file(self) -> str:
        return f"{self.folder}_label.csv"


def _classes(names: str) -> tuple[str, ...]:
    return tuple(names.split())


_MELD = _classes("anger disgust fear joy neutral sadness surprise")
_IEMOCAP = _classes("anger happiness neutral sadness")
_CAER = _classes("anger disgust fear happy neutral sad surprise")
_E3 = _classes("angry disgusted happy sad sarcastic scared shy surprised")
_DFEW = _classes("angry disgust fear happy neutral sad surprise")
_MAFW = _classes(
    "anger anxiety contempt disappointment disgust fear happiness helplessness neutral sadness surprise"
)
_INTENTS = _classes("acknowledging agreeing consoling encouraging neutral questioning suggesting wishing")
_SENTIMENTS = _classes("negative neutral positive")
_BOLD = _classes(
    "affection anger annoyance anticipation aversion confidence disapproval disconnection disquietment "
    "doubt/confusion embarrassment engagement esteem excitement fatigue fear happiness pain peace pleasure "
    "sadness sensitivity suffering surprise sympathy yearning"
)
_SESSIONS: dict[str, Split] = {f"session{number}": "train" for number in range(1, 5)}

# fmt: off
SETS = (
    MmeverseSet("MER2023", "MER2024", HIT_RATE, "emotion_label", "chinese", classes=MER_CLASSES,
                mode="MER2023_mode", splits={"train": "train", "test1": "test"},
                protocol="the test1 split", test_size=411, language="zh"),
    MmeverseSet("MER2024", "MER2024", HIT_RATE, "emotion_label", "chinese", classes=MER_CLASSES,
                mode="MER2024_mode", splits={"test_semi": "test"},
                protocol="the test_semi split", test_size=1169, language="zh", partners=("MER2023",)),
    MmeverseSet("MELD-e", "MELD", HIT_RATE, "Emotion", "text", classes=_MELD, test_size=2610),
    MmeverseSet("IEMOCAP", "IEMOCAP", HIT_RATE, "official_label", "text", classes=_IEMOCAP,
                mode="session", splits={**_SESSIONS, "session5": "test"},
                kept_labels={name: name for name in _IEMOCAP} | {"excited": "happiness"},
                protocol="session 5", test_size=1496, grouped=True),
    MmeverseSet("MOSI", "CMU-MOSI", _WAF, "sentiment_label", "text", grouped=True),
    MmeverseSet("MOSEI", "CMU-MOSEI", _WAF, "sentiment_label", "text", clip="clip_id", grouped=True),
    # Not SIMS-v2, which holds the same clips, and whose text is Chinese.
    MmeverseSet("SIMS", "SIMS", _WAF, "val_label", "english", mode=None,
                protocol="all rows", partners=("MOSEI", "MOSI"), grouped=True),
    MmeverseSet("SIMS-v2", "CH-SIMS_v2_s", _WAF, "annotation", "text", language="zh", grouped=True),
    # Not MER2023, from which OV-MERD's clips were drawn.
    MmeverseSet("OV-MERD+", "OV-MERD+", WHEEL_F, None, "sentence", mode=None,
                protocol="all rows", test_size=532, partners=("MAFW-m", "MELD-e")),
    MmeverseSet("CAER", "CAER", _ACCURACY, "emotion_label", "text_whisper", classes=_CAER),
    MmeverseSet("E3", "E3", _ACCURACY, "emotion", "conversation", classes=_E3, speaker="person"),
    MmeverseSet("DFEW", "DFEW", _ACCURACY, "label", "sentence", classes=_DFEW),
    MmeverseSet("MAFW", "MAFW", _ACCURACY, "single_label", "text_whisper", classes=_MAFW),
    MmeverseSet("MC-EIU", "MC-EIU", _ACCURACY, "emotion", "Subtitle", classes=_CAER),
    MmeverseSet("MC-EIU-i", "MC-EIU", _ACCURACY, "intent", "Subtitle", classes=_INTENTS),
    MmeverseSet("MELD-s", "MELD", _ACCURACY, "Sentiment", "text", classes=_SENTIMENTS, test_size=2610),
    MmeverseSet("MAFW-m", "MAFW", _MAP, "multi_label", "text_whisper", classes=_MAFW, partly_labelled=True),
    MmeverseSet("BOLD", "BOLD", _MAP, "Emotion_label", "text_whisper", classes=_BOLD,
                splits={"train": "train", "val": "test"}, protocol="the val split, as the test set"),
)
# fmt: on


class MmeverseDataset(SuiteDataset):
    """The folder of one set of MMEVerse-Bench."""

    kind: Literal["mmeverse"] = "mmeverse"

    suite = MMEVERSE
    sets = SETS

    def listing_files(self, root: Path) -> list[Path] | None:
        names = (self.entry.label_file, *_OPEN_LABEL_FILES, self.entry.video, self.entry.audio)
        return [self.location(root) / name for name in names]

    def clips(self, folder: Path) -> list[LabelRow]:
        entry = cast(MmeverseSet, self.entry)
        columns = filter(None, ("video_id", entry.label, entry.text, entry.mode))
        table = read_table(folder / entry.label_file, columns)
        names = table.filled("video_id")
        if entry.clip:
            names = [f"{name}_{clip}" for name, clip in zip(names, table.integers(entry.clip), strict=True)]
        labels = table.column(entry.label) if entry.label else _open_labels(folder, names)
        texts = table.cells(table.position(entry.text))
        speakers = table.column(entry.speaker)
        clips, unlabelled = [], []
        for row, split in enumerate(_splits(table, entry)):
            label = entry.kept_labels.get(labels[row].lower(), "") if entry.kept_labels else labels[row]
            if split and words(label):
                clips.append(LabelRow(names[row], split, label, texts[row], speakers[row]))
            elif (split or not entry.splits) and not (entry.partly_labelled or entry.kept_labels):
                unlabelled.append(names[row])
        if unlabelled:
            message = "%s: %s leaves out the rows with no label or no split: %d, such as '%s'."
            logger.warning(message, table.path, entry.name, len(unlabelled), unlabelled[0])
        return clips


def _splits(table: Table, entry: MmeverseSet) -> list[Split | None]:
    if entry.mode is None:
        return ["test"] * len(table.rows)
    modes = [mode.lower() for mode in table.column(entry.mode)]
    return list(map(entry.splits.get, modes)) if entry.splits else parse_splits(table, entry.mode, modes)


def _open_labels(folder: Path, names: list[str]) -> list[str]:
    if not (path := next(filter(Path.is_file, (folder / name for name in _OPEN_LABEL_FILES)), None)):
        raise ProjectError(
            f"{folder} lacks OV-MERD+'s labels. Copy evaluation/{_OPEN_LABEL_FILES[0]} there from the "
            f"Emotion-LLaMA-v2 repository, or {_OPEN_LABEL_FILES[1]} from MER-UniBench."
        )
    labels = read_by_name(path, "openset")
    return [labels.get(name, "") for name in names]
