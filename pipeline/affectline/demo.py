"""A small made-up corpus with all four modalities, for trying Affectline without any data.

Each modality of each take draws its own noisy reading of the emotion, so each is informative and none is
sufficient.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

_SEED = 0
_TAKES = 2
_FPS = 16
_SIDE_PX = 160
_AUDIO_RATE_HZ = 16000
_EDA_RATE_HZ = 4
_EDA_S = 30
_NOISE = 0.4

_WITHOUT_AUDIO = "actor2_sad_2"
_WITHOUT_TEXT = "actor5_happy_1"

# Valence and arousal, each in -1..1.
_EMOTIONS = {"happy": (0.9, 0.3), "sad": (-0.7, -0.9), "angry": (-0.8, 1.0)}

# One line for each actor and take. Some could belong to any emotion.
_LINES = {
    "happy": (
        "This is the best news I have had all year!",
        "You came back.",
        "I love it, thank you so much!",
        "We won, we really won!",
        "What a wonderful morning this is.",
        "I can't believe it.",
        "I am so glad that you are here.",
        "That joke still makes me laugh.",
        "The garden looks lovely today.",
        "Everything turned out beautifully!",
        "So that is what was in the box.",
        "Let's celebrate, dinner is on me!",
    ),
    "sad": (
        "I miss her more every day.",
        "The house feels so empty now.",
        "It is over, then.",
        "I am sorry, I just feel like crying.",
        "Nobody remembered my birthday.",
        "We lost him last winter.",
        "The letter came this morning.",
        "I have never felt so lonely.",
        "I wish I could have said goodbye.",
        "You are leaving tomorrow.",
        "It hurts to look at the old photographs.",
        "There is no hope left for us.",
    ),
    "angry": (
        "How dare you read my letters!",
        "Get out of my kitchen right now!",
        "I am sick of your excuses.",
        "You did this on your own?",
        "Stop lying to me!",
        "Say that again.",
        "This is outrageous, I want my money back!",
        "I told you never to touch that!",
        "Look who is here.",
        "You ruined everything, you fool!",
        "I am furious with the lot of you.",
        "Don't you ever shout at me again!",
    ),
}


@dataclass(frozen=True, slots=True)
class _Actor:
    skin: str
    hair: str
    shirt: str
    pitch_hz: float
    tonic_microsiemens: float


_ACTORS = (
    _Actor("#f1c9a5", "#5a3825", "#3d6ea8", 125, 2.0),
    _Actor("#a9714b", "#1c1715", "#b5483a", 190, 5.5),
    _Actor("#e8b98f", "#c99a3c", "#3f8f62", 175, 3.2),
    _Actor("#8a5a3a", "#2b2320", "#d0a032", 135, 7.0),
    _Actor("#f6d7bd", "#a3452a", "#6b539c", 205, 4.1),
    _Actor("#c99468", "#77777c", "#37474f", 145, 2.8),
)


def write_corpus(folder: Path) -> Path:
    """Writes 36 clips and their EDA recordings under `folder`, and returns the path of their table."""
    for name in ("clips", "eda"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    rows = [("id", "media", "text", "eda", "label", "group")]
    takes = product(enumerate(_ACTORS), _EMOTIONS, range(_TAKES))
    for index, ((number, actor), emotion, take) in enumerate(takes):
        rng = np.random.default_rng([_SEED, index])
        group = f"actor{number + 1}"
        name = f"{group}_{emotion}_{take + 1}"
        media, eda = f"clips/{name}.mp4", f"eda/{name}.csv"
        seen, heard, felt = np.clip(rng.normal(_EMOTIONS[emotion], _NOISE, (3, 2)), -1.2, 1.2)
        frame_count = int(rng.integers(22, 27))

        voice = None if name == _WITHOUT_AUDIO else _voice(actor, heard, frame_count / _FPS, rng)
        _write_clip(folder / media, _faces(actor, seen, frame_count, rng), voice)
        recording = _skin_conductance(actor, felt, rng)
        np.savetxt(folder / eda, recording, "%.2f,%.4f", header="time_s,eda", comments="")
        text = "" if name == _WITHOUT_TEXT else _LINES[emotion][number * _TAKES + take]
        rows.append((name, media, text, eda, emotion, group))

    table = folder / "labels.csv"
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return table


def _faces(actor: _Actor, mood: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[Image.Image]:
    """Yields the frames of a swaying, talking head whose expression builds up over the clip."""
    backdrop = tuple(rng.integers(185, 235, 3).tolist())
    centre = rng.normal((50, 47), 2.5)
    phase = rng.uniform(0, 2 * np.pi)
    for index in range(count):
        beat = phase + (5 + 2.5 * mood[1]) * index / _FPS
        sway = (3 + 1.5 * mood[1]) * np.array([np.sin(beat), 0.4 * np.cos(2 * beat)])
        strength = min(1, 0.5 + 1.5 * index / count)
        yield _face(actor, strength * mood, abs(np.sin(2 * beat)), centre + sway, backdrop)


def _face(
    actor: _Actor, mood: np.ndarray, openness: float, centre: np.ndarray, backdrop: tuple[int, ...]
) -> Image.Image:
    """Draws one frame. Lengths are hundredths of the picture's side, from the centre of the head."""
    valence, arousal = mood
    # Drawn at twice the size, because Pillow does not smooth edges.
    image = Image.new("RGB", (2 * _SIDE_PX, 2 * _SIDE_PX), backdrop)
    draw = ImageDraw.Draw(image)

    def at(*points: tuple[float, float]) -> list[float]:
        return ((np.array(points) + centre) * image.width / 100).ravel().tolist()

    def oval(x: float, y: float, half_width: float, half_height: float, colour: str) -> None:
        draw.ellipse(at((x - half_width, y - half_height), (x + half_width, y + half_height)), colour)

    oval(0, 62, 42, 30, actor.shirt)
    oval(0, -8, 32, 31, actor.hair)
    oval(0, 3, 28, 33, actor.skin)
    # Displeasure tilts the brows: their inner ends go down with high arousal and up with low.
    frown = 4.5 * max(0, 0.3 - valence) * arousal
    for side in (-1, 1):
        oval(11 * side, -3, 5.5, 4 + arousal, "white")
        oval(11 * side, -3, 2.4, 2.4, "#201a18")
        draw.line(at((5 * side, -13 + frown), (18 * side, -13 - frown / 2)), "#201a18", 7)
    draw.line(at((0, 2), (-2.5, 10), (1.5, 10)), "#5c3a26", 3)
    across = np.linspace(-1, 1, 15)
    bulge = 1 - across**2
    upper = 21 + 6 * valence * (bulge - 0.6)
    lower = upper + (2 + (2.5 + 2 * arousal) * openness) * np.sqrt(bulge)
    outline = [*zip(12 * across, upper, strict=True), *zip(-12 * across, lower, strict=True)]
    draw.polygon(at(*outline), "#5e1418")
    return image.reduce(2)


