"""The families of text encoders that can be tuned, and what transformers calls the parts of their layers."""

from typing import NamedTuple


class Family(NamedTuple):
    """The names of a family's modules, and of the settings in its configuration."""

    layers: str
    # Within a layer: query, key, value, the attention's output, and the two of the feed-forward network.
    linears: tuple[str, ...]
    # After attention, and after the feed-forward network.
    norms: tuple[str, str]
    activation: str = "hidden_act"
    dropout: str = "hidden_dropout_prob"
    depth: str = "num_hidden_layers"


_FEED_FORWARD = ("intermediate.dense", "output.dense")
_BERT = Family(
    "encoder.layer",
    (
        *(f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")),
        *_FEED_FORWARD,
    ),
    ("attention.output.LayerNorm", "output.LayerNorm"),
)
# By transformers' `model_type`.
FAMILIES = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "camembert": _BERT,
    "distilbert": Family(
        "transformer.layer",
        (*(f"attention.{name}_lin" for name in ("q", "k", "v", "out")), "ffn.lin1", "ffn.lin2"),
        ("sa_layer_norm", "output_layer_norm"),
        activation="activation",
        dropout="dropout",
        depth="n_layers",
    ),
    "mpnet": Family(
        "encoder.layer",
        (*(f"attention.attn.{name}" for name in "qkvo"), *_FEED_FORWARD),
        ("attention.LayerNorm", "output.LayerNorm"),
    ),
}
