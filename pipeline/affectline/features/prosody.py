"""`prosody`: statistics of pitch, energy, spectrum, chroma and tempo, for speech and music."""

import numpy as np
import pyarrow as pa

from affectline.features.contract import Arrays, LoadedExtractor, Source
from affectline.features.decoders import RATE_HZ, SoundDecoder
from affectline.features.prosody_names import DESCRIPTORS
from affectline.features.sound_extractor import SoundExtractor
from affectline.features.weights import Weights
from affectline.store.arrays import to_numpy

__all__ = ["DESCRIPTORS", "ProsodyExtractor"]


class ProsodyExtractor(SoundExtractor):
    """The settings of `prosody`, which measures a span's sound without a network."""

    kind = "prosody"
    description = "Statistics of pitch, energy, spectrum, chroma and tempo."
    version = 1
    pooled_columns = ("descriptors",)

    def expected_decoder(self, weights: Weights | None) -> SoundDecoder:
        return SoundDecoder(RATE_HZ, _describe)

    def load(self, weights: Weights | None, device: str) -> LoadedExtractor:
        return LoadedExtractor(
            decode=self.expected_decoder(weights), encode=list, input_length=len, batch_length=1
        )

    def pooled_vectors(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["descriptors"])


def _describe(waveform: np.ndarray, _: Source) -> Arrays:
    from affectline.features.prosody_measures import describe

    values = describe(waveform)
    return {"descriptors": np.array([values.get(name, 0) for name in DESCRIPTORS], np.float32)}
