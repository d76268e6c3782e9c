"""H.264 frames that nothing needs are not decoded, and that changes no pixel."""

import shutil

import av
import numpy as np
import pytest

from affectline.errors import BadInputError
from affectline.formats.media.track import Track
from affectline.formats.media.video import Frames, FramesRequest, read_frames, read_spans
from generated_media import FPS, add_video, damage, encode_pictures

COUNT = 100
B_FRAMES = "b-adapt=0:bframes=3:scenecut=0:keyint=48"


def write(path, *parts):
    """One after another, a pan over noise for each string of x264's parameters."""
    scene = np.random.default_rng(0).integers(0, 256, (32, 32 + COUNT, 3), np.uint8).repeat(2, 0).repeat(2, 1)
    with av.open(str(path), "w") as out:
        stream, packets = None, []
        for part, parameters in enumerate(parts):
            with av.open(f"{path}.h264", "w") as other:
                options = {"x264-params": f"{B_FRAMES}:repeat-headers=1:{parameters}"}
                encoder = add_video(other if part else out, (64, 64), **options)
                stream = stream or encoder
                pictures = [scene[:, left : left + 64] for left in range(COUNT)]
                packets += encode_pictures(encoder, pictures, part * COUNT + np.arange(COUNT))
        for packet in packets:
            packet.stream = stream
        out.mux(packets)
    return path


def assert_as_in_sequence(path, frames):
    with av.open(str(path)) as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    np.testing.assert_array_equal(frames.pixels, [pictures[round(time_s * FPS)] for time_s in frames.time_s])


@pytest.fixture
def decoded(monkeypatch):
    """The frames that have come out of any decoder."""
    frames, decode = [], Track.decode

    def count(*arguments):
        frames.extend(new := decode(*arguments))
        return new

    monkeypatch.setattr(Track, "decode", count)
    return frames


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("a.mp4", "b-pyramid=normal"),
        ("a.mkv", "b-pyramid=none:direct=temporal"),
        ("a.flv", "b-pyramid=strict:ref=6"),
        ("a.mov", "open-gop=1"),
    ],
)
def test_fewer_frames_are_decoded_for_the_same_pixels(tmp_path, decoded, name, parameters):
    path = write(tmp_path / name, parameters)
    frames = read_frames(path, None, None, count=16, convert=np.asarray)
    assert len(decoded) < 0.65 * COUNT
    assert_as_in_sequence(path, frames)


@pytest.mark.parametrize("parts", [["interlaced=1"], ["", "interlaced=1"]], ids=["always", "midway"])
def test_interlaced_video_is_decoded_whole(tmp_path, decoded, parts):
    path = write(tmp_path / "a.mkv", *parts)
    frames = read_frames(path, None, None, count=16, convert=np.asarray)
    assert len({frame.pts for frame in decoded}) == COUNT * len(parts)
    assert_as_in_sequence(path, frames)


def test_damage_in_a_spare_frame_fails_only_the_spans_that_take_it(tmp_path):
    original = write(tmp_path / "whole.mp4", "b-pyramid=none:qp=5")
    # Frame 49 is among the first after a keyframe, and 66 is far from one.
    for number in (49, 66):
        with av.open(str(original)) as container:
            packet = next(p for p in container.demux(video=0) if p.pts * p.time_base * FPS == number)
        path = shutil.copyfile(original, tmp_path / "a.mp4")
        damage(path, at=(packet.pos + 8) / path.stat().st_size, length=packet.size - 10, seed=0)
        spans_s = [(0, 2.4), (2, 4), (number / FPS, (number + 1) / FPS)]
        requests = [FramesRequest(*span_s, 1, np.asarray) for span_s in spans_s]
        for group in (requests, requests[:2], requests[1:2]):
            for index, result in read_spans(path, group):
                assert isinstance(result, BadInputError if group[index] is requests[2] else Frames)
                if isinstance(result, Frames):
                    assert_as_in_sequence(original, result)
