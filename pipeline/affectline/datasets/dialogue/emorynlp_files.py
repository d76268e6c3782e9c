"""The three forms in which EmoryNLP is passed around, each read into samples."""

import json
import re
from pathlib import Path

from affectline.datasets.dialogue.friends import episode_name
from affectline.datasets.dialogue.text_files import read_lines, read_text
from affectline.errors import did_you_mean
from affectline.formats.tables.columns import read_table
from affectline.formats.tables.rows import PADDING, TableError
from affectline.samples import Sample, Split

EMOTIONS = ("neutral", "joyful", "peaceful", "powerful", "scared", "mad", "sad")

_COLUMNS = ("Utterance", "Speaker", "Emotion", "Season", "Episode", "Scene_ID", "Utterance_ID")
_OFFICIAL_ID = re.compile(r"s(\d+)_e(\d+)_c(\d+)_u(\d+)")
# The subset's speakers are Python lists, as in ['Ann Lee', "Bo's Aunt"].
_FIRST_LISTED = re.compile(r"""\[\s*(['"])(.*?)\1\s*[,\]]""")

# Season, episode, scene and utterance.
Place = tuple[int, ...]


def read_subset(path: Path, split: Split, encoding: str | None) -> list[Sample]:
    table = read_table(path, _COLUMNS, encoding=encoding)
    places = list(zip(*map(table.integers, _COLUMNS[3:]), strict=True))
    speakers = [
        listed[2] if (listed := _FIRST_LISTED.match(cell)) else cell for cell in table.column("Speaker")
    ]
    turns = zip(places, speakers, table.column("Utterance"), table.choices("Emotion", EMOTIONS), strict=True)
    samples = [_placed(*turn, split, "subset") for turn in turns]
    table.check_unique((sample.id for sample in samples), "Remove one of the rows.")
    return [samples[row] for row in sorted(range(len(places)), key=places.__getitem__)]


def read_json(path: Path, split: Split, encoding: str | None) -> list[Sample]:
    turns: dict[Place, tuple[str, str, str]] = {}
    try:
        for episode in json.loads(read_text(path, encoding))["episodes"]:
            for turn in (turn for scene in episode["scenes"] for turn in scene["utterances"]):
                name = turn["utterance_id"]
                if not (numbers := _OFFICIAL_ID.fullmatch(name)):
                    raise TableError(path, f"'{name}' is not an id such as s01_e15_c01_u001. Correct it.")
                if (place := tuple(map(int, numbers.groups()))) in turns:
                    raise TableError(path, f"'{name}' is there twice. Remove one.")
                speaker = next(iter(turn["speakers"]), "")
                turns[place] = (
                    speaker,
                    turn["transcript"].strip(PADDING),
                    _emotion(path, turn["emotion"], None),
                )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"this is not EmoryNLP's JSON ({type(error).__name__}: {error}). Download the file again."
        raise TableError(path, problem) from error
    return [_placed(place, *turns[place], split, "official") for place in sorted(turns)]


def read_conversion(path: Path, split: Split, encoding: str | None) -> list[Sample]:
    """Speaker, text and label between tabs, with a blank line after each scene. It has no ids."""
    samples, scene, turn = [], 0, 0
    for number, line in read_lines(path, encoding):
        if not line:
            turn = 0
            continue
        if len(cells := [cell.strip(PADDING) for cell in line.split("\t")]) != 3:
            problem = (
                "this is not a speaker, a text and an emotion with tabs between them. Correct or remove it."
            )
            raise TableError(path, problem, number)
        scene, turn = scene + (turn == 0), turn + 1
        samples.append(
            Sample(
                id=f"{split}_scene{scene}_utt{turn}",
                text=cells[1] or None,
                speaker=cells[0],
                dialogue=f"{split}_scene{scene}",
                split=split,
                label=_emotion(path, cells[2], number),
                extras={"version": "official", "episode": None},
            )
        )
    return samples


def _placed(place: Place, speaker: str, text: str, emotion: str, split: Split, version: str) -> Sample:
    season, episode, scene, utterance = place
    # The spelling of the subset's clips.
    dialogue = f"sea{season}_ep{episode}_sc{scene}"
    return Sample(
        id=f"{dialogue}_utt{utterance}",
        text=text.replace("\xa0", " ") or None,
        speaker=speaker.replace("\xa0", " ") or None,
        dialogue=dialogue,
        split=split,
        label=emotion,
        extras={"version": version, "episode": episode_name(season, episode)},
    )


def _emotion(path: Path, written: str, line: int | None) -> str:
    if written.lower() not in EMOTIONS:
        raise TableError(path, f"unknown emotion '{written}'. {did_you_mean(written, EMOTIONS)}", line)
    return written.lower()
