"""Pools an encoder's states over time. T is the number of states, L of layers, and D is their width."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from affectline.features.contract import Arrays
from affectline.features.decoders import RATE_HZ

TOKEN_COUNT = 64


class EncodedWindow(NamedTuple):
    """What an encoder gives for one window of sound."""

    # [T, D], of `layer`
    states: Tensor
    # The `moments` of each of `layers`, which may be none.
    layer_moments: Sequence[Tensor]


def moments(states: Tensor) -> Tensor:
    """Returns the mean and the variance of states [T, D], as [2, D]."""
    mean = states.mean(dim=0)
    return torch.stack([mean, (states - mean).square().mean(dim=0)])


def layer_columns(windows: Sequence[Sequence[Tensor]], lengths: Sequence[int]) -> Arrays:
    """Joins each window's `moments` of each layer into `layer_means` and `layer_stds` [L, D], if L > 0."""
    if not windows[0]:
        return {}
    stacked = torch.stack([torch.stack(list(layers)) for layers in windows]).cpu().numpy().astype(np.float64)
    means, variances = stacked[:, :, 0], stacked[:, :, 1]
    mean = np.average(means, axis=0, weights=lengths)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=lengths)
    return {"layer_means": mean.astype(np.float32), "layer_stds": np.sqrt(variance).astype(np.float32)}


def audio_columns(waveform: np.ndarray, windows: Sequence[EncodedWindow]) -> Arrays:
    """Pools the consecutive windows of a waveform into the columns of `audio`."""
    states = torch.cat([window.states for window in windows])
    # MPS has no adaptive pooling unless one length divides the other.
    states = states.cpu() if states.is_mps else states
    return {
        "tokens": F.adaptive_avg_pool1d(states.T, TOKEN_COUNT).T.cpu().numpy(),
        "mean": states.mean(dim=0).cpu().numpy(),
        "duration_s": np.array(len(waveform) / RATE_HZ),
    } | layer_columns(
        [window.layer_moments for window in windows], [len(window.states) for window in windows]
    )
