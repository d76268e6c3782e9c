"""Loads vision models of open_clip, timm and transformers behind one interface."""

import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from affectline.errors import ProjectError
from affectline.features.crop import Crop
from affectline.features.encoders.dinov2 import load_dinov2
from affectline.features.encoders.loading import load_open_clip, load_transformers
from affectline.features.expected_crop import expected_crop
from affectline.features.weights import Weights

_DINOV2_STEPS = {
    "image_processor_type": "BitImageProcessor",
    "rescale_factor": 1 / 255,
    **dict.fromkeys(("do_convert_rgb", "do_resize", "do_center_crop", "do_rescale", "do_normalize"), True),
}


class VisionOutput(NamedTuple):
    """What a vision model gives for a batch of pictures."""

    # [B, D]
    embedding: Tensor
    # [B, W, rows, columns]
    patches: Tensor
    # [B, W], or None for a model without a class token
    cls: Tensor | None


@dataclass(frozen=True)
class VisionModel:
    """A loaded vision network with its preprocessing, whichever library it is from."""

    network: torch.nn.Module
    # Takes normalised pixels [B, 3, height, width].
    forward: Callable[[Tensor], VisionOutput]
    crop: Crop
    # Per channel, for pixels in 0..1.
    mean: Any
    std: Any
    # The library's own preprocessing, image -> [3, height, width], against which ours is checked.
    # None if the library is not loaded.
    reference: Callable[[Image.Image], Tensor] | None
    # For a video model: `forward` takes this many consecutive frames of one clip.
    window_frames: int | None = None


def load_vision_model(weights: Weights, edge_px: int | None = None) -> VisionModel:
    """Loads a model, for squares of `edge_px` if that is given. Its `crop` may still be its own."""
    if weights.library == "checkpoint":
        raise ProjectError(
            "A bare checkpoint goes in `pretrained`, with its open_clip architecture in `model`"
        )
    if weights.library == "transformers":
        return _dinov2(weights) or _transformers(weights, edge_px)
    return (_open_clip if weights.library == "open_clip" else _timm)(weights, edge_px)


def _dinov2(weights: Weights) -> VisionModel | None:
    """Loads our DINOv2, or returns None unless model and preprocessing are of the published kind."""
    crop = expected_crop(weights)
    if crop is None or (weights.location / "processor_config.json").exists():
        return None
    steps = json.loads((weights.location / "preprocessor_config.json").read_bytes())
    mean, std = steps.pop("image_mean", None), steps.pop("image_std", None)
    sizes = {
        "size": {"shortest_edge": crop.resize_px},
        "crop_size": steps["crop_size"],
        "resample": crop.resample,
    }
    if not (mean and std and steps == _DINOV2_STEPS | sizes and (network := load_dinov2(weights))):
        return None

    def forward(pixels: Tensor) -> VisionOutput:
        cls, patches = network(pixels)
        return VisionOutput(cls, patches, cls)

    return VisionModel(network, forward, crop, mean, std, None)


def _open_clip(weights: Weights, edge_px: int | None) -> VisionModel:
    from open_clip.transform import PreprocessCfg, image_transform_v2

    visual = load_open_clip(weights, force_image_size=edge_px).visual
    config = PreprocessCfg(**visual.preprocess_cfg)
    size_px = config.input_size[1:]
    resample = Image.Resampling.BILINEAR if config.interpolation == "bilinear" else Image.Resampling.BICUBIC
    crop = Crop(
        size_px if config.resize_mode == "squash" else size_px[0], size_px, resample, round_down=False
    )
    has_cls = hasattr(visual, "class_embedding") or _has_cls(getattr(visual, "trunk", None))

    def forward(pixels: Tensor) -> VisionOutput:
        result = visual.forward_intermediates(
            pixels, indices=1, normalize_intermediates=True, output_extra_tokens=has_cls
        )
        cls = result["image_intermediates_prefix"][0][:, 0] if has_cls else None
        return VisionOutput(result["image_features"], result["image_intermediates"][0], cls)

    return VisionModel(
        visual, forward, crop, config.mean, config.std, image_transform_v2(config, is_train=False)
    )


