import math
from fractions import Fraction

import av
import numpy as np
import pytest

from affectline.errors import AbsentModalityError, BadInputError
from affectline.formats.media.track import Track
from affectline.formats.media.video import read_frames
from generated_media import (
    BITS,
    FPS,
    add_audio,
    add_video,
    encode_pictures,
    encode_sound,
    mux,
    numbered,
    numbers,
    tones,
    write_clip,
    write_numbered,
)

OPEN_GOP = "open-gop=1:keyint=18:min-keyint=18:b-adapt=0:bframes=3:scenecut=0"
STEADY = np.arange(250)
VARIABLE = np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 5, 30], 60)) - 1


def read(path, start_s=None, end_s=None, count=16):
    return read_frames(path, start_s, end_s, count=count, convert=np.asarray)


def on_display(ticks, start, end, count):
    """In exact arithmetic, with times in frames."""
    middles = [start + (end - start) * Fraction(2 * part + 1, 2 * count) for part in range(count)]
    return [max(tick for tick in ticks.tolist() if tick <= middle) for middle in middles]


@pytest.mark.parametrize(
    ("name", "ticks", "options"),
    [
        ("b_frames.mp4", STEADY, {"g": "20"}),
        ("one_keyframe.mp4", STEADY, {"g": "999", "sc_threshold": "0"}),
        ("open_gop.mp4", STEADY, {"x264-params": OPEN_GOP}),
        ("open_gop.mkv", STEADY, {"x264-params": OPEN_GOP}),
        ("open_gop.ts", STEADY, {"x264-params": OPEN_GOP, "shift": 500}),
        ("gradual_refresh.mp4", STEADY, {"x264-params": "intra-refresh=1:keyint=20:scenecut=0"}),
        ("late_start.mp4", STEADY, {"g": "20", "shift": 207}),
        ("edit_list.mp4", STEADY, {"g": "20", "sc_threshold": "0", "shift": -7}),
        ("variable_rate.mp4", VARIABLE, {"g": "8"}),
        ("variable_rate.webm", VARIABLE, {"codec": "libvpx", "g": "8"}),
        ("no_presentation_times.avi", STEADY, {"g": "20"}),
        ("mpeg4.avi", STEADY, {"codec": "mpeg4"}),
        ("b_frames.flv", STEADY, {"g": "20"}),
        ("hevc.mp4", STEADY, {"codec": "libx265", "x265-params": "keyint=20:log-level=0:pools=none"}),
    ],
)
def test_takes_the_frame_on_display_at_each_midpoint(tmp_path, name, ticks, options):
    path = write_numbered(tmp_path / name, ticks, **options)
    zero = max(int(ticks[0]), -options.get("shift", 0))
    for start, end, count in [(0, 240, 16), (0, 240, 2), (100, 132, 16), (70, 73, 16), (33, 211, 5)]:
        frames = read(path, start / FPS, end / FPS, count)
        expected = on_display(ticks, zero + start, zero + end, count)
        assert numbers(frames) == expected
        np.testing.assert_allclose(frames.time_s, (np.array(expected) - zero) / FPS, atol=1e-9)


def test_mpeg4_with_b_frames_in_avi_runs_one_frame_late_as_in_ffmpeg(tmp_path):
    path = write_numbered(tmp_path / "clip.avi", STEADY, codec="mpeg4", bf="2")
    frames = read(path, 4, 6, count=50)
    assert numbers(frames) == list(range(99, 149))
    assert frames.time_s == pytest.approx(np.arange(100, 150) / FPS)


@pytest.mark.parametrize("span", [(None, None), (-3, 1e300), (0, math.inf)])
def test_span_is_clipped_to_the_video(tmp_path, span):
    path = write_numbered(tmp_path / "clip.mp4", np.arange(32))
    frames = read(path, *span)
    assert numbers(frames) == list(range(1, 32, 2))
    assert (frames.pixels.dtype, frames.time_s.dtype) == (np.uint8, np.float64)


def test_video_that_starts_after_the_audio_keeps_the_shared_clock(tmp_path):
    path = write_numbered(tmp_path / "clip.mp4", np.arange(25, 50), audio_s=3)
    assert read(path, count=5).time_s == pytest.approx([1.08, 1.28, 1.48, 1.68, 1.88])
    for span in [(0, 0.9), (2.2, 2.8)]:
        with pytest.raises(AbsentModalityError, match="no video during this span"):
            read(path, *span)
    with pytest.raises(BadInputError, match=r"after its end at 3\.0"):
        read(path, 3.5, 4)


