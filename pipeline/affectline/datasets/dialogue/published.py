"""The published scores on the dialogue benchmarks: weighted F1 on the test split."""

from typing import Literal, NamedTuple

from affectline.datasets.benchmark import Published

Corpus = Literal["iemocap", "meld", "emorynlp_subset", "emorynlp_official"]

_TUNED = "its encoder is fine-tuned on the dataset"
_FUTURE = "it sees future turns"
_CONV_EMOTION = "README of declare-lab/conv-emotion"
_INSTRUCT_ERC = "README of LIN-SHANG/InstructERC"


class _System(NamedTuple):
    name: str
    scores: dict[Corpus, float]
    source: str
    verified: bool
    difference: str


_SYSTEMS = (
    _System(
        "RoBERTa, no context",
        {"iemocap": 54.55, "meld": 62.02, "emorynlp_subset": 37.29},
        _CONV_EMOTION,
        True,
        _TUNED,
    ),
    _System(
        "COSMIC",
        {"iemocap": 65.28, "meld": 65.21, "emorynlp_subset": 38.11},
        _CONV_EMOTION,
        True,
        f"{_TUNED}, and {_FUTURE}",
    ),
    _System("EmoBERTa", {"iemocap": 68.57, "meld": 65.61}, "README of tae898/erc", True, _TUNED),
    _System(
        "CoMPM",
        {"iemocap": 66.33, "meld": 66.52, "emorynlp_official": 37.37},
        "README of rungjoo/CoMPM",
        True,
        _TUNED,
    ),
    _System(
        "InstructERC",
        {"iemocap": 71.39, "meld": 69.15, "emorynlp_subset": 41.37},
        _INSTRUCT_ERC,
        True,
        "it is a language model fine-tuned on the dataset",
    ),
    _System(
        "InstructERC, unified",
        {"iemocap": 68.99, "meld": 68.07, "emorynlp_subset": 40.27},
        _INSTRUCT_ERC,
        True,
        "it is a language model fine-tuned on IEMOCAP, MELD and EmoryNLP together",
    ),
    _System(
        "SELF-EMO, unified",
        {"iemocap": 64.81, "meld": 70.30, "emorynlp_subset": 47.61},
        "a leaderboard's entry for arXiv 2604.18003",
        False,
        "it is a language model fine-tuned on IEMOCAP, MELD and EmoryNLP together",
    ),
)


def published(corpus: Corpus) -> tuple[Published, ...]:
    figures = []
    for name, scores, source, verified, difference in _SYSTEMS:
        if corpus == "iemocap" and source == _CONV_EMOTION:
            difference += "; its feature files have one test turn more than the release"
        if (corpus, name) == ("meld", "EmoBERTa"):
            difference += f", and {_FUTURE}"
        if corpus in scores:
            figures.append(Published(name, "weighted_f1", scores[corpus], source, verified, difference))
    return tuple(figures)
