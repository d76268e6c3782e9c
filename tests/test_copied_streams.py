"""Video that was cut or joined without encoding it again gives the pixels of a decode from its start."""

import shutil
import subprocess

import av
import numpy as np
import pytest

from affectline.errors import BadInputError
from affectline.media.track import Track
from affectline.media.video import FramesRequest, read_frames, read_spans

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")

FPS, PART_S = 25, 4
OPEN_GOP = "-x264-params open-gop=1:keyint=30:scenecut=0:ref=3:bframes=3"


@pytest.fixture
def ffmpeg(tmp_path):
    def run(arguments):
        subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments.split()], cwd=tmp_path, check=True)
        return tmp_path / arguments.split()[-1]

    return run


def encode(ffmpeg, options, name):
    return ffmpeg(f"-f lavfi -i testsrc2=s=96x64:r={FPS}:d={PART_S} -c:v libx264 -threads 1 {options} {name}")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.mp4", [f"-tune film {OPEN_GOP}", f"-tune animation {OPEN_GOP}"]),
        ("a.mkv", [f"-crf 20 {OPEN_GOP}", f"-crf 26 {OPEN_GOP}", f"-crf 20 {OPEN_GOP}"]),
        ("b.mkv", ["-bf 0 -g 40", "-bf 3 -b_strategy 0 -g 40"]),
    ],
    ids=["other tuning", "other quality", "B-frames from midway"],
)
def test_joined_parts(ffmpeg, tmp_path, name, parts):
    names = [encode(ffmpeg, options, f"{at}.mp4").name for at, options in enumerate(parts)]
    (tmp_path / "parts.txt").write_text("".join(f"file {own}\n" for own in names))
    path = ffmpeg(f"-f concat -i parts.txt -c copy {name}")
    with av.open(str(path)) as container:
        origin_s = container.start_time / av.time_base
        shown = [(frame.time - origin_s, frame.to_ndarray(format="rgb24")) for frame in container.decode()]
    chosen = shown[1:-1:7]
    requests = [FramesRequest(time_s + 0.01, time_s + 0.03, 1, np.asarray) for time_s, _ in chosen]
    together = dict(read_spans(path, requests))
    for at, (_, pixels) in enumerate(chosen):
        ((_, alone),) = read_spans(path, requests[at : at + 1])
        np.testing.assert_array_equal(alone.pixels[0], pixels)
        np.testing.assert_array_equal(together[at].pixels[0], pixels)


@pytest.mark.parametrize("first", range(50, 54))
def test_a_cut_that_opens_on_a_b_frame_is_decoded_once(ffmpeg, monkeypatch, first):
    encode(ffmpeg, "-bf 3 -b_strategy 0 -sc_threshold 0", "whole.mp4")
    path = ffmpeg(f"-ss {first / FPS} -i whole.mp4 -c copy cut.mp4")
    packets, decode = [], Track.decode
    monkeypatch.setattr(Track, "decode", lambda *a: packets.append(a[1]) or decode(*a))
    read_frames(path, None, None, count=4, convert=np.asarray)
    assert len(packets) <= FPS * PART_S + 1


def test_timestamps_in_the_order_of_decoding_are_named_as_a_cause(ffmpeg):
    encode(ffmpeg, "-bf 3 -b_strategy 0", "raw.h264")
    path = ffmpeg(f"-r {FPS} -i raw.h264 -c copy a.mp4")
    with pytest.raises(BadInputError, match="timestamps are wrong: encode it again"):
        read_frames(path, None, None, count=16, convert=np.asarray)
