"""A check, and what it found."""

from dataclasses import dataclass, field
from typing import Literal

EXAMPLES_SHOWN = 10

# An error fails the run. A warning is for what a sound corpus can also show.
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Check:
    """A check's public name, how serious its failure is, and what it requires."""

    name: str
    severity: Severity
    description: str


@dataclass(frozen=True)
class Verdict:
    """What a check found."""

    passed: bool
    # The outcome in a sentence or two. It holds none of the user's own text, which is in `examples`.
    summary: str
    figures: dict[str, float] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Finding(Verdict):
    """A verdict, with the check and the asset that it belongs to."""

    # As in "actors/frames".
    asset: str
    check: str
    severity: Severity

    @classmethod
    def of(cls, asset: str, check: Check, verdict: Verdict) -> "Finding":
        return cls(**vars(verdict), asset=asset, check=check.name, severity=check.severity)

    @property
    def message(self) -> str:
        return f"{self.summary} For example: {self.examples[0]}." if self.examples else self.summary

    @property
    def fails_run(self) -> bool:
        return not self.passed and self.severity == "error"
