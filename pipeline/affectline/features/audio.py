"""`audio`: a speech encoder's states, pooled to 64 tokens."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from affectline.errors import ProjectError
from affectline.features.contract import LoadedExtractor
from affectline.features.decoders import RATE_HZ, SoundDecoder
from affectline.features.layer_settings import Layers
from affectline.features.pretrained import PretrainedExtractor
from affectline.features.sound_extractor import SoundExtractor
from affectline.features.weights import Weights
from affectline.store.arrays import to_numpy

# transformers' names for the architectures that work as wav2vec2 does. XLS-R and MMS are of the first.
WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
# They say whether the waveform is normalised. Whisper's are not read, so they are not in its fingerprint.
_WAV2VEC2_FILES = ("preprocessor_config.json", "processor_config.json")
_WAV2VEC2_PREFIX = "wav2vec2:"


class AudioExtractor(PretrainedExtractor, SoundExtractor):
    """The settings of `audio`, which embeds a span's sound."""

    # Whisper's alone: the wav2vec2 family is always "trimmed".
    window: Literal["padded", "trimmed"]
    # An index into transformers' hidden states: 0 is the first block's input, -1 and None are the last.
    layer: int | None = Field(default=None, strict=True)
    # The hidden states whose means and standard deviations are stored as well.
    layers: Layers = None

    kind = "audio"
    description = "A speech encoder's states, pooled to 64 tokens, and their mean."
    version = 1
    pooled_columns = ("mean",)

    def find_weights(self, root: Path, *, download: bool) -> Weights:
        weights = super().find_weights(root, download=download)
        if weights.model_type not in WAV2VEC2_FAMILY:
            return weights
        return replace(self._find_files(root, _WAV2VEC2_FILES, download), digest_prefix=_WAV2VEC2_PREFIX)

    def recipe(self, weights_digest: str | None) -> dict[str, Any]:
        recipe = super().recipe(weights_digest)
        if weights_digest and weights_digest.startswith(_WAV2VEC2_PREFIX):
            recipe["settings"]["window"] = "trimmed"
        return recipe

    def expected_decoder(self, weights: Weights | None) -> SoundDecoder:
        return SoundDecoder(RATE_HZ)

    def _load(self, weights: Weights, device: str) -> LoadedExtractor:
        from affectline.features.encoders.audio import AudioEncoder
        from affectline.features.encoders.wav2vec2 import Wav2Vec2Encoder

        network: AudioEncoder | Wav2Vec2Encoder
        padded = False
        if weights.model_type in WAV2VEC2_FAMILY:
            network = Wav2Vec2Encoder(weights, self.precision, device, layer=self.layer, layers=self.layers)
        elif weights.model_type == "whisper" or weights.library == "checkpoint":
            padded = self.window == "padded"
            network = AudioEncoder(
                weights, self.precision, device, padded=padded, layer=self.layer, layers=self.layers
            )
        else:
            raise ProjectError(
                f"It is not a Whisper model, nor of one of transformers' types {', '.join(WAV2VEC2_FAMILY)}"
            )
        return LoadedExtractor(
            decode=SoundDecoder(RATE_HZ),
            encode=network.encode,
            input_length=network.state_count,
            batch_length=network.engine.pass_size,
            sort_window_batches=1 if padded else 4,
            concurrent_batches=network.engine.concurrent_batches,
            device=network.engine.device.type,
        )

    def pooled_vectors(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["mean"])
