"""Predicts a vision model's crop from its configuration alone, without importing torch."""

import json
from pathlib import Path
from typing import Any

from PIL import Image

from affectline.features.crop import Crop
from affectline.features.weights import OPEN_CLIP_CONFIG, Weights

# That of most open_clip architectures. A bare checkpoint does not say.
_USUAL_EDGE_PX = 224


def expected_crop(weights: Weights) -> Crop | None:
    """Returns the model's likely crop, or None. The loaded model's own preprocessing has the last word."""
    try:
        if weights.open_clip:
            return _of_open_clip(_USUAL_EDGE_PX, weights.open_clip.get("force_preprocess_cfg", {}))
        if weights.library == "open_clip":
            config = _read(weights.location / OPEN_CLIP_CONFIG)
            edge_px = int(config["model_cfg"]["vision_cfg"]["image_size"])
            return _of_open_clip(edge_px, config["preprocess_cfg"])
        config = _read(weights.location / "preprocessor_config.json")
        size_px = config["crop_size"]["height"], config["crop_size"]["width"]
        resample = Image.Resampling(config["resample"])
        return Crop(config["size"]["shortest_edge"], size_px, resample, round_down=True)
    except (AttributeError, OSError, LookupError, TypeError, ValueError):
        return None


def _of_open_clip(edge_px: int, preprocessing: dict[str, Any]) -> Crop:
    size_px = edge_px, edge_px
    resize_px = size_px if preprocessing.get("resize_mode") == "squash" else edge_px
    resample = Image.Resampling[preprocessing.get("interpolation", "bicubic").upper()]
    return Crop(resize_px, size_px, resample, round_down=False)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())
