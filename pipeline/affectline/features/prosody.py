"""`prosody`: statistics of pitch, energy, spectrum, chroma and tempo, for speech and music."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from affectline.features.contract import Arrays, Encoder, Extractor, Source
from affectline.features.decoders import RATE_HZ, SoundDecoder, sound_source
from affectline.features.descriptors import DESCRIPTORS
from affectline.features.misreadings import sound_was_misread
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.store.arrays import to_numpy

__all__ = ["DESCRIPTORS", "ProsodyExtractor"]


class ProsodyExtractor(Extractor):
    kind = "prosody"
    description = "Statistics of pitch, energy, spectrum, chroma and tempo."
    version = 1
    summary_columns = ("descriptors",)

    def source(self, sample: Sample) -> Source | None:
        return sound_source(sample)

    def misreading_test(self) -> Callable[[Source], bool]:
        return sound_was_misread

    def decoder_name(self) -> str:
        return "pyav"

    def load(self, weights: Weights | None, device: str) -> Encoder:
        return Encoder(decode=SoundDecoder(RATE_HZ, _describe), encode=list, length=len, batch_length=1)

    def summarise(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["descriptors"])


def _describe(waveform: np.ndarray, _: Source) -> Arrays:
    from affectline.features.acoustics import describe

    values = describe(waveform)
    return {"descriptors": np.array([values.get(name, 0) for name in DESCRIPTORS], np.float32)}
