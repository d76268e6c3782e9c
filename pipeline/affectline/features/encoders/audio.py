"""Encodes a waveform into the columns of `audio`, with Whisper's encoder.

The windows of a batch are laid end to end: linear layers see them as one matrix and attention sees each
window alone, so nothing is padded to a batch-mate's length.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from whisper.audio import N_SAMPLES, N_SAMPLES_PER_TOKEN, SAMPLE_RATE, log_mel_spectrogram
from whisper.model import MultiHeadAttention, ResidualAttentionBlock

from affectline.features.contract import Arrays
from affectline.features.encoders.engine import InferenceEngine
from affectline.features.encoders.pooling import EncodedWindow, audio_columns, moments
from affectline.features.encoders.whisper_weights import load_audio_encoder
from affectline.features.layer_settings import Layers, number_layers
from affectline.features.weights import Weights
from affectline.settings import Precision

WINDOW_STATES = N_SAMPLES // N_SAMPLES_PER_TOKEN


class AudioEncoder:
    """Runs Whisper's encoder on waveforms, and pools its states."""

    def __init__(
        self,
        weights: Weights,
        precision: Precision,
        device: str,
        *,
        padded: bool,
        layer: int | None,
        layers: Layers,
    ) -> None:
        self._network = network = load_audio_encoder(weights)
        self._layer, self._layers = number_layers(layer, layers, len(network.blocks))
        if (depth := max((self._layer, *self._layers))) < len(network.blocks):
            network.blocks, network.ln_post = network.blocks[:depth], torch.nn.Identity()
        network.blocks = torch.nn.ModuleList(map(_Block, network.blocks))
        self.engine = InferenceEngine(network, precision, device, fixed_shape=padded)
        self._unit_samples = N_SAMPLES if padded else N_SAMPLES_PER_TOKEN
        if self.engine.compiled:
            # Compiles, and finds the size of a pass, before batches are cut to it.
            self.encode([np.zeros(SAMPLE_RATE, np.float32)])

    def state_count(self, waveform: np.ndarray) -> int:
        """Returns how many encoder states, at 50 a second, the waveform gives."""
        return (len(waveform) + -len(waveform) % self._unit_samples) // N_SAMPLES_PER_TOKEN

    def encode(self, waveforms: Sequence[np.ndarray]) -> list[Arrays]:
        return self.engine.run(partial(self._encode, waveforms))

    def _encode(self, waveforms: Sequence[np.ndarray], pass_states: int) -> list[Arrays]:
        windows = [torch.tensor(waveform).split(N_SAMPLES) for waveform in waveforms]
        encoded = self._passes([window for span_windows in windows for window in span_windows], pass_states)
        return [
            audio_columns(waveform, list(islice(encoded, len(span_windows))))
            for waveform, span_windows in zip(waveforms, windows, strict=True)
        ]

    def _passes(self, windows: Sequence[Tensor], pass_states: int) -> Iterator[EncodedWindow]:
        """Encodes each window, of up to 30 s. A pass ends with the window that fills it."""
        embedded: list[Tensor] = []
        for at, window in enumerate(windows, 1):
            embedded.append(self._embed(window))
            lengths = [len(tokens) for tokens in embedded]
            if sum(lengths) < pass_states and at < len(windows):
                continue
            count = len(lengths)
            while self.engine.compiled and sum(lengths) < pass_states:
                embedded.append(embedded[-1])
                lengths.append(WINDOW_STATES)
            tokens, embedded = torch.cat(embedded), []
            yield from self._one_pass(tokens, lengths, count)

    def _one_pass(self, states: Tensor, lengths: Sequence[int], count: int) -> list[EncodedWindow]:
        """Runs the blocks on states [sum(lengths), D], and returns the first `count` windows."""
        blocks, by_layer = self._network.blocks, {}
        for layer in range(len(blocks) + 1):
            if layer:
                states = blocks[layer - 1](states, lengths)
            if layer == len(blocks):
                states = self._network.ln_post(states)
            if layer == self._layer:
                kept = states.split(list(lengths))
            if layer in self._layers:
                by_layer[layer] = [moments(window) for window in states.split(list(lengths))[:count]]
        return [
            EncodedWindow(kept[at], [by_layer[layer][at] for layer in self._layers]) for at in range(count)
        ]

    def _embed(self, window: Tensor) -> Tensor:
        window = self.engine.upload(window) if self.engine.on_cuda else window
        window = F.pad(window, (0, -len(window) % self._unit_samples))
        # One window at a time: in a batch, the spectrogram's floor would come from the loudest of them.
        mel = log_mel_spectrogram(window, self._network.conv1.in_channels).to(self.engine.device)
        tokens = F.gelu(self._network.conv2(F.gelu(self._network.conv1(mel)))).T
        return tokens + self._network.positional_embedding[: len(tokens)]


class _Block(torch.nn.Module):
    def __init__(self, block: ResidualAttentionBlock) -> None:
        super().__init__()
        self.block = block

    def forward(self, states: Tensor, lengths: Sequence[int]) -> Tensor:
        states = states + _attend(self.block.attn, self.block.attn_ln(states), lengths)
        return states + self.block.mlp(self.block.mlp_ln(states))


def _attend(attention: MultiHeadAttention, states: Tensor, lengths: Sequence[int]) -> Tensor:
    """Applies self-attention within each window of states [sum(lengths), D]. Equal lengths share a call."""
    projections = attention.query(states), attention.key(states), attention.value(states)
    results, start = [], 0
    for length, equal in groupby(lengths):
        count = len(list(equal))
        stop = start + count * length
        query, key, value = (
            rows[start:stop].view(count, length, attention.n_head, -1).transpose(1, 2) for rows in projections
        )
        results.append(
            F.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(stop - start, -1)
        )
        start = stop
    return attention.out(torch.cat(results))
