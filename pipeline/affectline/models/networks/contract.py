"""What a network provides. Shapes are named as in `models.examples`, with D for the network's width."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from affectline.config.task import Task
from affectline.features.contract import Extractor
from affectline.models.trainer import Schedule
from affectline.models.views import View, summary


@dataclass(frozen=True)
class Blueprint:
    task: Task
    # stream -> (T, W)
    shapes: Mapping[str, Sequence[int]]
    outputs: int
    # One of the network's `ablations`, or None for all of it.
    ablation: str | None = None


class Network(nn.Module):
    """Maps a Batch to outputs [B, C]."""

    usual_width: ClassVar[int] = 128
    schedule: ClassVar[Schedule] = Schedule()
    view: ClassVar[Callable[[Extractor], View]] = summary
    # Ablations that leave a feature out.
    omissions: ClassVar[Mapping[str, str]] = {}

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.width = blueprint.task.width or self.usual_width
        self.ablation = blueprint.ablation

    @staticmethod
    def ablations(blueprint: Blueprint) -> tuple[str, ...]:
        """The variants that show what its mechanisms add. Each feature alone is added to them."""
        return ()
