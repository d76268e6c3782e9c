"""Small wheel tables, and small trees in the layouts of MMEVerse and MER-UniBench."""

import csv

import numpy as np


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_wheels(folder):
    """Five equal wheels with the groups happy, sad and angry."""
    rings = [
        ("Happy", "Content", "Glad"),
        ("Sad", "Lonely", "Isolated"),
        ("", "Hurt", ""),
        ("Angry", "Mad", "Furious"),
    ]
    for number in range(1, 6):
        write_csv(folder / f"wheel{number}.csv", ["level1", "level2", "level3"], rings)
    synonyms = {word.lower(): "" for ring in rings for word in ring if word}
    synonyms |= {"happy": "joy, happiness", "sad": "sadness", "angry": "anger"}
    header = [f"{name}_run{run}" for run in range(1, 9) for name in ("word", "synonym")]
    write_csv(folder / "synonym.csv", header, [pair * 8 for pair in synonyms.items()])
    names = [*synonyms, "joy", "happiness", "sadness", "anger"]
    write_csv(folder / "format.csv", ["name", "format"], [(name, f"{name}ly") for name in names])
    return folder


# Folder -> its header, and its rows with the cells separated by |. Written from the authors' loaders.
MMEVERSE = {
    "MER2024": (
        "video_id|chinese|emotion_label|MER2023_mode|MER2024_mode",
        "sample_01|好|happy|train|train",
        "sample_02|不|sad|train|train",
        "sample_03|唉|worried|train|train",
        "sample_04|哈|happy|test1|train",
        "sample_05|哦|sad|test2|train",
        "samplenew3_06|哼|angry|other|test_semi",
    ),
    "MELD": (
        "video_id|text|Emotion|Sentiment|mode",
        "a|Fine.|joy|positive|train",
        "b|No!|anger|negative|train",
        "c|Oh.|sadness|negative|dev",
        "d|Good.|joy|positive|test",
    ),
    "IEMOCAP": (
        "video_id|text|official_label|session",
        "Ses01F_impro01_F000|Yes!|excited|Session1",
        "Ses04F_impro01_M000|Why?|anger|Session4",
        "Ses05F_impro01_F000|Again?|frustration|Session5",
        "Ses05F_impro01_F001|Great!|excited|Session5",
    ),
    "CMU-MOSI": (
        "video_id|text|sentiment_label|mode",
        "v_1|good|Positive|train",
        "v_2|bad|Negative|train",
        "w_1|so so|Neutral|valid",
        "x_1|awful|Negative|test",
    ),
    "CMU-MOSEI": (
        "video_id|clip_id|text|sentiment_label|mode",
        "-3g5|1|great|Positive|train",
        "-3g5|2|poor|Negative|train",
        "0123|1|well|Positive|valid",
        "0456|10|nice|Positive|test",
    ),
    "SIMS": ("video_id|english|val_label", "video_0001_0001|fine|Positive", "video_0002_0001|no|Negative"),
    "CH-SIMS_v2_s": (
        "video_id|text|annotation|mode",
        "video_0001_0002|好|Positive|train",
        "video_0003_0001|差|Negative|train",
        "video_0001_0001|行|Positive|test",
    ),
    "OV-MERD+": ("video_id|sentence", "sample_07|I am glad.", "sample_08|Go away."),
    "CAER": (
        "video_id|text_whisper|emotion_label|mode",
        "train_Anger_0001|Stop|Anger|train",
        "train_Happy_0001||Happy|train",
        "validation_Sad_0001|Oh|Sad|validation",
        "test_Anger_0001|Out|Anger|test",
    ),
    "E3": (
        "video_id|person|conversation|emotion|mode",
        "e1|Camera wearer|Hi|happy|train",
        "e1|Woman|Hi|shy|train",
        "e2|Man|Hm|sarcastic|val",
        "e3|Man|Ha|happy|test",
    ),
    "DFEW": (
        "video_id|sentence|label|mode",
        "00001|Yes|happy|train",
        "00002|No|angry|train",
        "00022|Oh|fear|test",
    ),
    "MAFW": (
        "video_id|text_whisper|single_label|multi_label|mode",
        "00001|So|anger|anger,disgust|train",
        "00002|Well|sadness|sadness;anxiety|train",
        "00003|Ah|fear||train",
        "00004|Go|anger|anger,contempt|test",
        "00005|Hm|neutral||test",
    ),
    "MC-EIU": (
        "video_id|Subtitle|emotion|intent|mode",
        "dia_1_utt_0_en|Right|happy|agreeing|train",
        "dia_1_utt_1_en|Why|anger|questioning|train",
        "dia_2_utt_0_ch|为何|sad|questioning|test",
    ),
    "BOLD": (
        "video_id|text_whisper|Emotion_label|mode",
        "b_0001_1|Eh|Doubt/Confusion,Fear|train",
        "b_0002_1|Ah|Peace|train",
        "c_0001_1|Um|Peace, Esteem|val",
        "d_0001_1|Oh||test",
    ),
}
OPEN_LABELS = [("sample_07", "['Happy', 'content']"), ("sample_08", "['angry']")]


