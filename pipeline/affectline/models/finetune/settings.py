"""The settings of a [tasks.*] table that `finetune` takes."""

from pydantic import Field

from affectline.models.dialogue import Dialogue
from affectline.models.network import NetworkSettings


class FinetuneSettings(NetworkSettings):
    # How many earlier turns the frozen features' network attends to.
    past_turns: int = Field(default=0, ge=0, le=200)
    # None tunes every weight of the layers.
    lora_rank: int | None = Field(default=None, ge=1, le=1024)
    # None is one that suits the choice of `lora_rank`.
    rate: float | None = Field(default=None, gt=0, le=1)
    batch: int = Field(default=32, ge=1, le=4096)

    @property
    def frozen(self) -> Dialogue:
        """The model that learns from the frozen features, with one seed."""
        return Dialogue(past_turns=self.past_turns, width=self.width, ablations=False)