def _timm(weights: Weights, edge_px: int | None) -> VisionModel:
    import timm

    network = timm.create_model(f"local-dir:{weights.location}", pretrained=True)
    config = timm.data.resolve_model_data_config(network)
    size_px = tuple(config["input_size"][1:])
    height, width = (math.floor(own_px / config["crop_pct"]) for own_px in size_px)
    resize_px = (height, width) if config["crop_mode"] == "squash" else height
    crop = Crop(resize_px, size_px, Image.Resampling[config["interpolation"].upper()], round_down=False)
    has_cls = _has_cls(network)
    if edge_px and hasattr(network, "set_input_size"):
        network.set_input_size(img_size=(edge_px, edge_px))

    def forward(pixels: Tensor) -> VisionOutput:
        options = {"return_prefix_tokens": True} if has_cls else {}
        final, (last,) = network.forward_intermediates(pixels, indices=1, norm=True, **options)
        embedding = network.forward_head(final, pre_logits=True)
        return (
            VisionOutput(embedding, last[0], last[1][:, 0])
            if has_cls
            else VisionOutput(embedding, last, None)
        )

    return VisionModel(
        network, forward, crop, config["mean"], config["std"], timm.data.create_transform(**config)
    )


def _has_cls(timm_model: Any) -> bool:
    return getattr(timm_model, "cls_token", None) is not None


def _transformers(weights: Weights, edge_px: int | None) -> VisionModel:
    from transformers import AutoImageProcessor

    model = load_transformers(weights)
    tower = getattr(model, "vision_model", model)
    projection = getattr(model, "visual_projection", torch.nn.Identity())
    processor = AutoImageProcessor.from_pretrained(weights.location, backend="pil", trust_remote_code=False)
    crop = _transformers_crop(processor)
    # These pool with a trained layer of their own; for the rest the embedding is the class token.
    contrastive = tower is not model or tower.config.model_type.endswith("_vision_model")
    resizable = edge_px and "interpolate_pos_encoding" in inspect.signature(tower.forward).parameters
    options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(pixels: Tensor) -> VisionOutput:
        result = tower(pixel_values=pixels, **options)
        states = result.last_hidden_state
        patches, cls = (states, None) if states.ndim == 4 else _split_tokens(states, pixels, tower.config)
        pooled = cls if cls is not None and not contrastive else result.pooler_output.flatten(1)
        return VisionOutput(projection(pooled), patches, cls)

    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
    return VisionModel(
        torch.nn.ModuleList([tower, projection]),
        forward,
        crop,
        mean,
        std,
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
    )


def _transformers_crop(processor: Any) -> Crop:
    edge_px = processor.size.shortest_edge
    resize_px = edge_px or (processor.size.height, processor.size.width)
    if crop_pct := edge_px and getattr(processor, "crop_pct", None):
        # ConvNeXt's rule, which ResNet shares: small inputs are cropped and large ones are squashed.
        size_px = (edge_px, edge_px)
        resize_px = int(edge_px / crop_pct) if edge_px < 384 else size_px
    elif processor.do_center_crop:
        size_px = (processor.crop_size.height, processor.crop_size.width)
    elif edge_px:
        raise ProjectError("Its image processor gives pictures of varying size, which is not supported")
    else:
        size_px = resize_px
    return Crop(resize_px, size_px, Image.Resampling(processor.resample), round_down=True)


def _split_tokens(states: Tensor, pixels: Tensor, config: Any) -> tuple[Tensor, Tensor | None]:
    """Splits tokens [B, T, W] into a grid of patches and the class token, if there is one."""
    count = states.shape[1]
    rows, columns = (edge_px // config.patch_size for edge_px in pixels.shape[2:])
    # Hierarchical models such as Swin halve the grid at each stage.
    while rows * columns > count:
        rows, columns = -(-rows // 2), -(-columns // 2)
    patches = states[:, count - rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    return patches, states[:, 0] if count > rows * columns else None