def write_mmeverse(root):
    for folder, lines in MMEVERSE.items():
        header, *rows = (line.split("|") for line in lines)
        write_csv(root / folder / f"{folder}_label.csv", header, rows)
    write_csv(root / "OV-MERD+/check-result-openset-chi-translate.csv", ["name", "openset"], OPEN_LABELS)
    return root


def _sentiments(stem):
    return {
        "train_corpus": {f"{stem}_1_1": np.float32(-0.5), f"{stem}_2_1": np.float64(1)},
        "val_corpus": {f"{stem}_3_1": 0.4},
        "test_corpus": {f"{stem}_4_1": np.array([0.0]), f"{stem}_4_2": -1.0},
    }


UNIBENCH = {
    "mer2023-dataset-process/label-6way.npz": {
        "train_corpus": {"sample_01": "happy", np.str_("sample_02"): np.str_("sad")},
        "test1_corpus": {"sample_03": "angry"},
        "test2_corpus": {"sample_04": "sad"},
    },
    "mer2024-dataset-process/label-6way.npz": {"test1_corpus": {"samplenew3_05": "happy"}},
    "meld-process/label.npz": {
        "train_corpus": {"train_dia0_utt0": 0, "train_dia1_utt0": np.int64(1)},
        "val_corpus": {"val_dia0_utt0": 6},
        "test_corpus": {"test_dia0_utt0": 2},
    },
    "iemocap-process/label_4way.npz": {
        "whole_corpus": {"Ses01F_impro01_F000": 0, "Ses02F_impro01_F000": 1, "Ses05M_impro01_F000": 3}
    },
    "cmumosi-process/label.npz": _sentiments("mosi"),
    "cmumosei-process/label.npz": _sentiments("-mosei"),
    "sims-process/label.npz": _sentiments("video"),
    "simsv2-process/label.npz": _sentiments("video"),
}


def write_unibench_set(path, corpora):
    """`corpora` is key -> clip -> label. The field that a set does not use is filled as upstream fills it."""
    field = "val" if path.parent.name.startswith(("cmu", "sims")) else "emo"
    path.parent.mkdir(parents=True, exist_ok=True)
    entries = {
        key: {name: {"emo": 0, "val": -10, field: label} for name, label in clips.items()}
        for key, clips in corpora.items()
    }
    np.savez_compressed(path, **entries)
    rows = [(name, "你好", f"words of {name}") for clips in corpora.values() for name in clips]
    texts = "transcription_merge.csv" if "2024" in path.parent.name else "transcription-engchi-polish.csv"
    write_csv(path.parent / texts, ["name", "chinese", "english"], rows)


def write_unibench(root):
    for name, corpora in UNIBENCH.items():
        write_unibench_set(root / name, corpora)
    write_csv(root / "ovmerdplus-process/ovlabel.csv", ["name", "openset"], OPEN_LABELS)
    sentences = [(name, f"words of {name}") for name, _ in OPEN_LABELS]
    write_csv(root / "ovmerdplus-process/subtitle_eng.csv", ["name", "sentence"], sentences)
    return root
