"""Requests that are decoded together get what each gets alone."""

import shutil
import weakref
from collections import Counter

import av
import numpy as np
import pytest

from affectline.errors import AffectlineError, BadInputError
from affectline.features.contract import Source
from affectline.features.decoders import PictureDecoder, SoundDecoder, decode_together
from affectline.formats.media import track as track_module
from affectline.formats.media import video
from affectline.formats.media.track import Track
from generated_media import (
    FPS,
    add_audio,
    add_video,
    damage,
    encode_pictures,
    encode_sound,
    mux,
    numbers,
    tones,
    truncate,
    write_numbered,
)

SECONDS = 12
OPEN_GOP = {"x264-params": "open-gop=1:keyint=18:min-keyint=18:b-adapt=0:bframes=3:scenecut=0"}
# Name: video codec, its options, audio codec, options of the container.
RECIPES = {
    "closed.mp4": ("libx264", {"g": "30"}, "aac", {"movflags": "faststart"}),
    "open.mkv": ("libx264", OPEN_GOP, "ac3", {}),
    "live.mkv": ("libx264", {"g": "30"}, "flac", {"live": "1"}),
    "refresh.flv": ("libx264", {"x264-params": "intra-refresh=1:keyint=20:scenecut=0"}, "libmp3lame", {}),
    "hevc.mov": ("libx265", {"x265-params": "keyint=20:log-level=0:pools=none"}, "alac", {}),
    "vp8.webm": ("libvpx", {"g": "30"}, "libopus", {}),
    "mpeg2.ts": ("mpeg2video", {"g": "15", "bf": "2"}, "mp2", {}),
    "open.avi": ("libx264", OPEN_GOP, "pcm_s16le", {}),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    rng = np.random.default_rng(0)
    scene = rng.integers(0, 256, (8, 8 + SECONDS * FPS // 4, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    pictures = [scene[:, left : left + 32] for left in range(SECONDS * FPS)]
    # With hiss, which AAC and AC-3 leave to the decoder's own noise generator.
    sound = tones(SECONDS, rate_hz=48000) + rng.normal(0, 0.02, SECONDS * 48000).astype(np.float32)
    for name, (video_codec, video_options, audio_codec, options) in RECIPES.items():
        with av.open(str(folder / name), "w", container_options=options) as out:
            streams = (
                add_video(out, (32, 32), video_codec, **video_options),
                add_audio(out, audio_codec, rate_hz=48000),
            )
            mux(out, encode_pictures(streams[0], pictures) + encode_sound(streams[1], sound[None]))
    return folder


def on(path, decoders, spans):
    return [(decode, Source(path, {"start_s": a, "end_s": b})) for a, b in spans for decode in decoders]


def plain(result):
    if isinstance(result, AffectlineError):
        return type(result), str(result)
    if isinstance(result, video.Frames):
        return result.pixels.tobytes(), result.time_s.tolist()
    return result.tobytes()


def alone(decode, source):
    try:
        return decode(source)
    except AffectlineError as error:
        return error


def together(requests):
    indices, results = zip(*sorted(decode_together(requests), key=lambda pair: pair[0]), strict=True)
    assert list(indices) == list(range(len(requests)))
    return results


def check_random_case(original, copy, seed):
    """Returns how many requests failed and how many were served."""
    rng = np.random.default_rng([seed, *original.name.encode()])
    path = shutil.copyfile(original, copy)
    if seed % 4 == 1:
        truncate(path, keep=rng.uniform(0.3, 1))
    elif seed % 4:
        noise = seed if seed % 4 == 2 else None
        damage(path, at=rng.uniform(0.1, 0.9), length=int(rng.choice([16, 300, 3000, 9000])), seed=noise)
    starts_s = np.sort(rng.uniform(-1, SECONDS + 1, 5))
    spans = [(None, None), *zip(starts_s, starts_s + rng.choice([0.05, 0.7, 2, 5], 5), strict=True)]
    requests = on(path, [PictureDecoder(np.asarray), SoundDecoder(16000)], spans[rng.integers(2) :])
    results = together(requests)
    for (decode, source), result in zip(requests, results, strict=True):
        assert plain(result) == plain(alone(decode, source)), (seed, type(decode), source.details)
    return Counter(isinstance(result, AffectlineError) for result in results)


@pytest.mark.parametrize("name", RECIPES)
def test_random_spans_of_whole_and_spoiled_files(originals, tmp_path, name):
    failed = sum((check_random_case(originals / name, tmp_path / name, seed) for seed in range(4)), Counter())
    assert failed[True] > 0
    assert failed[False] > 10


def test_spans_long_enough_to_seek_within(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", np.arange(1000), g="10")
    requests = [video.FramesRequest(a, b, 3, np.asarray) for a, b in [(0, 39), (3, 30), (6, 7), (19, 40)]]
    for index, frames in video.read_spans(path, requests):
        start, end = (FPS * time_s for time_s in requests[index][:2])
        assert numbers(frames) == [int(start + (end - start) * part / 6) for part in (1, 3, 5)]


@pytest.mark.parametrize("decode", [PictureDecoder(np.asarray), SoundDecoder(16000)])
def test_damage_fails_only_the_spans_that_need_it(originals, tmp_path, decode):
    path = shutil.copyfile(originals / "closed.mp4", tmp_path / "a.mp4")
    damage(path, at=0.5, length=path.stat().st_size // 20)
    spans = [(0, 3), (2, 4.5), (4, 8), (5, 7), (8, 10), (9, 12)]
    results, whole = (together(on(file, [decode], spans)) for file in (path, originals / "closed.mp4"))
    assert [isinstance(result, BadInputError) for result in results] == [0, 0, 1, 1, 0, 0]
    assert [plain(results[at]) for at in (0, 1, 4, 5)] == [plain(whole[at]) for at in (0, 1, 4, 5)]


def test_a_refusal_in_finish_is_that_requests_alone(originals):
    def refuse(*_):
        raise BadInputError("no")

    decoders = [
        PictureDecoder(np.asarray, finish=refuse),
        SoundDecoder(16000, refuse),
        PictureDecoder(np.asarray),
    ]
    results = together(on(originals / "closed.mp4", decoders, [(3, 4)]))
    assert [type(result) for result in results] == [BadInputError, BadInputError, video.Frames]


def test_nothing_is_opened_decoded_or_converted_twice(tmp_path, monkeypatch):
    path = write_numbered(tmp_path / "a.mp4", np.arange(1000), g="25", sc_threshold="0", audio_s=10)
    decoded, converted, opened = [], [], []
    decode, open_container = Track.decode, track_module.open_container
    monkeypatch.setattr(Track, "decode", lambda *a: decoded.append(a[1] and a[1].pts) or decode(*a))
    monkeypatch.setattr(track_module, "open_container", lambda file: opened.append(1) or open_container(file))
    decoder = PictureDecoder(lambda image: converted.append(1) or np.asarray(image))
    spans = [(2.5, 4.5), (4, 6), (4.2, 5), (5.5, 8.5), (35, 36.5)]

    results = together(on(path, [decoder, decoder], spans))
    packets = [pts for pts in decoded if pts is not None]
    assert len(set(packets)) == len(packets) < 9 * FPS
    assert len(converted) == len({number for frames in results for number in numbers(frames)})
    assert len(opened) == 1
    together(on(path, [SoundDecoder(16000)], spans[:-1]))
    assert len(opened) == 2


@pytest.mark.parametrize(("step_s", "length_s"), [(0.7, 0.7), (0.04, 20)], ids=["adjoining", "piled"])
def test_few_frames_are_held_at_once(tmp_path, step_s, length_s):
    path = write_numbered(tmp_path / "a.mp4", np.arange(1000), g="999", sc_threshold="0")
    held, most = weakref.WeakValueDictionary(), []

    def convert(image):
        held[len(most)] = pixels = np.array(image)
        most.append(len(held))
        return pixels

    spans = [(line * step_s, line * step_s + length_s) for line in range(30)]
    assert sum(1 for _ in decode_together(on(path, [PictureDecoder(convert)], spans))) == 30
    assert max(most) <= 16 * video.MAX_OVERLAPPING_SPANS < len(most) / 3
