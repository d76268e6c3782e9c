"""Small tables in the layouts of MELD and EmoryNLP, which have some lines in common."""

from generated_suites import write_csv

MELD = ("joy", "anger", "surprise", "disgust")
EMORYNLP = ("joyful", "mad", "powerful", "peaceful")
LINE = "We were on a break"


def write_friends(root):
    """MELD tests on two lines that EmoryNLP trains on, and EmoryNLP on one of MELD's."""
    lines = {
        ("meld", "test", 0): f"{LINE}!",
        ("emorynlp", "train", 0): f"But... {LINE.upper()}, Rachel.",
        ("meld", "test", 1): "One two three four five six",
        ("emorynlp", "train", 1): "two three four five six",
        ("emorynlp", "test", 0): "How are you doing today?",
        ("meld", "train", 0): "How are you doing today",
        # Too short, and in another episode.
        ("meld", "test", 2): "Oh my God, no",
        ("emorynlp", "train", 2): "Oh my God, no",
        ("meld", "test", 7): f"{LINE}.",
    }
    for split in ("train", "dev", "test"):
        meld, emorynlp = (
            [(at, lines.get((corpus, split, at), f"{corpus} {split} {at}"), names[at % 4]) for at in range(8)]
            for corpus, names in (("meld", MELD), ("emorynlp", EMORYNLP))
        )
        write_csv(
            root / f"{split}_sent_emo.csv",
            [
                "Utterance_ID",
                "Utterance",
                "Emotion",
                "Speaker",
                "Sentiment",
                "Dialogue_ID",
                "Season",
                "Episode",
            ],
            [(*row, "Ann", "neutral", 0, 1, 1 + row[0] // 7) for row in meld],
        )
        write_csv(
            root / f"emorynlp_{split}_final.csv",
            ["Utterance_ID", "Utterance", "Emotion", "Speaker", "Scene_ID", "Season", "Episode"],
            [(*row, "['Ann']", ("train", "dev", "test").index(split), 1, 1) for row in emorynlp],
        )
    return {name: {"kind": name, "path": "."} for name in ("meld", "emorynlp")}
