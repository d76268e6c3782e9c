"""`frames` against each library's own transform and encoder."""

import json

import av
import numpy as np
import open_clip
import pytest
import timm
import torch
import torch.nn.functional as F
import transformers as hf

from affectline.errors import ProjectError
from direct_encoding import load, of_media, relative_error
from generated_media import write_clip
from seeded_models import SMALL, save_open_clip

pytestmark = pytest.mark.slow

TOLERANCE = 1e-4
SMALL_CLIP = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 64, "layers": 2, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1},
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    # After resizing, this shape leaves odd margins, which the libraries round differently.
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", size=(330, 246), seconds=1.3)


def pictures_at(path, times_s):
    with av.open(str(path)) as container:
        by_time = {round(frame.time, 4): frame.to_image() for frame in container.decode(video=0)}
    return [by_time[round(time_s, 4)] for time_s in times_s]


def quadrants(patches):
    """[16, rows * columns, W] -> [64, W]"""
    side = round(patches.shape[1] ** 0.5)
    grid = patches.unflatten(1, (side, side))
    halves = slice(0, (side + 1) // 2), slice(side // 2, side)
    return torch.stack(
        [grid[:, rows, columns].mean((1, 2)) for rows in halves for columns in halves], 1
    ).flatten(0, 1)


@pytest.mark.parametrize("architecture", ["ViT-B-32", "EVA02-B-16"])
def test_open_clip_architectures(architecture, clip, tmp_path):
    save_open_clip(tmp_path, architecture)
    ours = of_media(load("frames", tmp_path), clip)

    checkpoint = tmp_path / "open_clip_model.safetensors"
    model, _, transform = open_clip.create_model_and_transforms(architecture, pretrained=str(checkpoint))
    checkpoint.unlink()
    final_norm = model.visual.trunk.norm if "EVA" in architecture else model.visual.ln_post
    states = []
    final_norm.register_forward_hook(lambda module, inputs, output: states.append(output))
    embedding = model.eval().encode_image(
        torch.stack([transform(image) for image in pictures_at(clip, ours["time_s"])])
    )

    assert relative_error(ours["embedding"], embedding) < TOLERANCE
    assert relative_error(ours["tokens"], quadrants(states[0][:, 1:])) < TOLERANCE
    assert relative_error(ours["middle"], states[0][8, 0]) < TOLERANCE


def test_bare_checkpoint_with_its_architecture(clip, tmp_path):
    model = save_open_clip(tmp_path, "RN50")
    ours = of_media(load("frames", "RN50", pretrained=str(tmp_path / "open_clip_model.safetensors")), clip)
    transform = open_clip.image_transform(224, is_train=False)
    pixels = torch.stack([transform(image) for image in pictures_at(clip, ours["time_s"][:2])])
    assert relative_error(ours["embedding"][:2], model.encode_image(pixels)) < TOLERANCE


def test_dinov2_of_the_lite_profile(clip):
    name = "facebook/dinov2-small"
    ours = of_media(load("frames", name), clip)
    processor = hf.AutoImageProcessor.from_pretrained(name, backend="pil")
    theirs = hf.AutoModel.from_pretrained(name)(
        **processor(pictures_at(clip, ours["time_s"]), return_tensors="pt")
    )
    assert relative_error(ours["embedding"], theirs.pooler_output) < TOLERANCE
    assert relative_error(ours["tokens"], quadrants(theirs.last_hidden_state[:, 1:])) < TOLERANCE
    assert np.array_equal(ours["middle"], ours["embedding"][8])


def test_timm_model(clip):
    name = "timm/resnet18.a1_in1k"
    ours = of_media(load("frames", name), clip)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = torch.stack([transform(image) for image in pictures_at(clip, ours["time_s"])])
    assert relative_error(ours["embedding"], model(pixels)) < TOLERANCE
    patches = F.adaptive_avg_pool2d(model.forward_features(pixels), 2)
    assert relative_error(ours["tokens"], patches.permute(0, 2, 3, 1).flatten(0, 2)) < TOLERANCE


SQUARE = {"height": 64, "width": 64}
TOWER = {**SMALL, "image_size": 64, "patch_size": 16}
HUB_FAMILIES = {
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=TOWER, text_config=SMALL, projection_dim=8)),
        lambda: hf.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=SQUARE),
        lambda model, pixels: model.get_image_features(pixels).pooler_output,
    ),
    "clip tower": (
        lambda: hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**TOWER, projection_dim=8)),
        lambda: hf.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=SQUARE),
        lambda model, pixels: model(pixels).image_embeds,
    ),
    "siglip": (
        lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(**TOWER)),
        lambda: hf.SiglipImageProcessor(size=SQUARE),
        lambda model, pixels: model(pixels).pooler_output,
    ),
    "vit classifier": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**TOWER)),
        lambda: hf.ViTImageProcessor(size=SQUARE),
        lambda model, pixels: model.vit(pixels).last_hidden_state[:, 0],
    ),
    "resnet": (
        lambda: hf.ResNetModel(hf.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1], embedding_size=8)),
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.875),
        lambda model, pixels: model(pixels).pooler_output.flatten(1),
    ),
    "swin": (
        lambda: hf.SwinModel(
            hf.SwinConfig(image_size=64, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=4)
        ),
        lambda: hf.ViTImageProcessor(size=SQUARE),
        lambda model, pixels: model(pixels).pooler_output,
    ),
}


@pytest.mark.parametrize("family", HUB_FAMILIES)
def test_transformers_families(family, clip, tmp_path):
    make_model, make_processor, embed = HUB_FAMILIES[family]
    torch.manual_seed(0)
    model = make_model().eval()
    model.save_pretrained(tmp_path)
    make_processor().save_pretrained(tmp_path)
    ours = of_media(load("frames", tmp_path), clip)
    processor = hf.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    pixels = processor(pictures_at(clip, ours["time_s"]), return_tensors="pt")["pixel_values"]
    assert relative_error(ours["embedding"], embed(model, pixels)) < TOLERANCE
    assert ours["tokens"].shape == (64, len(ours["middle"]))


def test_preprocessing_that_would_only_be_approximated_is_refused(tmp_path):
    save_open_clip(tmp_path, "ViT-B-32", **SMALL_CLIP)
    path = tmp_path / "open_clip_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"preprocess_cfg": {"resize_mode": "longest"}}))
    with pytest.raises(ProjectError, match="preprocessing"):
        load("frames", tmp_path)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precision_stays_near_clips_own(precision, clip, tmp_path):
    save_open_clip(tmp_path, "ViT-B-32", **SMALL_CLIP)
    exact = of_media(load("frames", tmp_path), clip)["embedding"]
    assert (
        1e-4 < relative_error(of_media(load("frames", tmp_path, precision), clip)["embedding"], exact) < 0.1
    )
