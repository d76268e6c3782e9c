import shutil
import subprocess

import av
import numpy as np
import pytest
from av.stream import Disposition

from affectline.errors import AbsentModalityError, BadInputError
from affectline.features.contract import Source
from affectline.features.decoders import SoundDecoder
from affectline.formats.media.audio import SoundRequest, read_audio, read_sounds
from generated_media import (
    RATE_HZ,
    add_audio,
    add_video,
    encode_pictures,
    encode_sound,
    mux,
    tones,
    write_clip,
)

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")
STEP = 1 / 32768


def read(path, start_s=None, end_s=None):
    return read_audio(path, start_s, end_s, rate_hz=16000)


def write(path, codec, channels, *, rate_hz=RATE_HZ, layout="mono"):
    with av.open(str(path), "w") as out:
        stream = add_audio(out, codec, rate_hz=rate_hz, layout=layout)
        if codec == "aac":  # or the decoder fills some bands with noise, which differs after a seek
            stream.codec_context.options = {"aac_pns": "0"}
        mux(out, encode_sound(stream, channels))
    return path


def assert_matches_ffmpeg(path, steps):
    command = ["ffmpeg", "-nostdin", "-i", path, "-ac", "1", "-ar", "16000", "-f", "s16le", "-"]
    expected = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.int16) * STEP
    waveform = read(path)
    # Versions of ffmpeg differ in whether they keep an encoder's padding at the end.
    assert abs(len(waveform) - len(expected)) < 400
    shared = min(len(waveform), len(expected)) - 40
    np.testing.assert_allclose(waveform[:shared], expected[:shared], rtol=0, atol=steps * STEP)


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz", "steps"),
    [
        ("a.wav", "pcm_s16le", 44100, 0),
        ("a.wav", "pcm_u8", 8000, 0),
        ("a.wav", "pcm_f32le", 16000, 0),
        ("a.flac", "flac", 44100, 0),
        ("a.mkv", "flac", 44100, 0),
        ("a.mp3", "libmp3lame", 44100, 1),
        ("a.mp4", "libmp3lame", 44100, 1),
        ("a.webm", "libopus", 48000, 1),
        ("a.mp4", "aac", 44100, 1),
        ("a.mkv", "aac", 44100, 1),
        ("a.ts", "aac", 44100, 1),
    ],
)
def test_span_is_the_same_samples_as_that_stretch_of_the_whole(tmp_path, name, codec, rate_hz, steps):
    path = write(tmp_path / name, codec, tones(6, rate_hz=rate_hz)[None], rate_hz=rate_hz)
    whole = read(path)
    for first, stop in [(0, 100), (7001, 9000), (40013, 56789), (65537, 65538), (80000, 10**9)]:
        span = read(path, first / 16000, stop / 16000)
        np.testing.assert_allclose(span, whole[first:stop], rtol=0, atol=steps * STEP)


@pytest.mark.parametrize("name", ["a.wav", "a.mp4"])
def test_waveform_is_the_recorded_one(tmp_path, name):
    waveform = read(write_clip(tmp_path / name, seconds=3), 2.25, 2.75)
    assert waveform.dtype == np.float32
    error = waveform - tones(3, rate_hz=16000)[36000:44000]
    assert error.std() < 0.01


