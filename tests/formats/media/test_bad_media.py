import errno
import io
import math
import re
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from affectline.errors import BadInputError
from affectline.formats.media import failures, opening, track
from affectline.formats.media.audio import read_audio
from affectline.formats.media.video import read_frames
from generated_media import (
    FPS,
    add_audio,
    add_video,
    damage,
    encode_pictures,
    encode_sound,
    mux,
    tones,
    truncate,
    write_clip,
)


def frames(path, start_s=None, end_s=None):
    return read_frames(path, start_s, end_s, count=16, convert=np.asarray).pixels


def audio(path, start_s=None, end_s=None):
    return read_audio(path, start_s, end_s, rate_hz=16000)


both = pytest.mark.parametrize("read", [frames, audio])

# Name: video codec, audio codec, options of the container.
RECIPES = {
    "fast_start.mp4": ("libx264", "libmp3lame", {"movflags": "faststart"}),
    "fragmented.mp4": ("libx264", "aac", {"movflags": "frag_keyframe+empty_moov"}),
    "a.mkv": ("libx264", "aac", {}),
    "live.mkv": ("libx264", "aac", {"live": "1"}),
    "a.webm": ("libvpx", "libopus", {}),
    "a.avi": ("mpeg4", "libmp3lame", {}),
    "a.flv": ("libx264", "aac", {}),
    "a.ts": ("mpeg2video", "mp2", {}),
    "a.flac": (None, "flac", {}),
    "a.mp3": (None, "libmp3lame", {}),
    "a.ogg": (None, "libopus", {}),
    "a.wav": (None, "pcm_s16le", {}),
    "a.w64": (None, "pcm_s16le", {}),
    "a.aiff": (None, "pcm_s16be", {}),
    "a.au": (None, "pcm_s16be", {}),
}
READS = [(name, audio) for name in RECIPES] + [(name, frames) for name in RECIPES if RECIPES[name][0]]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Six seconds of each recipe."""
    folder = tmp_path_factory.mktemp("media")
    pictures = (
        np.random.default_rng(0).integers(0, 256, (6 * FPS, 8, 8, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    )
    for name, (video_codec, audio_codec, options) in RECIPES.items():
        with av.open(str(folder / name), "w", container_options=options) as out:
            video = video_codec and add_video(out, (32, 32), video_codec, g="25")
            packets = encode_sound(add_audio(out, audio_codec, rate_hz=48000), tones(6, rate_hz=48000)[None])
            mux(out, packets + (encode_pictures(video, pictures) if video else []))
    return folder


@pytest.fixture
def copy(originals, tmp_path):
    return lambda name: shutil.copyfile(originals / name, tmp_path / name)


def refusal(read, path, *span):
    with pytest.raises(BadInputError) as caught:
        read(path, *span)
    message = str(caught.value)
    assert path.name not in message
    assert path.parent.name not in message
    return message


def stated_s(message):
    return float(re.search(r"([\d.]+) s\b", message)[1])


@pytest.mark.parametrize(("name", "read"), READS)
def test_cut_short(originals, copy, name, read):
    assert len(read(originals / name))
    message = refusal(read, truncate(copy(name), keep=0.61))
    assert "truncated" in message
    assert 2 < stated_s(message) < 4.2
    assert "truncated" in refusal(read, truncate(copy(name), keep=0.61), 5, 5.5)


@both
def test_span_before_the_cut_is_read(originals, copy, read):
    path = truncate(copy("fast_start.mp4"), keep=0.61)
    np.testing.assert_array_equal(read(path, 0.5, 2), read(originals / path.name, 0.5, 2))


@both
def test_cut_before_the_index_or_inside_it(tmp_path, read):
    assert "truncated" in refusal(read, truncate(write_clip(tmp_path / "index_last.mov")))
    assert "truncated" in refusal(read, truncate(write_clip(tmp_path / "index_first.mp4"), keep=0.05))


@pytest.mark.parametrize("seed", [None, 1], ids=["zeros", "noise"])
@pytest.mark.parametrize(("name", "read"), [case for case in READS if "pcm" not in RECIPES[case[0]][1]])
def test_damage_in_the_middle(copy, name, read, seed):
    path = copy(name)
    message = refusal(read, damage(path, length=path.stat().st_size // 5, seed=seed))
    assert "Replace the file" in message
    assert 1.5 < stated_s(message) < 4.5


@both
def test_damage_outside_the_span_is_harmless(originals, copy, read):
    path = damage(copy("fast_start.mp4"))
    for span in [(0, 1.5), (5.1, 6)]:
        np.testing.assert_array_equal(read(path, *span), read(originals / path.name, *span))


def test_damage_that_begins_before_an_audio_span_is_not_taken_for_a_pause(copy):
    path = copy("fast_start.mp4")
    damage(path, at=0.45, length=path.stat().st_size // 4, seed=1)
    assert "damaged" in refusal(audio, path, 3.5, 6)


def test_a_few_zeros_in_any_h264_packet(copy):
    path = copy("fast_start.mp4")
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size > 60]
    for packet in packets[1::15]:
        damage(copy(path.name), at=(packet.pos + packet.size - 30) / path.stat().st_size, length=12)
        assert "video is damaged" in refusal(frames, path)


@both
def test_timestamps_that_start_again(copy, read):
    path = copy("a.ts")
    path.write_bytes(path.read_bytes() * 2)
    assert re.search("jump back|damaged", refusal(read, path))


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_wav_written_to_a_pipe_is_whole(originals, copy, size):
    path = copy("a.wav")
    header, samples = path.read_bytes().split(b"data", 1)
    path.write_bytes(header + b"data" + size.to_bytes(4, "little") + samples[4:])
    np.testing.assert_array_equal(audio(path), audio(originals / "a.wav"))


@pytest.mark.parametrize("name", ["fast_start.mp4", "a.mkv", "a.wav", "a.mp3", "a.avi"])
def test_bytes_after_the_end_are_ignored(originals, copy, name):
    path = copy(name)
    path.write_bytes(path.read_bytes() + b"Shot on a camera that signs its files. " * 30)
    np.testing.assert_array_equal(audio(path), audio(originals / name))


@both
def test_files_that_are_not_media(tmp_path, read):
    path = tmp_path / "clip.mp4"
    path.touch()
    assert "empty" in refusal(read, path)
    for content in [
        b"x",
        b"<html>Not found</html>\n" * 99,
        bytes(9999),
        np.random.default_rng(0).bytes(9999),
    ]:
        path.write_bytes(content)
        assert "not video or audio" in refusal(read, path)
    Image.new("RGB", (32, 32)).save(path, "PNG")
    assert "not video or audio" in refusal(read, path)


@both
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_files_that_name_other_files(tmp_path, monkeypatch, read, name, text):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "other.ts")
    (tmp_path / name).write_text(text)
    assert "playlist" in refusal(read, tmp_path / name)


@both
@pytest.mark.parametrize("name", ["take:1.mp4", "concat:a|b", "100% é %03d.png", "-"])
def test_the_name_does_not_matter(originals, tmp_path, monkeypatch, read, name):
    monkeypatch.chdir(tmp_path)
    path = shutil.copyfile(originals / "a.mkv", tmp_path / name).relative_to(tmp_path)
    np.testing.assert_array_equal(read(path, 0, 1), read(originals / "a.mkv", 0, 1))


@both
@pytest.mark.parametrize(
    ("span", "words"),
    [
        ((7, 8), "after its end at 6.0"),
        ((1e300, None), "after its end"),
        ((-2, -1), "before its start"),
        ((2, 2), "is empty"),
        ((math.nan, 2), "is empty"),
    ],
)
def test_spans_that_hold_nothing(originals, read, span, words):
    assert words in refusal(read, originals / "fast_start.mp4", *span)


@both
@pytest.mark.parametrize("name", ["fast_start.mp4", "live.mkv"])
def test_span_limit(originals, monkeypatch, read, name):
    monkeypatch.setattr(failures, "MAX_SPAN_S", 4)
    assert "MAX_SPAN_S" in refusal(read, originals / name)
    assert len(read(originals / name, 3, 1e9))


@pytest.fixture(scope="module")
def five_hours(tmp_path_factory):
    """A picture and a moment of sound in every minute."""
    path = tmp_path_factory.mktemp("long") / "a.mkv"
    with av.open(str(path), "w") as out:
        video, sound = add_video(out, (32, 32), g="5"), add_audio(out, "pcm_s16le", rate_hz=16000)
        packets = encode_sound(sound, np.zeros((1, 301 * 4096), np.float32))
        for minute, packet in enumerate(packets):
            packet.pts = packet.dts = round(60 * minute / packet.time_base)
        pictures = np.zeros((301, 32, 32, 3), np.uint8)
        mux(out, packets + encode_pictures(video, pictures, np.arange(301) * 60 * FPS))
    return path


@both
def test_five_minutes_are_read_and_five_hours_refused_undecoded(five_hours, monkeypatch, read):
    assert len(read(five_hours, 600, 905))
    monkeypatch.delattr(track.Track, "decode")
    assert "MAX_SPAN_S (14,400 s)" in refusal(read, five_hours)


def test_8k_is_read_and_16k_refused_undecoded(tmp_path, monkeypatch):
    def write(width, height, body):
        path = tmp_path / "a.y4m"
        path.write_bytes(f"YUV4MPEG2 W{width} H{height} F25:1 Cmono\nFRAME\n".encode() + body)
        return path

    path = write(7680, 4320, bytes(7680 * 4320))
    assert read_frames(
        path, None, None, count=1, convert=lambda image: np.array(image.size)
    ).pixels.tolist() == [[7680, 4320]]
    monkeypatch.delattr(track.Track, "decode")
    assert "MAX_FRAME_PIXELS (67,108,864)" in refusal(frames, write(15360, 8640, bytes(99)))


@pytest.mark.parametrize("name", ["fast_start.mp4", "a.webm", "a.ts", "a.flv"])
def test_frame_size_limit(originals, monkeypatch, name):
    monkeypatch.setattr(failures, "MAX_FRAME_PIXELS", 32 * 32 - 1)
    assert "MAX_FRAME_PIXELS" in refusal(frames, originals / name)
    assert len(audio(originals / name))


@both
@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), MemoryError()])
@pytest.mark.parametrize("after_bytes", [0, 60000])
def test_the_machines_errors_pass_through(originals, monkeypatch, read, error, after_bytes):
    class FailingDisk(io.FileIO):
        def read(self, size):
            if self.tell() >= after_bytes:
                raise error
            return super().read(size)

    monkeypatch.setattr(opening, "FileIO", FailingDisk)
    with pytest.raises(type(error)) as caught:
        read(originals / "a.mkv")
    assert caught.value is error


@both
def test_missing_file(tmp_path, read):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "gone.mp4")


def test_reading_leaves_pyavs_logging_as_it_was(copy, capfd):
    # Importing an older torchvision sets it.
    av.logging.set_level(None)
    refusal(frames, damage(copy("a.mkv")))
    assert av.logging.get_level() is None
    assert capfd.readouterr().err == ""


def test_readers_do_not_import_torch():
    code = "import sys; from affectline.formats.media import audio, video; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
