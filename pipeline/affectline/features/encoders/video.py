"""Loads transformers' video models, which encode a window of frames together, as vision models."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from affectline.errors import ProjectError
from affectline.features.crop import Crop
from affectline.features.encoders.loading import load_transformers
from affectline.features.encoders.vision import VisionModel, VisionOutput
from affectline.features.weights import Weights

VIDEO_MODEL_TYPES = ("videomae", "timesformer", "vivit")


def load_video_model(weights: Weights, edge_px: int | None) -> VisionModel:
    """Loads a model whose `forward` takes one window's frames, and gives each frame its own patches."""
    from transformers import AutoImageProcessor

    if edge_px:
        raise ProjectError("A video model takes only its own size, so remove `size_px`")
    if weights.config().get("attention_type") == "space_only":
        raise ProjectError("Its attention is `space_only`, which is not supported")
    network = load_transformers(weights)
    processor = AutoImageProcessor.from_pretrained(weights.location, backend="pil", trust_remote_code=False)

    def forward(pixels: Tensor) -> VisionOutput:
        patches, cls = _split_tokens(network(pixel_values=pixels[None]).last_hidden_state[0], network.config)
        # Consecutive frames of one tubelet share its patches.
        patches = patches.repeat_interleave(len(pixels) // len(patches), dim=0)
        return VisionOutput(
            patches.mean(dim=(2, 3)), patches, None if cls is None else cls.expand(len(pixels), -1)
        )

    def reference(image: Image.Image) -> Tensor:
        return processor([image], return_tensors="pt")["pixel_values"][0, 0]

    crop, size_px = _crop(processor), tuple(np.broadcast_to(network.config.image_size, 2).tolist())
    if crop.size_px != size_px:
        raise ProjectError(f"Its image processor gives pictures of {crop.size_px}, and it takes {size_px}")
    mean, std = _mean_and_std(processor)
    return VisionModel(network, forward, crop, mean, std, reference, network.config.num_frames)


def _split_tokens(states: Tensor, config: Any) -> tuple[Tensor, Tensor | None]:
    """Splits tokens [T, W] into patches [steps, W, rows, columns] and the class token, if there is one."""
    cls, tokens = (None, states) if config.model_type == "videomae" else (states[0], states[1:])
    patch_px = config.tubelet_size[1:] if config.model_type == "vivit" else config.patch_size
    grid = (np.broadcast_to(config.image_size, 2) // patch_px).tolist()
    if config.model_type == "timesformer":
        # Its tokens run through time first.
        return tokens.unflatten(0, (*grid, -1)).permute(2, 3, 0, 1), cls
    return tokens.unflatten(0, (-1, *grid)).permute(0, 3, 1, 2), cls


def _crop(processor: Any) -> Crop:
    size, crop_size = processor.size, processor.crop_size
    resize_px = size.get("shortest_edge") or (size["height"], size["width"])
    if not processor.do_center_crop and isinstance(resize_px, int):
        raise ProjectError("Its image processor gives pictures of varying size, which is not supported")
    size_px = (crop_size["height"], crop_size["width"]) if processor.do_center_crop else resize_px
    return Crop(resize_px, size_px, Image.Resampling(processor.resample), round_down=True)


def _mean_and_std(processor: Any) -> tuple[list[float], list[float]]:
    """Returns them for pixels in 0..1. ViViT's processor first moves those to -1..1."""
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    scale, offset = 255 * processor.rescale_factor, int(getattr(processor, "offset", False))
    return ((np.array(mean) + offset) / scale).tolist(), (np.array(std) / scale).tolist()