def test_audio_that_starts_after_the_video_keeps_the_shared_clock(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as out:
        video, audio = add_video(out, (32, 32)), add_audio(out, "flac", rate_hz=16000)
        sound = tones(1, rate_hz=16000)
        pictures = np.zeros((100, 32, 32, 3), np.uint8)
        mux(out, encode_pictures(video, pictures) + encode_sound(audio, sound[None], start_s=1.5))
    np.testing.assert_allclose(read(tmp_path / "a.mkv"), sound, atol=STEP)
    np.testing.assert_allclose(read(tmp_path / "a.mkv", 1, 2), sound[:8000], atol=STEP)
    np.testing.assert_allclose(read(tmp_path / "a.mkv", 2, 3), sound[8000:], atol=STEP)
    true_start = SoundDecoder(16000, finish=lambda _, source: source.details["start_s"])
    for asked_s, heard_s in [(None, 1.5), (1, 1.5), (2, 2)]:
        assert true_start(Source(tmp_path / "a.mkv", {"start_s": asked_s, "end_s": 3})) == heard_s
    for span in [(0, 1.4), (3, 3.5)]:
        with pytest.raises(AbsentModalityError, match="no audio during this span"):
            read(tmp_path / "a.mkv", *span)
    with pytest.raises(BadInputError, match=r"after its end at 4\.00 s"):
        read(tmp_path / "a.mkv", 4, 5)


def test_a_pause_in_the_recording_does_not_shift_what_follows(tmp_path):
    sound = tones(2, rate_hz=16000)
    with av.open(str(tmp_path / "a.mkv"), "w") as out:
        packets = encode_sound(add_audio(out, "pcm_s16le", rate_hz=16000), sound[None])
        for packet in packets[4:]:
            packet.pts = packet.dts = packet.pts + round(1 / packet.time_base)
        mux(out, packets)
    expected = np.insert(sound, 4 * 4096, np.zeros(16000))
    np.testing.assert_allclose(read(tmp_path / "a.mkv"), expected, atol=STEP)
    np.testing.assert_allclose(read(tmp_path / "a.mkv", 2.5, 3), expected[40000:], atol=STEP)
    ((_, from_the_pause),) = read_sounds(tmp_path / "a.mkv", [SoundRequest(1.5, 3, 16000)])
    assert from_the_pause.start_s == 1 + 4 * 4096 / 16000


def test_surround_keeps_the_centre_channel(tmp_path):
    channels = np.zeros((6, 16000), np.float32)
    channels[2] = tones(1, rate_hz=16000)
    waveform = read(write(tmp_path / "a.flac", "flac", channels, rate_hz=16000, layout="5.1"))
    np.testing.assert_allclose(waveform, channels[2] / (2 + np.sqrt(2)), atol=2 * STEP)


def test_loud_floats_are_clipped(tmp_path):
    waveform = read(write(tmp_path / "a.wav", "pcm_f32le", 9 * tones(0.2)[None]))
    assert (waveform.min(), waveform.max()) == (-1, 1 - STEP)


def test_video_without_audio(tmp_path):
    with pytest.raises(AbsentModalityError, match="no audio stream"):
        read(write_clip(tmp_path / "a.mp4", audio=False))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mp3", "libmp3lame"), ("a.wav", "pcm_s24le")]
)
@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_generated_audio_equals_ffmpeg(tmp_path, name, codec, layout):
    channels = np.stack([tones(1, seed=seed) for seed in range(av.AudioLayout(layout).nb_channels)])
    assert_matches_ffmpeg(write(tmp_path / name, codec, channels, layout=layout), steps=1)


@needs_ffmpeg
@pytest.mark.parametrize(
    "name",
    [
        "crema-d-sample/1001_DFA_ANG_XX.flv",  # muted by the decoder's stricter checks
        "javanese-emotion-av/clips/01-01-01_01.mp4",
        "ravdess-speech-audio/Actor_01/03-01-01-01-02-01-01.flac",
    ],
)
def test_real_audio_equals_ffmpeg(data, name):
    assert_matches_ffmpeg(data / name, steps=1)


def write_tracks(path, tracks):
    """Each track is (language, disposition, title), and holds its own number in every sample."""
    with av.open(str(path), "w") as out:
        streams = [add_audio(out, "pcm_s16le", rate_hz=16000) for _ in tracks]
        for stream, (language, disposition, title) in zip(streams, tracks, strict=True):
            stream.metadata.update({"language": language, "title": title})
            stream.disposition = disposition
        levels = [np.full((1, 800), number * STEP, np.float32) for number in range(len(tracks))]
        mux(out, [packet for pair in zip(streams, levels, strict=True) for packet in encode_sound(*pair)])
    return path


def track(language, disposition=0, title=""):
    return language, disposition, title


