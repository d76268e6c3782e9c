"""Encodes a waveform into the columns of `audio`, with wav2vec2 or one of its kin in transformers.

Each window has a forward pass of its own. Many of these models normalise their first convolution over all of
time, so even masked padding would change their output.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from affectline.errors import ProjectError
from affectline.features.contract import Arrays
from affectline.features.decoders import RATE_HZ
from affectline.features.encoders.engine import InferenceEngine
from affectline.features.encoders.loading import load_with
from affectline.features.encoders.pooling import EncodedWindow, audio_columns, moments
from affectline.features.layer_settings import Layers, number_layers
from affectline.features.weights import Weights
from affectline.settings import Precision

# Attention's cost grows with the square of a window's length.
MAX_WINDOW_SAMPLES = 30 * RATE_HZ


class Wav2Vec2Encoder:
    """Runs a model of the wav2vec2 family on waveforms, and pools its states."""

    def __init__(
        self, weights: Weights, precision: Precision, device: str, *, layer: int | None, layers: Layers
    ) -> None:
        import transformers

        self._front_end = transformers.Wav2Vec2FeatureExtractor.from_pretrained(weights.location)
        if (rate_hz := self._front_end.sampling_rate) != RATE_HZ:
            raise ProjectError(f"It takes sound at {rate_hz} Hz, and `audio` gives it at {RATE_HZ} Hz")
        # Fine-tuned checkpoints often lack the vector that replaces masked states, which only training uses.
        network = load_with(transformers.AutoModel, weights, torch.float32, may_lack=("masked_spec_embed",))
        # An adapter shortens the last layer's output for a decoder, and is none of the layers.
        network.masked_spec_embed = network.adapter = None
        config, encoder = network.config, network.encoder
        self._layer, self._layers = number_layers(layer, layers, len(encoder.layers))
        self._depth = max((self._layer, *self._layers))
        if self._depth < len(encoder.layers):
            encoder.layers = encoder.layers[: self._depth]
            if type(encoder).__name__.endswith("StableLayerNorm"):
                # It follows the last block here, and comes before the first in the other models.
                encoder.layer_norm = torch.nn.Identity()
        self._hop_samples = math.prod(config.conv_stride)
        self._min_samples = 1 + sum(
            (kernel - 1) * math.prod(config.conv_stride[:at]) for at, kernel in enumerate(config.conv_kernel)
        )
        self._network = network
        self.engine = InferenceEngine(network, precision, device)

    def state_count(self, waveform: np.ndarray) -> int:
        """Returns about how many states the waveform gives."""
        return math.ceil(len(waveform) / self._hop_samples)

    def encode(self, waveforms: Sequence[np.ndarray]) -> list[Arrays]:
        return self.engine.run(lambda _: [self._columns(waveform) for waveform in waveforms])

    def _columns(self, waveform: np.ndarray) -> Arrays:
        padded = np.pad(waveform, (0, max(self._min_samples - len(waveform), 0)))
        # Of equal length, since a short remainder would be normalised and encoded without any context.
        windows = np.array_split(padded, math.ceil(len(padded) / MAX_WINDOW_SAMPLES))
        return audio_columns(waveform, [self._encode_window(window) for window in windows])

    def _encode_window(self, window: np.ndarray) -> EncodedWindow:
        values = self._front_end(window, sampling_rate=RATE_HZ, return_tensors="pt")["input_values"]
        result = self._network(self.engine.upload(values), output_hidden_states=True, return_dict=True)
        # Releases of transformers differ on whether the last of `hidden_states` has had the final norm.
        states = [*(result.hidden_states or ())[: self._depth], result.last_hidden_state]
        return EncodedWindow(states[self._layer][0], [moments(states[layer][0]) for layer in self._layers])
