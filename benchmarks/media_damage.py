"""Prints how often spoiled copies of MP4 clips are refused. Usage: media_damage.py FOLDER"""

import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import av
import numpy as np

from affectline.errors import BadInputError
from affectline.formats.media.audio import read_audio
from affectline.formats.media.video import read_frames

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from generated_media import damage, truncate

CLIP_STEP = 10
PLACES = (0.2, 0.4, 0.6, 0.8)
LENGTHS = (16, 256, 1024, 4096)
READERS = {
    "video": lambda path: read_frames(path, None, None, count=16, convert=np.asarray).pixels,
    "audio": lambda path: read_audio(path, None, None, rate_hz=16000),
}


def outcome(kind, path, expected):
    try:
        return "unchanged" if np.array_equal(READERS[kind](path), expected[kind]) else "missed"
    except BadInputError:
        return "refused"


def write_fast_start(source, target):
    with av.open(source) as old, av.open(target, "w", container_options={"movflags": "faststart"}) as new:
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in old.demux():
            if packet.size:
                packet.stream = streams[packet.stream.index]
                new.mux(packet)


def measure(clips, copy):
    counts = defaultdict(Counter)
    rng = np.random.default_rng(0)
    for clip in clips:
        expected = {kind: read(clip) for kind, read in READERS.items()}
        with av.open(clip) as container:
            extents = [(p.stream.type, p.pos, p.pos + p.size) for p in container.demux() if p.size]
        for write, keep in product((shutil.copyfile, write_fast_start), (*PLACES, 0.999)):
            write(clip, copy)
            truncate(copy, keep=keep)
            for kind in READERS:
                counts["cut", 0, kind][outcome(kind, copy, expected)] += 1
        for fill, length, at in product(("zeros", "noise"), LENGTHS, PLACES):
            seed = None if fill == "zeros" else int(rng.integers(2**31))
            damage(shutil.copyfile(clip, copy), at=at, length=length, seed=seed)
            start = int(clip.stat().st_size * at)
            for kind in {kind for kind, first, stop in extents if first < start + length and stop > start}:
                counts[fill, length, kind][outcome(kind, copy, expected)] += 1
    return counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        clips = sorted(Path(sys.argv[1]).glob("*.mp4"))[::CLIP_STEP]
        for case, count in sorted(measure(clips, Path(scratch) / "copy.mp4").items()):
            print(*case, dict(count))
