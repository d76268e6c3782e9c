"""Features that depend on each other, or share their work, in a whole project."""

import numpy as np
import pytest

import affectline
from affectline.runners.decode_pool import DecodePool
from direct_encoding import load, of_text
from sandbox import computed


def test_frames_and_people_share_one_pass_over_a_file(sandbox, monkeypatch):
    passes, submit = [], DecodePool.submit
    monkeypatch.setattr(
        DecodePool,
        "submit",
        lambda self, requests, deliver: passes.append(len(requests)) or submit(self, requests, deliver),
    )
    sandbox.settings["datasets"]["clips"]["features"] = ["frames", "people"]
    for at, row in enumerate(sandbox.rows):
        row |= {"media": "0.mp4", "end_s": f"{0.7 + at / 10:.1f}"}
    outcome = sandbox.run()
    assert (computed(outcome), passes) == ({"frames": 8, "people": 8}, [16])
    assert np.array_equal(sandbox.array("people", "time_s"), sandbox.array("frames", "time_s")[:, ::2])
    assert outcome.scores[0]["baselines"].keys() == {"frames alone", "people alone", "majority"}

    sandbox.rows[0]["end_s"] = "0.5"
    assert computed(sandbox.run(only=["people"])) == {"people": 1}


def test_clips_without_text_are_transcribed_for_text(sandbox, small_models, data):
    speech = data / "ravdess-speech-audio/Actor_01/03-01-02-01-01-01-01.flac"
    sandbox.rows = [
        {"id": id_, "media": media} for id_, media in [("a", speech), ("tones", "0.mp4"), ("gone", "x.mp4")]
    ]
    sandbox.settings["datasets"]["clips"] |= {"features": ["text"], "language": "en"}
    sandbox.settings["features"]["transcript"] = {"model": "openai/whisper-tiny"}
    del sandbox.settings["tasks"]
    sandbox.save()
    project = sandbox.open()
    with pytest.raises(affectline.StaleError, match="clips/text"):
        project.features("clips", "text")

    _, text = sandbox.run().features
    assert text.counts() == {"computed": 1, "cached": 0, "absent": 1, "failed": 1}
    heard, nothing = project.features("clips", "transcript")["text"].to_pylist()
    assert ("talking by the door" in heard.lower(), nothing) == (True, "")
    np.testing.assert_allclose(
        sandbox.array("text", "embedding")[0], of_text(load("text", small_models / "text"), heard), atol=1e-6
    )
    assert project.failures("clips")["feature"].to_pylist() == ["transcript", "text"]
    assert computed(sandbox.run()) == {}
