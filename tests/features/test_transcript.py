"""`transcript`: Whisper's weights against transformers', real speech, and sounds that are not speech."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
import whisper

from affectline.errors import BadInputError, ProjectError
from affectline.features.decoders import SpeechSpan, sound_source
from affectline.features.encoders import transcribed_lines
from affectline.features.encoders.whisper_weights import load_whisper
from affectline.features.transcript import TranscriptExtractor
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.store.arrays import to_column
from direct_encoding import relative_error
from generated_sound import RATE_HZ, chord, music, noise, silence

pytestmark = pytest.mark.slow

TINY = "openai/whisper-tiny"
KIDS = "ravdess-speech-audio/Actor_17/03-01-08-01-01-01-17.flac"


def load(model, precision="fp32"):
    extractor = TranscriptExtractor(model=str(model), precision=precision)
    return extractor.load(extractor.find_weights(Path(), download=True), "cpu")


@pytest.fixture(scope="module")
def tiny():
    return load(TINY, "int8")


def sound_of(encoder, path, **roles):
    return encoder.decode(sound_source(Sample("id", path, **roles)))


def save_checkpoint(path, vocabulary):
    torch.manual_seed(0)
    model = whisper.Whisper(sizes := whisper.ModelDimensions(80, 1500, 16, 2, 1, vocabulary, 16, 16, 2, 1))
    torch.nn.init.normal_(model.decoder.positional_embedding)
    torch.save({"dims": vars(sizes), "model_state_dict": model.state_dict()}, path)
    return model


def test_only_media_without_text_is_transcribed():
    extractor = TranscriptExtractor(model=TINY, precision="fp32")
    assert extractor.source(Sample("id", Path("a.mp4"), language="de")).details["language"] == "de"
    assert extractor.source(Sample("id", Path("a.mp4"), text="Hello")) is None
    assert extractor.source(Sample("id")) is None


def test_logits_are_those_of_transformers():
    weights = TranscriptExtractor(model=TINY, precision="fp32").find_weights(Path(), download=True)
    ours, theirs = load_whisper(weights), hf.WhisperForConditionalGeneration.from_pretrained(weights.location)
    states = torch.randn(1, 50, 384, generator=torch.Generator().manual_seed(0))
    tokens = torch.tensor([[50258, 50259, 50359, 50363, 2425, 456]])
    with torch.no_grad():
        expected = theirs(encoder_outputs=(states,), decoder_input_ids=tokens).logits
        assert relative_error(ours.decoder(tokens, states).numpy(), expected) < 1e-4
    # As in the repository's generation_config.json.
    assert ours.alignment_heads.indices().T.tolist() == [[2, 2], [3, 0], [3, 2], [3, 3], [3, 4], [3, 5]]


def test_an_openai_checkpoint_loads_in_full(tmp_path):
    saved = save_checkpoint(path := tmp_path / "model.pt", 100)
    torch.testing.assert_close(load_whisper(Weights(path, (path,))).state_dict(), saved.state_dict())
    with pytest.raises(ProjectError, match="vocabulary is not Whisper's"):
        load(path)


def test_a_language_that_the_model_lacks_is_refused(tiny, tmp_path):
    save_checkpoint(tmp_path / "english.pt", 51864)
    for encoder, language in ((tiny, "zu"), (load(tmp_path / "english.pt"), "de")):
        (error,) = encoder.encode([SpeechSpan(silence(1), language=language)])
        assert isinstance(error, BadInputError)
        assert f"'{language}'" in str(error)


@pytest.mark.parametrize("language", [None, "jv", "nb"])
def test_silence_has_a_row_with_no_text(tiny, language):
    rows = tiny.encode([SpeechSpan(silence(seconds), language=language) for seconds in (0.001, 40)])
    assert [(row["text"], row["language"]) for row in rows] == [("", language or "")] * 2
    assert to_column([row["segment_text"] for row in rows], ragged=True).to_pylist() == [[], []]


def test_noise_tones_and_music_give_no_lines(tiny):
    sounds = [
        SpeechSpan(noise(5)),
        SpeechSpan(chord([440], 5), language="en"),
        SpeechSpan(music(10), language="en"),
    ]
    assert [row["text"] for row in tiny.encode(sounds)] == [""] * 3


def test_a_films_score_gives_no_lines(tiny, data):
    (row,) = tiny.encode([sound_of(tiny, data / "awkward-video/bbb_surround.mp4")])
    assert (row["text"], row["language"]) == ("", "")


def test_a_clip_is_transcribed_alike_whatever_came_before(tiny, data):
    speech = sound_of(tiny, data / KIDS)
    javanese = sound_of(tiny, data / "javanese-emotion-av/clips/01-01-01_01.mp4", language="id")
    first, other, again = tiny.encode([speech, javanese, speech])
    assert "talking by the door" in str(first["text"])
    assert (first["language"], other["language"]) == ("en", "id")
    assert str(other["text"])
    np.testing.assert_equal(again, first)


def test_segments_hug_the_speech_on_the_players_clock(tiny, data, monkeypatch):
    monkeypatch.setattr(transcribed_lines, "BLOCK_S", 40)
    speech = sound_of(tiny, data / KIDS).waveform
    loud_s = np.flatnonzero(np.abs(speech) > np.abs(speech).max() / 20)[[0, -1]] / RATE_HZ
    (row,) = tiny.encode([SpeechSpan(np.concatenate([silence(47), speech, silence(6)]), 100.0, "en")])
    assert row["segment_text"].tolist() == [row["text"]]
    assert [*row["segment_start_s"], *row["segment_end_s"]] == pytest.approx(147 + loud_s, abs=0.5)


def test_a_span_keeps_its_place_in_the_file(tiny, data):
    assert sound_of(tiny, data / KIDS, start_s=0.5, end_s=2.0).start_s == pytest.approx(0.5)


def segment(*words, compression_ratio=1.0):
    timed = [
        {"word": word, "start": start_s, "end": end_s, "probability": 1} for word, start_s, end_s in words
    ]
    text = "".join(word for word, _, _ in words)
    return {"seek": 0, "text": text, "words": timed, "compression_ratio": compression_ratio}


def test_lines_split_at_pauses_and_stay_inside_the_sound():
    segments = [
        segment((" One", 0.0, 0.5), (" two.", 0.6, 1.0), (" Three.", 2.5, 3.0)),
        segment((" Overlapping.", 2.8, 3.5)),
        segment((" Instant.", 3.6, 3.6)),
        segment((" ...", 3.6, 4.0)),
        segment(),
        segment((" In silence.", 6.2, 6.8)),
        segment((" Overlong.", 7.2, 12.0)),
        segment((" Beyond.", 12.0, 13.0)),
    ]
    waveform = np.concatenate([music(6), silence(1), music(1)])
    assert transcribed_lines.transcribed_lines(segments, waveform, 10) == [
        (10, 11, " One two."),
        (12.5, 13, " Three."),
        (13, 13.5, " Overlapping."),
        (17.2, 18, " Overlong."),
    ]


def test_a_line_is_trimmed_to_its_sound():
    waveform = np.concatenate([silence(1), noise(1), silence(1)])
    ((start_s, end_s, _),) = transcribed_lines.transcribed_lines([segment((" Late.", 0, 3))], waveform, 0)
    assert (start_s, end_s) == pytest.approx((0.9, 2.1))


@pytest.mark.parametrize(
    ("heard", "spoken"),
    [
        ("[outro music]", []),
        ("(sighs) Fine. *door slams*", [" Fine."]),
        (">> Go [BLANK_AUDIO] on. [wind", [" Go on."]),
        ("Sh*t, she is f***ing gone.", [" Sh*t, she is f***ing gone."]),
        ("- Well-meant.", [" Well-meant."]),
        ("Listen. ♪ Happy birthday ♪", [" Listen."]),
    ],
)
def test_sound_cues_and_songs_are_not_lines(heard, spoken):
    words = [(f" {word}", at / 4, at / 4 + 0.25) for at, word in enumerate(heard.split())]
    assert [
        line.text for line in transcribed_lines.transcribed_lines([segment(*words)], music(2), 0)
    ] == spoken


@pytest.mark.parametrize(
    ("texts", "window_ratio", "spoken"),
    [
        ([" Hello.", " ya," * 40], 9, [" Hello."]),
        ([" Hello.", " Go!", " Go!", " Go!"], 9, [" Hello."]),
        ([" Go!", " Go!"], 1, [" Go!", " Go!"]),
    ],
)
def test_a_loop_is_dropped_and_what_came_before_is_kept(texts, window_ratio, spoken):
    segments = [segment((text, at, at + 1), compression_ratio=window_ratio) for at, text in enumerate(texts)]
    assert [line.text for line in transcribed_lines.transcribed_lines(segments, music(4), 0)] == spoken


def test_long_sound_is_cut_in_a_pause_and_none_is_lost():
    waveform = np.concatenate([noise(280), silence(1), noise(40)])
    (_, first), (offset, second) = transcribed_lines.cut_at_pauses(waveform)
    assert 280 < offset / RATE_HZ < 281
    assert np.array_equal(np.concatenate([first, second]), waveform)
