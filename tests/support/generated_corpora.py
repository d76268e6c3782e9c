"""Small invented corpora in the benchmarks' layouts, with the defects that those are known for."""

import av
import numpy as np
from PIL import Image

from generated_media import add_audio, encode_sound, mux, tones, write_clip

IEMOCAP_CODES = ("hap", "sad", "neu", "ang", "exc", "fru", "xxx", "sur")
ERATO_CLASSES = ("Hostile", "Intimate", "Mild", "Neutral", "tense")
HI_EF_EMOTIONS = ("angry", "happy", "sad")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_mp3(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as out:
        mux(out, encode_sound(add_audio(out, "mp3"), tones(0.5, seed=seed)[None]))


def write_pictures(folder, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    blocks = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    for number in range(1, count + 1):
        Image.fromarray(np.roll(blocks, number, 1)).save(folder / f"{number:06}.jpg")


def write_iemocap(top, *, media=False):
    """Six dialogues of eight turns, in which the woman and the man alternate."""
    for seed, dialogue in enumerate(("Ses01M_impro01", *(f"Ses0{n}F_script01_3" for n in range(1, 6)))):
        folder = top / f"Session{dialogue[4]}"
        turns = [
            (f"{dialogue}_{'FM'[at % 2]}{at // 2:03}", at, code) for at, code in enumerate(IEMOCAP_CODES)
        ]
        blocks = [
            f"[{9 + at / 2:.4f} - {9.4 + at / 2:.4f}]\t{turn}\t{code}\t[2.0000, 3.5000, 3.0000]\n"
            "C-E1:\tFrustration;\t()\nA-E1:\tval 2; act 4; dom  3;\t()\n\n"
            for turn, at, code in sorted(turns)
        ]
        labels = folder / "dialog/EmoEvaluation"
        write(labels / f"{dialogue}.txt", "% [START_TIME - END_TIME] TURN_NAME EMOTION\n\n" + "".join(blocks))
        write(labels / f"._{dialogue}.txt", "\0\5\26\7")
        write(labels / f"Categorical/{dialogue}_e1_cat.txt", f"{turns[0][0]} :Anger; ()")
        spoken = [f"{turn} [009.0000-009.4000]: Line {at}: [LAUGHTER] take {seed}." for turn, at, _ in turns]
        spoken[2:2] = ["M: Mm-hmm.", f"{dialogue}_MXX0 [009.1000-009.2000]: Yes."]
        write(folder / f"dialog/transcriptions/{dialogue}.txt", "\r\n".join(spoken))
        if media:
            write_clip(folder / f"dialog/avi/DivX/{dialogue}.avi", seconds=13, seed=seed, audio=False)
            for turn, at, _ in turns:
                write_clip(folder / f"sentences/wav/{dialogue}/{turn}.wav", seconds=0.4, seed=10 * seed + at)
    return top


def write_erato(top, per_class=1):
    """The class folders. Mild clips have no subtitles."""
    for index, name in enumerate(ERATO_CLASSES):
        for clip in range(1, per_class + 1):
            write_pictures(top / "img" / name / str(clip), 3, seed=100 * index + clip)
            write_mp3(top / "mp3" / name.capitalize() / f"{clip}.mp3", seed=100 * index + clip)
            if name != "Mild":
                cues = f"1\n00:00:00,000 --> 00:00:01,000\n<i>Clip {clip}.</i>\n\n"
                cues += f"2\n00:00:01,000 --> 00:00:02,000\nGo {index}!\n"
                write(top / "srt" / name / f"{clip}.srt", cues)
    write(top / "img/.DS_Store")
    return top


def write_hi_ef(top, *, media=False):
    """Four overlapping samples in each of a train, a test, a dev and another train folder."""
    windows, annotations = [], []
    for folder in range(1, 5):
        clips = [f"{folder:02}/{number:05}" for number in range(7)]
        windows += [",".join(clips[at : at + 4]) for at in range(4)]
        for at, clip in enumerate(clips):
            labels = f"Nan,Nan,work,negative,weak,{HI_EF_EMOTIONS[at % 3]},1" if at > 1 else ",,,,,,"
            annotations.append(f"{clip},{'' if at == 1 else f'Line {at} of {folder}'},{labels}\n")
            if media:
                write_clip(top / "video" / f"{clip}.mp4", seconds=0.3, seed=10 * folder + at, audio=False)
                write_mp3(top / "audio" / f"{clip}.mp3", seed=10 * folder + at)
    rows = "".join(f"sample{number:05},{window}\n" for number, window in enumerate(windows, 1))
    write(top / "sample.csv", "sample_name,clip1,clip2,clip3,clip4\n" + rows)
    write(top / "annotation.csv", "".join(annotations))
    return top
