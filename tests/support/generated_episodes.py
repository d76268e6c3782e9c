"""Small episodes whose shots and subtitles are known, and a stand-in for the store."""

import re
from fractions import Fraction

import av
import numpy as np

from affectline.datasets.episodes.dataset import EpisodesDataset
from affectline.errors import AffectlineError
from affectline.features.kinds import FILE_SCANS
from generated_media import FPS, add_video, encode_pictures, mux

SIZE = (96, 64)
# A shot, its reverse, and another place.
ANN, BO, STREET = (200, 120, 60), (120, 60, 40), (40, 110, 220)


def write_srt(path, *cues):
    """Each cue is (start_s, end_s, text)."""

    def clock(time_s):
        return f"00:{int(time_s) // 60:02}:{time_s % 60:06.3f}".replace(".", ",")

    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = (
        f"{n}\n{clock(start)} --> {clock(end)}\n{text}\n" for n, (start, end, text) in enumerate(cues, 1)
    )
    path.write_text("\n".join(blocks), encoding="utf-8")


def write_vtt(path, *cues):
    """Each cue is (start_s, end_s, text)."""
    write_srt(path, *cues)
    text = re.sub(r"(:\d\d),(\d{3})", r"\1.\2", path.read_text(encoding="utf-8"))
    path.write_text(f"WEBVTT\n\n{text}", encoding="utf-8")


def write_ass(path, *cues):
    """Each cue is (start_s, end_s, text, style), within the first minute."""
    events = (
        f"Dialogue: 0:00:{start:05.2f},0:00:{end:05.2f},{style},{text}\n" for start, end, text, style in cues
    )
    path.write_text("[Events]\nFormat: Start, End, Style, Text\n" + "".join(events), encoding="utf-8")


def read_episodes(folder, **settings):
    """With no search for cuts, so that an empty file will do for a video that has subtitles."""
    return EpisodesDataset(**{"path": ".", "cut_gap_s": 10, **settings}).read(folder, Scanner())


def write_episode(path, shots=((ANN, 1),), *, tracks=(), codec="libx264", first_s=0, **options):
    """Shots are (colour, seconds). Tracks are (metadata, cues), stored as SubRip."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures = []
    for colour, seconds in shots:
        texture = np.random.default_rng(colour).uniform(0.6, 1.1, (SIZE[1] // 4, SIZE[0] // 4, 1))
        picture = (texture.repeat(4, 0).repeat(4, 1) * colour).astype(np.uint8)
        pictures += [np.roll(picture, step // 4, 1) for step in range(round(seconds * FPS))]
    with av.open(f"file:{path}", "w") as out:
        video = add_video(out, SIZE, codec, **options)
        packets = []
        for metadata, cues in tracks:
            stream = out.add_mux_stream("subrip")
            stream.metadata.update(metadata)
            for start_s, end_s, text in cues:
                packet = av.Packet(text if isinstance(text, bytes) else text.encode())
                packet.stream, packet.time_base = stream, Fraction(1, 1000)
                packet.pts = packet.dts = round((first_s + start_s) * 1000)
                packet.duration = round((end_s - start_s) * 1000)
                packets.append(packet)
        mux(out, packets + encode_pictures(video, pictures, np.arange(len(pictures)) + first_s * FPS))
    return path


def analysis(name, sample):
    extractor = FILE_SCANS[name]
    encoder = extractor.load(None, "cpu")
    try:
        (arrays,) = encoder.encode([encoder.decode(extractor.source(sample))])
    except AffectlineError as error:
        return error
    return {column: values.tolist() for column, values in arrays.items()}


class Scanner:
    """Hears the same words in every file, and notes what it is asked."""

    def __init__(self):
        self.calls = []

    def __call__(self, name, samples):
        self.calls.append((name, [sample.id for sample in samples]))
        heard = {
            "segment_start_s": [0.2],
            "segment_end_s": [0.8],
            "segment_text": [" Heard."],
            "language": "en",
        }
        return [heard if name == "transcript" else analysis(name, sample) for sample in samples]
