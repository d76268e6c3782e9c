"""Every file of `awkward-video`, against the ffmpeg program."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from affectline.errors import AbsentModalityError
from affectline.formats.media.audio import SoundRequest, read_sounds
from affectline.formats.media.video import read_frames

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")

# Name: the width and height on display, the second up to which frames are compared (early in the files that
# are slow to decode), and whether it has audio.
FILES = {
    "av1_video.mkv": ((640, 360), 4.9, False),
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4": ((1137, 640), 1.9, False),
    "bbb_surround.mp4": ((384, 216), 7.9, True),
    "edit_list_positive_shift.mp4": ((1920, 1080), 1.9, True),
    "h264_10bits.mp4": ((200, 200), 0.93, False),
    "h265_10bits.mp4": ((200, 200), 0.93, False),
    "nasa_13013.mp4": ((480, 270), 3.9, True),
    "nasa_13013_rotated.mp4": ((270, 480), 0.53, False),
    "no_duration.webm": ((1280, 720), 1.9, True),
    "popeye_vobsub.mkv": ((640, 478), 3.9, False),
    "sample.avi": ((960, 400), 3.9, True),
    "sample_android_slow_motion.mp4": ((1280, 720), 0.45, False),
    "sample_audio_only.mp4": (None, None, True),
    "sample_av1.mp4": ((1080, 720), 0.93, True),
    "sample_edit_list.mp4": ((1080, 1920), 0.31, True),
    "sample_fragmented.mp4": ((1080, 720), 0.93, True),
    "sample_h264.ts": ((854, 480), 0.93, False),
    "sample_rotate_and_reflect.mp4": ((720, 1080), 0.93, True),
    "sample_shorter_audio.mp4": ((320, 240), 1.15, True),
    "sample_video_only.mp4": ((1080, 720), 0.93, False),
    "sample_with_ass_subtitles.mkv": ((1080, 720), 0.93, True),
    "sample_with_color_info.mp4": ((1080, 1920), 0.19, True),
    "sample_with_srt.mkv": ((1080, 720), 0.93, True),
    "sample_with_vtt_subtitles.mkv": ((1080, 720), 0.93, True),
    "test_non_zero_start.mp4": ((199, 112), 0.37, False),
    "testsrc2_odd_height_and_width_vp9.mp4": ((321, 241), 0.93, False),
}
COUNT = 5
# Their pixels are stretched, or their sharp colours interpolated, by another filter than ffmpeg's.
INTERPOLATED = ("bbb_800x640", "popeye", "test_non_zero_start", "h264_10bits", "h265_10bits", "testsrc2_odd")


def ffmpeg(path, *options):
    """What it writes, and the time of each frame that a `showinfo` filter saw."""
    done = subprocess.run(
        ["ffmpeg", "-nostdin", "-threads", "1", "-i", path, *options, "-"], capture_output=True, check=True
    )
    return done.stdout, np.array(re.findall(rb"pts_time:(\S+)", done.stderr), float)


def test_the_list_is_complete(data):
    assert {path.name for path in (data / "awkward-video").glob("*.*")} == {*FILES, "SOURCES.md"}


@pytest.mark.parametrize("name", FILES)
def test_frames(data, name):
    path, (size, end_s, _) = data / "awkward-video" / name, FILES[name]
    if size is None:
        with pytest.raises(AbsentModalityError, match="no video stream"):
            read_frames(path, None, None, count=1, convert=np.asarray)
        return
    frames = read_frames(path, None, end_s, count=COUNT, convert=np.asarray)
    assert frames.pixels.shape == (COUNT, size[1], size[0], 3)

    taken_s, firsts = np.unique(frames.time_s, return_index=True)
    select = "+".join(f"lt(abs(t-{time_s}),0.001)" for time_s in taken_s)
    filters = f"trim=end={end_s},showinfo=checksum=0,select='{select}',scale=iw*sar+0.5:ih"
    options = "-an", "-vf", filters, "-vsync", "passthrough", "-pix_fmt", "rgb24", "-f", "rawvideo"
    raw, times_s = ffmpeg(path, *options)
    midpoints_s = times_s[0] + (end_s - times_s[0]) * (np.arange(COUNT) + 0.5) / COUNT
    np.testing.assert_allclose(frames.time_s, times_s[np.searchsorted(times_s, midpoints_s) - 1], atol=6e-4)
    expected = np.frombuffer(raw, np.uint8).reshape(len(taken_s), size[1], size[0], 3)
    for ours, theirs in zip(frames.pixels[firsts], expected, strict=True):
        error = (np.maximum(ours, theirs) - np.minimum(ours, theirs)).mean()
        assert error < (4 if name.startswith(INTERPOLATED) else 0.3)


@pytest.mark.parametrize("name", FILES)
def test_audio(data, name):
    path, (*_, has_audio) = data / "awkward-video" / name, FILES[name]
    ((_, sound),) = read_sounds(path, [SoundRequest(None, None, 16000)])
    if not has_audio:
        assert isinstance(sound, AbsentModalityError)
        return
    raw, times_s = ffmpeg(path, "-af", "ashowinfo", "-ac", "1", "-ar", "16000", "-f", "s16le")
    expected = np.frombuffer(raw, np.int16)
    assert sound.start_s == pytest.approx(times_s[0], abs=1e-3)
    # Versions of ffmpeg differ in whether they keep an encoder's padding at the end.
    assert abs(len(sound.waveform) - len(expected)) < 400
    shared = min(len(sound.waveform), len(expected)) - 40
    np.testing.assert_allclose(sound.waveform[:shared] * 32768, expected[:shared], rtol=0, atol=1)
