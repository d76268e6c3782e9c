"""`forecast`: fusion within each of clips I to III, then an LSTM and a transformer across them."""

import torch
from torch import Tensor, nn

from affectline.models.examples import Batch
from affectline.models.networks.contract import Blueprint, Network
from affectline.models.networks.layers import Attention, Intake, Output, marks, masked_mean
from affectline.models.views import TIMELINE_STEPS, timeline
from affectline.models.windows import VOICES

CLIPS = 3
_CLIPS_KEPT = {"clip III alone": 1, "clips II and III": 2}


class Forecast(Network):
    """Its windows hold clips III, II and I, in that order."""

    view = timeline

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        width = self.width
        self.intake = Intake(blueprint.shapes, width, dropout=0.4, noise=1.0)
        self.times = marks(TIMELINE_STEPS, width)
        self.over_time = Attention(width, layers=1)
        self.streams = marks(len(blueprint.shapes), width)
        self.over_streams = Attention(width, layers=1)
        self.voices = marks(VOICES, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.places = marks(CLIPS, width)
        self.over_clips = Attention(width, layers=1)
        self.output = Output(width, blueprint.outputs)

    @staticmethod
    def ablations(blueprint: Blueprint) -> tuple[str, ...]:
        within = ("mean within clips",) if sum(shape[0] for shape in blueprint.shapes.values()) > 1 else ()
        return (*_CLIPS_KEPT, "no LSTM", "no transformer", "mean across clips", *within)

    def forward(self, batch: Batch) -> Tensor:
        clips = self._within_clips(batch)
        if self.ablation == "mean across clips":
            return self.output(clips.mean(dim=1))
        clips = clips + nn.functional.one_hot(batch.voices, VOICES).float() @ self.voices
        kept = _CLIPS_KEPT.get(self.ablation or "", CLIPS)
        clips = clips[:, :kept].flip(1)
        if self.ablation != "no LSTM":
            clips = clips + self.lstm(clips)[0]
        if self.ablation == "no transformer":
            return self.output(clips[:, -1])
        everywhere = clips.new_ones(clips.shape[:2], dtype=torch.bool)
        return self.output(self.over_clips(clips + self.places[:kept], everywhere))

    def _within_clips(self, batch: Batch) -> Tensor:
        """[B, 3, D]"""
        plain = self.ablation == "mean within clips"
        vectors, present = [], []
        for name, steps in self.intake(batch).items():
            steps, seen = steps.flatten(0, 1), batch.present[name].flatten(0, 1)
            timed = steps.shape[1] > 1 and not plain
            vectors.append(self.over_time(steps + self.times, seen) if timed else masked_mean(steps, seen))
            present.append(seen.any(dim=1))
        tokens, seen = torch.stack(vectors, dim=1), torch.stack(present, dim=1)
        fuse = masked_mean if plain or len(vectors) == 1 else self.over_streams
        return fuse(tokens + self.streams, seen).unflatten(0, (-1, CLIPS))
