import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from affectline.errors import AbsentModalityError, BadInputError, ProjectError
from affectline.features import decoders
from affectline.features.contract import Source
from affectline.features.decoders import PictureDecoder
from direct_encoding import load
from generated_media import add_video, encode_pictures, mux, numbers, truncate, write_clip, write_numbered


@pytest.fixture
def decord():
    return pytest.importorskip("decord")


def read(path, start_s=None, end_s=None, library="decord"):
    return PictureDecoder(np.asarray, library)(Source(path, {"start_s": start_s, "end_s": end_s}))


@pytest.mark.parametrize(
    ("ticks", "options"),
    [
        (np.arange(250), {}),
        (np.arange(250), {"shift": 207}),
        (np.arange(25, 250), {"audio_s": 2}),
        (np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 5, 30], 60)) - 1, {}),
    ],
    ids=["plain", "late start", "after the audio", "variable rate"],
)
def test_takes_the_same_moments_as_pyav(decord, tmp_path, ticks, options):
    path = write_numbered(tmp_path / "a.mp4", ticks, g="20", **options)
    for span in [(None, None), (4, 5.3)]:
        ours, pyav = read(path, *span), read(path, *span, library="pyav")
        assert numbers(ours) == numbers(pyav)
        np.testing.assert_array_equal(ours.time_s, pyav.time_s)


def test_the_pixels_are_decords(decord, data):
    path = data / "awkward-video/h264_10bits.mp4"
    frames = read(path)
    expected = decord.VideoReader(str(path)).get_batch((frames.time_s * 30).round().astype(int)).asnumpy()
    np.testing.assert_array_equal(frames.pixels, expected)
    assert not np.array_equal(frames.pixels, read(path, library="pyav").pixels)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_frames_are_upright_with_square_pixels(decord, tmp_path, turns, mirrored):
    picture = np.zeros((64, 96, 3), np.uint8)
    picture[:16, :12] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as out:
        stream = add_video(out, (96, 64))
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        mux(out, encode_pictures(stream, [picture] * 2))
    ours, pyav = (read(tmp_path / "a.mp4", library=library).pixels for library in ("decord", "pyav"))
    np.testing.assert_array_equal(ours > 127, pyav > 127)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("av1_video.mkv", "cannot read this AV1"),
        ("no_duration.webm", "cannot read"),
        ("sample_h264.ts", "repeated"),
    ],
)
def test_its_known_faults_are_refused(decord, data, name, words):
    with pytest.raises(BadInputError, match=f'decord .*{words}.*`decoder = "pyav"`'):
        read(data / "awkward-video" / name)


def test_frames_that_an_edit_list_shifts_are_refused(decord, tmp_path):
    path = write_numbered(tmp_path / "a.mp4", np.arange(100), g="50", sc_threshold="0", shift=-7)
    with pytest.raises(BadInputError, match="decord gives a wrong or repeated frame"):
        read(path, 0, 1)


def test_narrow_frames_that_it_garbles_are_refused(decord, tmp_path):
    with pytest.raises(BadInputError, match="decord garbles"):
        read(write_clip(tmp_path / "a.mp4", size=(48, 32), audio=False))


def test_a_repeat_is_refused_even_where_little_moves(decord, tmp_path, monkeypatch):
    with av.open(str(tmp_path / "a.mp4"), "w") as out:
        greys = [np.full((64, 64, 3), level, np.uint8) for level in (100, 103)]
        mux(out, encode_pictures(add_video(out, (64, 64), crf="1"), greys))
    assert len(read(tmp_path / "a.mp4").pixels) == 16
    take = decord.VideoReader.__getitem__
    monkeypatch.setattr(decord.VideoReader, "__getitem__", lambda reader, _: take(reader, 0))
    with pytest.raises(BadInputError, match="repeated"):
        read(tmp_path / "a.mp4")


def test_absent_and_truncated_video(tmp_path):
    with pytest.raises(AbsentModalityError):
        read(write_clip(tmp_path / "a.mp4", video=False))
    with pytest.raises(BadInputError, match="truncated"):
        read(truncate(write_clip(tmp_path / "b.mp4", seconds=2), keep=0.8))


def test_without_decord_loading_says_how_to_install_it(small_models, monkeypatch):
    monkeypatch.setattr(decoders, "find_spec", lambda _: None)
    with pytest.raises(ProjectError, match=r"affectline\[decord\]"):
        load("frames", small_models / "frames", decoder="decord")


def test_checking_for_it_does_not_import_it(decord):
    code = "import sys, affectline.features.decoders as d; d.require_library('decord')\n"
    code += "print('decord' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
