"""`prosody`: statistics of pitch, energy, spectrum, chroma and tempo, for speech and music."""

import numpy as np
import pyarrow as pa

from affectline.features.contract import Arrays, Encoder, Source
from affectline.features.decoders import RATE_HZ, SoundDecoder
from affectline.features.descriptors import DESCRIPTORS
from affectline.features.sound import SoundExtractor
from affectline.features.weights import Weights
from affectline.store.arrays import to_numpy

__all__ = ["DESCRIPTORS", "ProsodyExtractor"]


class ProsodyExtractor(SoundExtractor):
    kind = "prosody"
    description = "Statistics of pitch, energy, spectrum, chroma and tempo."
    version = 1
    summary_columns = ("descriptors",)

    def load(self, weights: Weights | None, device: str) -> Encoder:
        return Encoder(decode=SoundDecoder(RATE_HZ, _describe), encode=list, length=len, batch_length=1)

    def summarise(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["descriptors"])


def _describe(waveform: np.ndarray, _: Source) -> Arrays:
    from affectline.features.acoustics import describe

    values = describe(waveform)
    return {"descriptors": np.array([values.get(name, 0) for name in DESCRIPTORS], np.float32)}
