"""Calling an extractor directly, without a store."""

from pathlib import Path

import numpy as np

from affectline.features.contract import Source
from affectline.features.kinds import EXTRACTORS


def load(feature, model, precision="fp32", device="cpu", **settings):
    extractor = EXTRACTORS[feature](model=str(model), precision=precision, **settings)
    return extractor.load(extractor.find_weights(Path(), download=True), device)


def of_media(encoder, path):
    return encoder.encode([encoder.decode(Source(path, {"start_s": None, "end_s": None}))])[0]


def tokens_of(encoder, text):
    return encoder.decode(Source(None, {"text": text}))


def of_text(encoder, text):
    return encoder.encode([tokens_of(encoder, text)])[0]["embedding"]


def relative_error(ours, theirs):
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
