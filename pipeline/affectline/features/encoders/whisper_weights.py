"""Loads openai-whisper's networks from its own checkpoints or from a transformers folder."""

from collections.abc import Iterator

import torch
import whisper
from safetensors import safe_open
from torch import Tensor
from whisper.model import AudioEncoder, ModelDimensions, Whisper

from affectline.errors import ProjectError
from affectline.features.encoders.loading import SkipInitialWeights
from affectline.features.weights import Weights

# transformers' name -> openai-whisper's, applied in this order.
_RENAMES = {
    "layers.": "blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}
# In the order of ModelDimensions.
_TRANSFORMERS_SIZES = (
    "num_mel_bins",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "vocab_size",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
)
# (mel bins, decoder layers, decoder heads) -> release. large-v1 and large-v2 share a shape, so are left out.
_RELEASES = {
    (80, 4, 6): "tiny",
    (80, 6, 8): "base",
    (80, 12, 12): "small",
    (80, 24, 16): "medium",
    (128, 32, 20): "large-v3",
    (128, 4, 20): "large-v3-turbo",
}


def load_audio_encoder(weights: Weights) -> AudioEncoder:
    sizes, state = _read(weights, ("encoder.",))
    with SkipInitialWeights():
        network = AudioEncoder(
            sizes.n_mels, sizes.n_audio_ctx, sizes.n_audio_state, sizes.n_audio_head, sizes.n_audio_layer
        )
    network.load_state_dict({name.removeprefix("encoder."): value for name, value in state.items()})
    return network


def load_whisper(weights: Weights) -> Whisper:
    sizes, state = _read(weights, ("encoder.", "decoder."))
    with SkipInitialWeights():
        model = Whisper(sizes)
    model.load_state_dict(state)
    # The heads that time words are in no checkpoint. Without them, Whisper uses its upper layers' mean.
    release = _RELEASES.get((sizes.n_mels, sizes.n_text_layer, sizes.n_text_head))
    if heads := whisper._ALIGNMENT_HEADS.get(release if model.is_multilingual else f"{release}.en"):
        model.set_alignment_heads(heads)
    return model


def _read(weights: Weights, parts: tuple[str, ...]) -> tuple[ModelDimensions, dict[str, Tensor]]:
    """Returns the model's sizes, and its tensors under one of `parts`, by openai-whisper's names."""
    if weights.library == "checkpoint":
        checkpoint = torch.load(weights.location, map_location="cpu", weights_only=True)
        tensors = checkpoint["model_state_dict"].items()
        state = {name: value for name, value in tensors if name.startswith(parts)}
        return ModelDimensions(**checkpoint["dims"]), state
    if weights.model_type == "whisper":
        config = weights.config()
        state = {_rename(name): value for name, value in _transformers_tensors(weights, parts)}
        return ModelDimensions(*(config[name] for name in _TRANSFORMERS_SIZES)), state
    raise ProjectError("It is not a Whisper model")


def _transformers_tensors(weights: Weights, parts: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    prefixes = (*parts, *(f"model.{part}" for part in parts))
    for path in weights.files:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                yield from (
                    (name, file.get_tensor(name)) for name in file.offset_keys() if name.startswith(prefixes)
                )
        elif path.suffix == ".bin":
            tensors = torch.load(path, map_location="cpu", weights_only=True)
            yield from ((name, value) for name, value in tensors.items() if name.startswith(prefixes))


def _rename(name: str) -> str:
    name = name.removeprefix("model.")
    for theirs, ours in _RENAMES.items():
        name = name.replace(theirs, ours)
    return name
