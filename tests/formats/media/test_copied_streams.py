"""Video that was cut or joined without encoding it again gives the pixels of a decode from its start."""

import shutil
import subprocess

import av
import numpy as np
import pytest

from affectline.errors import BadInputError
from affectline.formats.media.track import Track
from affectline.formats.media.video import FramesRequest, read_frames, read_spans
from generated_media import damage

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed"),
]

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


H264 = "-c:v libx264 -g 30"


@pytest.mark.parametrize(
    ("options", "original", "copying"),
    [
        (H264, "a.avi", "-i a.avi -c copy b.mp4"),
        (H264, "a.avi", "-fflags +genpts -i a.avi -c copy b.mkv"),
        (H264, "a.avi", "-fflags +genpts -i a.avi -c copy b.ts"),
        (H264, "a.avi", "-i a.avi -c copy b.mov"),
        (f"-c:v libx264 {OPEN_GOP}", "a.avi", "-i a.avi -c copy b.mp4"),
        (H264, "a.h264", f"-r {FPS} -i a.h264 -c copy b.mp4"),
        ("-c:v libx265 -x265-params log-level=0:keyint=30", "a.hevc", f"-r {FPS} -i a.hevc -c copy b.mp4"),
        ("-c:v mpeg4 -bf 2", "a.avi", "-i a.avi -c copy b.mp4"),
        ("-c:v mpeg2video -bf 2", "a.avi", "-i a.avi -c copy b.mov"),
    ],
)
def test_a_stream_copied_without_presentation_times_is_shown_in_the_decoders_order(
    ffmpeg, options, original, copying
):
    source = ffmpeg(f"-f lavfi -i testsrc2=s=96x64:r={FPS}:d={PART_S} -threads 1 {options} {original}")
    with av.open(str(source)) as container:
        shown = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    path = ffmpeg(copying)
    with av.open(str(path)) as container:
        hidden = sum(packet.is_discard for packet in container.demux(video=0))
    shown = shown[hidden:]
    whole = read_frames(path, None, None, count=len(shown), convert=np.asarray)
    np.testing.assert_array_equal(whole.pixels, shown)
    np.testing.assert_allclose(whole.time_s, np.arange(len(shown)) / FPS, atol=1e-3)

    numbers = [*range(5), *range(26, 36), *range(57, 64), len(shown) - 1]
    requests = [FramesRequest(at / FPS + 0.01, at / FPS + 0.03, 1, np.asarray) for at in numbers]
    together = dict(read_spans(path, requests))
    for at, number in enumerate(numbers):
        ((_, alone),) = read_spans(path, requests[at : at + 1])
        np.testing.assert_array_equal(alone.pixels[0], shown[number], f"frame {number}")
        np.testing.assert_array_equal(together[at].pixels[0], shown[number], f"frame {number}")


def test_damage_in_such_a_stream_is_still_found(ffmpeg):
    encode(ffmpeg, "", "a.avi")
    path = damage(ffmpeg("-i a.avi -c copy b.mp4"), at=0.6, length=512)
    with pytest.raises(BadInputError, match="damaged"):
        read_frames(path, None, None, count=16, convert=np.asarray)
