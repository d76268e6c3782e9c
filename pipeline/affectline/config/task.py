"""A [tasks.*] table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from affectline.settings import FeatureName, Head, Metric, Settings

Model = Literal["probe", "fusion", "dialogue", "pair", "forecast", "signal_image", "language"]
Signal = Literal["mixed", "phasic", "tonic"]

_TRAINING = {"seeds", "epochs", "width", "ablations"}
# The keys that only some models take.
_OWN_KEYS = {
    "probe": set(),
    "fusion": {"fusion"},
    "conv_attention": {"fusion", *_TRAINING},
    "dialogue": {"past_turns", "future_turns", *_TRAINING},
    "pair": _TRAINING,
    "forecast": _TRAINING,
    "signal_image": {"signals", *_TRAINING},
    "language": {
        *("language_model", "instruction", "reasons", "past_turns", "tokens"),
        *("lora_rank", "lora_alpha", "lora_modules", "rate", "steps", "batch", "accumulate"),
        *_TRAINING,
    },
}


class Task(Settings):
    datasets: tuple[str, ...] = Field(min_length=1)
    model: Model = "probe"
    # Columns of the samples.
    label: str = "label"
    split: str = "split"
    # None is every feature of the task's datasets.
    features: tuple[FeatureName, ...] | None = Field(default=None, min_length=1)
    # None is the datasets' own split.
    folds: int | None = Field(default=None, ge=2)
    # Columns of the samples, each of which gives one cross-validation. "id" shuffles single samples.
    fold_by: tuple[str, ...] | None = Field(default=None, min_length=1)
    # None is the benchmark's, or the usual.
    head: Head | None = None
    metrics: tuple[Metric, ...] | None = Field(default=None, min_length=1)
    drop_shared_lines: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)

    fusion: Literal["gated", "conv_attention"] = "gated"
    past_turns: int = Field(default=8, ge=0, le=200)
    future_turns: int = Field(default=0, ge=0, le=200)
    signals: tuple[Signal, ...] = Field(default=("mixed", "phasic", "tonic"), min_length=1)

    # A name on the Hugging Face hub, or a folder.
    language_model: str = Field(default="Qwen/Qwen3-4B-Instruct-2507", min_length=1)
    # In place of the usual question.
    instruction: str | None = Field(default=None, min_length=1)
    # A column of the samples.
    reasons: str | None = Field(default=None, min_length=1)
    # What the 64 tokens of the picture, of the sound and of their fusion are each averaged down to.
    tokens: int = 64
    lora_rank: int = Field(default=16, ge=1, le=1024)
    lora_alpha: float = Field(default=32.0, gt=0)
    # None is every linear layer but the last.
    lora_modules: tuple[str, ...] | None = Field(default=None, min_length=1)
    rate: float = Field(default=2e-4, gt=0, le=1)
    # At most, in each stage.
    steps: int | None = Field(default=None, ge=1)
    # The samples of one step, and how many passes they are divided into.
    batch: int = Field(default=16, ge=1, le=4096)
    accumulate: int = Field(default=4, ge=1)

    # How many networks are trained, from `seed` upwards.
    seeds: int = Field(default=1, ge=1, le=100)
    # None is the model's own.
    epochs: int | None = Field(default=None, ge=1)
    width: int | None = Field(default=None, ge=8, le=4096, multiple_of=8)
    ablations: bool = True
    # 0 predicts the likeliest class, and 1 the one that gains most over its share of the training set.
    balance: float = Field(default=0.0, ge=0, le=1)

    @property
    def architecture(self) -> str:
        return self.fusion if self.model == "fusion" and self.fusion != "gated" else self.model

    @property
    def reads_words(self) -> bool:
        return self.model == "language" and (self.features is None or "text" in self.features)

    @property
    def seed_list(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        others = set().union(*_OWN_KEYS.values()) - _OWN_KEYS[self.architecture]
        if unused := sorted(self.model_fields_set & others):
            raise ValueError(f"`{unused[0]}` has no effect on this `model`. Remove it.")
        if self.tokens not in (1, 2, 4, 8, 16, 32, 64):
            raise ValueError("`tokens` must divide 64. Write 1, 2, 4, 8, 16, 32 or 64.")
        if self.fold_by and not self.folds:
            raise ValueError("`fold_by` needs `folds`. Add it.")
        if self.fold_by and len({name.casefold() for name in self.fold_by}) < len(self.fold_by):
            raise ValueError("`fold_by` names a column twice. Remove one.")
        if self.label.casefold() in map(str.casefold, self.fold_by or ()):
            raise ValueError("`fold_by` names the label, so no tested class would be trained on. Remove it.")
        if self.folds and self.drop_shared_lines:
            raise ValueError("`drop_shared_lines` is for the datasets' own splits. Remove it, or `folds`.")
        if self.folds and "split" in self.model_fields_set:
            raise ValueError("`folds` replaces `split`. Remove one.")
        return self