def _voice(actor: _Actor, mood: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Returns humming, float32 [n]: higher, louder, faster, harsher with arousal; rising with valence."""
    valence, arousal = mood
    time_s = np.arange(round(seconds * _AUDIO_RATE_HZ)) / _AUDIO_RATE_HZ
    syllables = (3.5 + arousal) * time_s
    octaves = 0.25 * (arousal + valence) + 0.5 * valence * (time_s / seconds - 0.5)
    pitch_hz = actor.pitch_hz * 2 ** (octaves + 0.06 * np.sin(2 * np.pi * syllables))
    cycles = np.cumsum(pitch_hz) / _AUDIO_RATE_HZ
    harmonics = np.arange(1, 13)[:, None]
    vowel_hz = rng.uniform(450, 1100, int(syllables[-1]) + 1)[syllables.astype(int)]
    resonance = 1 + 2 * np.exp(-(((harmonics * pitch_hz - vowel_hz) / 200) ** 2))
    tone = (resonance * harmonics ** (0.5 * arousal - 1.5) * np.sin(2 * np.pi * harmonics * cycles)).sum(0)
    envelope = np.sin(np.pi * syllables) ** 2 * np.minimum(1, 10 * (seconds - time_s))
    voice = 0.3 * 2**arousal * envelope * tone / np.abs(tone).max()
    return (voice + rng.normal(0, 0.004, len(voice))).astype(np.float32)


def _skin_conductance(actor: _Actor, mood: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns seconds and microsiemens [n, 2]: a drifting level whose responses grow with arousal."""
    arousal = mood[1]
    time_s = np.arange(_EDA_S * _EDA_RATE_HZ) / _EDA_RATE_HZ
    signal = actor.tonic_microsiemens + rng.normal(0, 0.006) * time_s + rng.normal(0, 0.004, len(time_s))
    count = round(3.2 + 2 * arousal)
    for onset_s in 1 + (np.arange(count) + rng.uniform(0.1, 0.7, count)) * (_EDA_S - 4) / count:
        since_s = np.maximum(time_s - onset_s, 0)
        response = np.exp(-since_s / 2) - np.exp(-since_s / 0.7)
        signal += rng.uniform(0.25, 0.5) * 2**arousal * response / response.max()
    return np.column_stack([time_s, signal])


def _write_clip(path: Path, images: Iterator[Image.Image], voice: np.ndarray | None) -> None:
    with path.open("wb") as file, av.open(file, "w", "mp4", container_options={"fflags": "+bitexact"}) as out:
        # With AVX-512, x264's macroblock tree gives other bytes from one run to the next.
        video = out.add_stream("libx264", rate=_FPS, options={"preset": "veryfast", "mbtree": "0"})
        video.width = video.height = _SIDE_PX
        video.pix_fmt = "yuv420p"
        video.thread_count = 1  # the bytes would otherwise depend on the number of cores
        if voice is not None:
            audio = out.add_stream("aac", rate=_AUDIO_RATE_HZ, layout="mono")
            sound = av.AudioFrame.from_ndarray(voice[None], "fltp", "mono")
            sound.sample_rate, sound.pts = _AUDIO_RATE_HZ, 0
            out.mux(audio.encode(sound) + audio.encode(None))
        for image in images:
            out.mux(video.encode(av.VideoFrame.from_image(image)))
        out.mux(video.encode(None))
