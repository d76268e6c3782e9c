"""The published scores on the dialogue benchmarks: weighted F1 on the test split."""

from typing import Literal, NamedTuple, get_args

from affectline.datasets.benchmark import Published

Corpus = Literal["iemocap", "meld", "emorynlp_subset", "emorynlp_official"]

_TUNED = "its encoder is fine-tuned on the dataset"
_LANGUAGE_MODEL = "it is a language model fine-tuned on the dataset"
_UNIFIED = "it is a language model fine-tuned on IEMOCAP, MELD and EmoryNLP together"
_FUTURE = "it sees future turns"
_CONV_EMOTION = "README of declare-lab/conv-emotion"
_INSTRUCT_ERC = "README of LIN-SHANG/InstructERC"
_LEADERBOARD = "a leaderboard's entry for arXiv 2604.18003"


class _System(NamedTuple):
    name: str
    # In the order of `Corpus`.
    scores: tuple[float, float, float | None, float | None]
    source: str
    difference: str
    verified: bool = True


_SYSTEMS = (
    _System("RoBERTa, no context", (54.55, 62.02, 37.29, None), _CONV_EMOTION, _TUNED),
    _System("COSMIC", (65.28, 65.21, 38.11, None), _CONV_EMOTION, f"{_TUNED}, and {_FUTURE}"),
    _System("EmoBERTa", (68.57, 65.61, None, None), "README of tae898/erc", _TUNED),
    _System("CoMPM", (66.33, 66.52, None, 37.37), "README of rungjoo/CoMPM", _TUNED),
    _System("InstructERC", (71.39, 69.15, 41.37, None), _INSTRUCT_ERC, _LANGUAGE_MODEL),
    _System("InstructERC, unified", (68.99, 68.07, 40.27, None), _INSTRUCT_ERC, _UNIFIED),
    _System("SELF-EMO, unified", (64.81, 70.30, 47.61, None), _LEADERBOARD, _UNIFIED, verified=False),
)


def published(corpus: Corpus) -> tuple[Published, ...]:
    figures = []
    for name, scores, source, difference, verified in _SYSTEMS:
        if corpus == "iemocap" and source == _CONV_EMOTION:
            difference += "; its feature files have one test turn more than the release"
        if (corpus, name) == ("meld", "EmoBERTa"):
            difference += f", and {_FUTURE}"
        if (score := scores[get_args(Corpus).index(corpus)]) is not None:
            figures.append(Published(name, "weighted_f1", score, source, verified, difference))
    return tuple(figures)
