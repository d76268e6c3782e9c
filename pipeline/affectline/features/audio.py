"""`audio`: Whisper's encoder states, pooled to 64 tokens."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from affectline.features.contract import LoadedExtractor
from affectline.features.decoders import RATE_HZ, SoundDecoder
from affectline.features.pretrained import PretrainedExtractor
from affectline.features.sound_extractor import SoundExtractor
from affectline.features.weights import Weights
from affectline.store.arrays import to_numpy


class AudioExtractor(PretrainedExtractor, SoundExtractor):
    """The settings of `audio`, which embeds a span's sound."""

    window: Literal["padded", "trimmed"]
    # The encoder block whose output is taken, as `text` counts them. None is the last.
    layer: int | None = Field(default=None, ge=1, strict=True)

    kind = "audio"
    description = "Whisper's encoder states, pooled to 64 tokens, and their mean."
    version = 1
    pooled_columns = ("mean",)

    def expected_decoder(self, weights: Weights | None) -> SoundDecoder:
        return SoundDecoder(RATE_HZ)

    def _load(self, weights: Weights, device: str) -> LoadedExtractor:
        from affectline.features.encoders.audio import AudioEncoder

        network = AudioEncoder(
            weights, self.precision, device, padded=self.window == "padded", layer=self.layer
        )
        return LoadedExtractor(
            decode=SoundDecoder(RATE_HZ),
            encode=network.encode,
            input_length=network.state_count,
            batch_length=network.engine.pass_size,
            sort_window_batches=1 if network.padded else 4,
            concurrent_batches=network.engine.concurrent_batches,
            device=network.engine.device.type,
        )

    def pooled_vectors(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["mean"])
