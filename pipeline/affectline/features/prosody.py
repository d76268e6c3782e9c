"""`prosody`: statistics of pitch, energy, spectrum, chroma and tempo, for speech and music."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from affectline.features.audio import RATE_HZ
from affectline.features.contract import Arrays, Encoder, Extractor, Source
from affectline.features.decoders import SoundDecoder, sound_source
from affectline.features.misreadings import sound_was_misread
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.store.arrays import to_numpy

MFCC_COUNT = 13
NOTES = ("c", "c_sharp", "d", "d_sharp", "e", "f", "f_sharp", "g", "g_sharp", "a", "a_sharp", "b")
_SPECTRAL = ("centroid_hz", "bandwidth_hz", "rolloff_hz", "flatness", "onset_db")
_SPREAD = ("level_db", *_SPECTRAL, *(f"mfcc{index}" for index in range(MFCC_COUNT)))

# Each group opens with a flag. Where that is 0, the rest of the group is undefined and holds 0.
DESCRIPTORS = (
    "has_sound",
    "sound_share",
    "voiced_share",
    "voiced_runs_per_s",
    "level_db_max",
    *(f"{track}_{statistic}" for track in _SPREAD for statistic in ("mean", "std")),
    *(f"chroma_{note}" for note in NOTES),
    "has_pitch",
    "pitch_hz_p10",
    "pitch_hz_median",
    "pitch_hz_p90",
    "pitch_semitones_std",
    "pitch_semitones_per_s",
    "pitch_semitones_step",
    "aperiodicity_mean",
    "has_tempo",
    "tempo_bpm",
    "pulse_clarity",
)


class ProsodyExtractor(Extractor):
    name = "prosody"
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
    from affectline.media.acoustics import describe

    values = describe(waveform)
    return {"descriptors": np.array([values.get(name, 0) for name in DESCRIPTORS], np.float32)}
