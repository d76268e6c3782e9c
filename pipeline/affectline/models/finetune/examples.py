"""A task's examples with the stored token states from which the tuned layers start."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import torch

from affectline.features.text import TextExtractor
from affectline.features.weights import Weights
from affectline.models.finetune.layers import PackedTokens, PretrainedLayers
from affectline.models.training.disk_array import DiskArray
from affectline.models.training.examples import Batch, Examples, StoredFeature
from affectline.scoring.splits import RowIndices
from affectline.store.arrays import to_numpy

# More samples in a pass are no faster, and attention's memory grows with them.
PASS_ROWS = 64


class TokenStates:
    """Every sample's token states, in a temporary file."""

    def __init__(self, feature: StoredFeature, sample_count: int, width: int) -> None:
        self._array = DiskArray(feature.scratch, (width,))
        weakref.finalize(self, self._array.close)
        # For each sample: its tokens' rows in the array, their roles, and its windows' lengths.
        nothing = np.zeros(0, int)
        self._rows, self._roles, self._lengths = ([nothing] * sample_count for _ in range(3))
        stop = 0
        for samples, part in feature.scan(TextExtractor.ragged):
            states = to_numpy(pa.chunked_array([part["token_states"].combine_chunks().flatten()]))
            self._array.write(stop + np.arange(len(states)), states)
            for at, roles, lengths in zip(samples, part["token_roles"], part["window_lengths"], strict=True):
                self._roles[at], self._lengths[at] = np.array(roles.values), np.array(lengths.values)
                self._rows[at] = np.arange(stop, stop := stop + len(roles))

    def counts(self, samples: RowIndices) -> np.ndarray:
        return np.array([len(self._rows[at]) for at in samples], int)

    def pack(self, samples: RowIndices, device: torch.device) -> PackedTokens:
        rows, roles, lengths = (
            np.concatenate([by_sample[at] for at in samples])
            for by_sample in (self._rows, self._roles, self._lengths)
        )
        arrays = (
            self._array.read(rows, np.ones(len(rows), bool)),
            np.repeat(np.arange(len(lengths)), lengths),
            np.repeat(np.arange(len(samples)), self.counts(samples)),
            # A prompt's blank, or without one the line's tokens.
            roles == roles.max(initial=0),
        )
        return PackedTokens(*(torch.from_numpy(array).to(device) for array in arrays))


@dataclass(frozen=True)
class TokenBatch(Batch):
    tokens: PackedTokens


@dataclass(frozen=True)
class TokenExamples(Examples):
    token_states: TokenStates
    # They are loaded once for all folds.
    pretrained: PretrainedLayers

    def frozen(self) -> Examples:
        """Returns the examples without the token states."""
        return Examples(**{field.name: getattr(self, field.name) for field in fields(Examples)})

    def with_tokens(self, rows: RowIndices) -> RowIndices:
        return rows[self.token_states.counts(rows) > 0]

    def batch(self, rows: RowIndices) -> TokenBatch:
        return TokenBatch(**vars(super().batch(rows)), tokens=self.token_states.pack(rows, self.device))

    def chunks(self, rows: RowIndices, at_most: int | None = None) -> Iterator[RowIndices]:
        return super().chunks(rows, PASS_ROWS)


def with_token_states(examples: Examples, extractor: TextExtractor, weights: Weights) -> TokenExamples:
    """Loads the layers to be tuned, and adds their input to the examples."""
    feature = examples.stored[extractor.name]
    pretrained = PretrainedLayers.load(weights, extractor.layer)
    states = TokenStates(feature, len(examples.windows), pretrained.config.hidden_size)
    return TokenExamples(**vars(examples), token_states=states, pretrained=pretrained)