@pytest.mark.parametrize(
    ("tracks", "language", "expected"),
    [
        ([track("eng", Disposition.default), track("ger")], "de", 1),
        ([track("eng"), track("deu"), track("deu", Disposition.default)], "de", 2),
        ([track("eng"), track("ger", Disposition.default)], None, 1),
        ([track("eng")], "de", 0),
        ([track("eng"), track("und")], "de", 1),
        ([track("und"), track("ger")], "de", 1),
        ([track("eng", Disposition.comment | Disposition.default), track("eng")], None, 1),
        ([track("eng", Disposition.visual_impaired), track("fre"), track("eng")], "en", 2),
        ([track("eng", title="Director's Commentary"), track("und")], "en", 1),
        ([track("eng", Disposition.comment)], "en", 0),
    ],
)
def test_choice_of_track(tmp_path, tracks, language, expected):
    source = Source(write_tracks(tmp_path / "a.mkv", tracks), {"start_s": None, "end_s": None})
    source.details["language"] = language
    assert SoundDecoder(16000)(source)[0] == expected * STEP


def test_no_track_in_the_language(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", [track("eng"), track("yue")])
    with pytest.raises(BadInputError, match=r"'de'.*eng, yue"):
        read_audio(path, None, None, rate_hz=16000, language="de")


def opposed(gain=-1.0, seconds=3):
    return np.stack([tones(seconds), gain * tones(seconds)])


def test_the_lab_file_in_opposite_phase(data):
    waveform = read(data / "lab-files/audio/14_opposite_phase.wav")
    assert len(waveform) == 16000
    assert (waveform.max(), waveform.std()) == pytest.approx((0.5, 0.354), abs=0.001)


@pytest.mark.parametrize("gain", [-1.0, -0.6])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.wav", "pcm_u8"),
        ("a.wav", "pcm_s24le"),
        ("a.wav", "pcm_f64le"),
        ("a.flac", "flac"),
        ("a.mp4", "aac"),
        ("a.mp3", "libmp3lame"),
    ],
)
def test_opposite_phase_sounds_as_the_same_phase_does(tmp_path, name, codec, gain):
    path = write(tmp_path / name, codec, opposed(gain), layout="stereo")
    wired_rightly = write(tmp_path / f"b{path.suffix}", codec, opposed(-gain), layout="stereo")
    spans = [(None, None), (0.2, 0.5), (2.2, 3)]
    for at, sound in read_sounds(path, [SoundRequest(*span, 16000) for span in spans]):
        expected = read(wired_rightly, *spans[at])
        assert np.std(sound.waveform - expected) < 0.1 * expected.std()


def test_only_the_part_in_opposite_phase_is_inverted(tmp_path):
    channels = opposed(1.0, seconds=6)
    expected = read(write(tmp_path / "b.wav", "pcm_s16le", channels, layout="stereo"))
    channels[1, 4 * RATE_HZ :] *= -1
    difference = read(write(tmp_path / "a.wav", "pcm_s16le", channels, layout="stereo")) - expected
    assert not difference[: 4 * 16000 - 40].any()
    assert np.abs(difference[4 * 16000 + 40 :]).max() <= 2 * STEP


def test_front_channels_in_opposite_phase_are_heard_in_surround_sound(tmp_path):
    silent = np.zeros((4, 3 * RATE_HZ), np.float32)
    path, expected = (
        write(tmp_path / f"{gain}.wav", "pcm_s16le", np.r_[opposed(gain), silent], layout="5.1")
        for gain in (-1, 1)
    )
    np.testing.assert_allclose(read(path), read(expected), atol=3 * STEP)


@needs_ffmpeg
@pytest.mark.parametrize("right", [np.zeros(3 * RATE_HZ), -0.3 * tones(3), np.roll(tones(3), 40)])
def test_wide_or_one_sided_stereo_keeps_the_plain_mix(tmp_path, right):
    channels = np.stack([tones(3), right]).astype(np.float32)
    assert_matches_ffmpeg(write(tmp_path / "a.wav", "pcm_s16le", channels, layout="stereo"), 1)