def test_each_distinct_frame_is_converted_once(tmp_path):
    path = write_numbered(tmp_path / "clip.mp4", np.arange(4))
    seen = []
    frames = read_frames(path, None, None, count=16, convert=lambda image: seen.append(1) or np.array(image))
    assert numbers(frames) == np.arange(4).repeat(4).tolist()
    assert len(seen) == 4


def test_long_gaps_are_not_decoded(tmp_path, monkeypatch):
    path = write_numbered(tmp_path / "clip.mp4", np.arange(1000), g="10")
    decode, calls = Track.decode, []
    monkeypatch.setattr(Track, "decode", lambda *args: calls.append(1) or decode(*args))
    assert numbers(read(path, count=4)) == [125, 375, 625, 875]
    assert len(calls) < 80


def test_plain_video_equals_pyav(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", size=(100, 66))
    with av.open(str(path)) as container:
        expected = [np.asarray(frame.to_image()) for frame in container.decode(video=0)]
    np.testing.assert_array_equal(read(path, count=FPS).pixels, expected)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_pixel_aspect_then_rotation_then_mirroring(tmp_path, turns, mirrored):
    picture = np.zeros((32, 48, 3), np.uint8)
    picture[:16, :12] = 255
    with av.open(str(tmp_path / "clip.mp4"), "w") as out:
        stream = add_video(out, (48, 32))
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        mux(out, encode_pictures(stream, [picture]))
    expected = np.rot90(picture.repeat(2, axis=1), turns)
    (shown,) = read(tmp_path / "clip.mp4", count=1).pixels
    np.testing.assert_array_equal(shown > 127, (expected[:, ::-1] if mirrored else expected) > 127)


@pytest.mark.parametrize("codec", ["libx264", "libvpx-vp9"])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_colour_range_and_matrix(tmp_path, codec, full_range, matrix, red, blue):
    rgb = np.array([220, 30, 90])
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = np.array([(rgb[2] - luma) / (2 - 2 * blue), (rgb[0] - luma) / (2 - 2 * red)])
    yuv = [luma, *(128 + chroma)] if full_range else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    frame = av.VideoFrame(32, 32, "yuv420p")
    for plane, value in zip(frame.planes, yuv, strict=True):
        plane.update(bytes([round(value)]) * plane.buffer_size)
    with av.open(str(tmp_path / "clip.mkv"), "w") as out:
        stream = add_video(out, (32, 32), codec, crf="1")
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_range = matrix, 1 + full_range
        mux(out, stream.encode(frame) + stream.encode(None))
    np.testing.assert_allclose(read(tmp_path / "clip.mkv", count=1).pixels[0, 16, 16], rgb, atol=3)


@pytest.mark.parametrize("default", [0, 1])
def test_default_stream_is_read(tmp_path, default):
    with av.open(str(tmp_path / "clip.mkv"), "w") as out:
        streams = [add_video(out, (8 * BITS, 32)) for _ in range(2)]
        streams[default].disposition = av.stream.Disposition.default
        mux(out, [p for index, s in enumerate(streams) for p in encode_pictures(s, [numbered(index)] * 3)])
    assert numbers(read(tmp_path / "clip.mkv", count=1)) == [default]


def test_cover_art_is_not_video(tmp_path):
    with av.open(str(tmp_path / "song.flac"), "w") as out:
        audio, cover = add_audio(out, "flac"), add_video(out, (8 * BITS, 32), "png", pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        mux(out, encode_pictures(cover, [numbered(5)]) + encode_sound(audio, tones(0.5)[None]))
    with av.open(str(tmp_path / "song.flac")) as container:
        assert container.streams.video
    with pytest.raises(AbsentModalityError, match="no video stream"):
        read(tmp_path / "song.flac")


@pytest.mark.parametrize(
    ("name", "height", "width", "middle_s"),
    [
        ("sample_rotate_and_reflect.mp4", 1080, 720, 0.5005),
        ("nasa_13013_rotated.mp4", 480, 270, 0.2669),
        ("bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4", 640, 1137, 2.0),
        ("sample_fragmented.mp4", 720, 1080, 0.5672),
        ("sample_h264.ts", 480, 854, 0.5),
        ("sample_android_slow_motion.mp4", 720, 1280, 0.0),
        ("testsrc2_odd_height_and_width_vp9.mp4", 241, 321, 0.48),
        ("h265_10bits.mp4", 200, 200, 0.5),
        ("av1_video.mkv", 360, 640, 2.48),
    ],
)
def test_awkward_recordings(data, name, height, width, middle_s):
    frames = read(data / "awkward-video" / name, count=1)
    assert frames.pixels.shape == (1, height, width, 3)
    assert frames.time_s[0] == pytest.approx(middle_s, abs=1e-4)
