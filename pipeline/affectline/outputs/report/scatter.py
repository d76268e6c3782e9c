"""A regression's predicted ratings against the true ones."""

from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Scatter:
    """One target's true and predicted ratings [N]."""

    target: str
    gold: np.ndarray
    predicted: np.ndarray

    @property
    def png(self) -> bytes:
        from affectline.outputs.report.plots import predicted_against_true

        return predicted_against_true(self.target, self.gold, self.predicted)

    @property
    def data_uri(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


def scatters(predictions: pa.Table) -> dict[tuple[str, str, str], Scatter]:
    """Returns (dataset, `fold_by`, target) -> the first seed's ratings. A task of classes has none.

    `predictions` are those of `predictions_with_gold`.
    """
    if "target" not in predictions.column_names:
        return {}
    rated = predictions.filter(
        (pc.field("seed") == pc.min(predictions["seed"])) & pc.field("gold").is_valid()
    )
    pairs = defaultdict(list)
    for row in rated.to_pylist():
        pairs[row["dataset"], row["fold_by"], row["target"]].append((row["gold"], row["value"]))
    return {test: Scatter(test[2], *np.array(own).T) for test, own in pairs.items()}
