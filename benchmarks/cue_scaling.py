"""How the time to list an `episodes` dataset's samples grows with its cues.

    python benchmarks/cue_scaling.py [--cues 1500]

Each case is read at that size and at ten times it, by turns, and the least CPU time of each counts.
Exits with 1 if ten times the cues cost over 12 times as much.
"""

import argparse
import gc
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from affectline.datasets.episodes.dataset import EpisodesDataset

LIMIT = 12
REPEATS = 5
CUES_PER_EPISODE = 10
Settings = dict[str, Any]


def write_srt(path: Path, cues: Iterable[tuple[float, float, str]]) -> None:
    def clock(time_s: float) -> str:
        return f"{int(time_s) // 3600:02}:{int(time_s) // 60 % 60:02}:{time_s % 60:06.3f}"

    blocks = (f"{clock(start_s)} --> {clock(end_s)}\n{text}\n\n" for start_s, end_s, text in cues)
    path.write_text("".join(blocks), encoding="utf-8")


def lines(count: int, text: str = "This is line {}.") -> list[tuple[float, float, str]]:
    return [(3 * at, 3 * at + 2, text.format(at)) for at in range(count)]


def labels_by_time(folder: Path, count: int) -> Settings:
    """One cue lasts the whole film, as a sign may."""
    write_srt(folder / "e.srt", [(0.5, 3 * count, "A sign."), *lines(count)])
    rows = "".join(f"e,{3 * at + 0.1},{3 * at + 2.2},{'ab'[at % 2]}\n" for at in range(count))
    (folder / "labels.csv").write_text(f"episode,start_s,end_s,label\n{rows}")
    return {"labels": "labels.csv"}


def viewers_own_labels(folder: Path, count: int) -> Settings:
    """Ten times the episodes, each with a viewer of its own."""
    labels, viewers = "episode,viewer,start_s,end_s,label\n", "episode,viewer,eda,eda_offset_s\n"
    for name in ("e", *(f"e{at}" for at in range(1, count // CUES_PER_EPISODE))):
        (folder / f"{name}.mp4").touch()
        write_srt(folder / f"{name}.srt", lines(CUES_PER_EPISODE))
        labels += "".join(f"{name},P{name},{start},{end},a\n" for start, end, _ in lines(CUES_PER_EPISODE))
        viewers += f"{name},P{name},{name}.acq,0\n"
    (folder / "labels.csv").write_text(labels)
    (folder / "viewers.csv").write_text(viewers)
    return {"labels": "labels.csv", "viewers": "viewers.csv"}


def meetings(folder: Path, count: int) -> Settings:
    """Ten times the recordings in one folder."""
    for at in range(count // CUES_PER_EPISODE):
        name = f"GMT20250101-{at:06}_Recording"
        (folder / f"{name}_640x360.mp4").touch()
        write_srt(folder / f"{name}.transcript.vtt", lines(CUES_PER_EPISODE, "guest one: This is line {}."))
    (folder / "e.mp4").unlink()
    return {}


def rolling(folder: Path, count: int) -> Settings:
    write_srt(folder / "e.srt", ((at, at + 1, f"line {at}\nline {at + 1}") for at in range(count)))
    return {}


def bilingual(folder: Path, count: int) -> Settings:
    write_srt(folder / "e.srt", [*lines(count // 2), *lines(count // 2, "Esta es la frase {}.")])
    return {"language": "en"}


def elan_tiers(folder: Path, count: int) -> Settings:
    from pympi import Eaf

    document = Eaf()
    for tier, text in (("A", "This is line {}."), ("emotion", "joy")):
        document.add_tier(tier)
        for start_s, end_s, words in lines(count, text):
            document.add_annotation(tier, int(1000 * start_s), int(1000 * end_s), words)
    document.to_file(folder / "e.eaf")
    return {}


def praat_tiers(folder: Path, count: int) -> Settings:
    text = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n{3 * count}\n<exists>\n2\n'
    for tier, words in (("A", "This is line {}."), ("tone", "dry")):
        text += f'"IntervalTier"\n"{tier}"\n0\n{3 * count}\n{count}\n'
        text += "".join(f'{start_s}\n{end_s}\n"{own}"\n' for start_s, end_s, own in lines(count, words))
    (folder / "e.TextGrid").write_text(text)
    return {}


CASES = (labels_by_time, viewers_own_labels, meetings, rolling, bilingual, elan_tiers, praat_tiers)


def prepared(case: Callable[[Path, int], Settings], folder: Path, count: int) -> Callable[[], float]:
    """A function that reads the case and returns the seconds that it took."""
    folder.mkdir()
    (folder / "e.mp4").touch()
    dataset = EpisodesDataset(path=".", cut_gap_s=10, **case(folder, count))

    def seconds() -> float:
        gc.collect()
        start = time.process_time()
        samples = dataset.read(folder, lambda name, files: [])
        taken_s = time.process_time() - start
        if len(samples) < count // 2:
            raise SystemExit(f"{case.__name__} gave only {len(samples)} samples")
        return taken_s

    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cues", type=int, default=1500)
    count = parser.parse_args().cues
    logging.disable(logging.WARNING)
    ratios = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = (prepared(case, Path(scratch, str(size)), size) for size in (count, 10 * count))
            small_s, large_s = map(min, zip(*((small(), large()) for _ in range(REPEATS)), strict=True))
        ratios.append(large_s / small_s)
        print(f"{case.__name__}: {small_s:.3f} s, then {large_s:.3f} s, {ratios[-1]:.1f}x", flush=True)
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
