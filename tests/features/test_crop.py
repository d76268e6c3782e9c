import numpy as np
import pytest
from PIL import Image

from affectline.features import crop as crop_module
from affectline.features.crop import Crop
from affectline.formats.media import resampling
from affectline.formats.media.video import read_frames
from generated_media import write_clip

LITE = Crop(256, (224, 224), Image.Resampling.BICUBIC, round_down=True)


@pytest.fixture(autouse=True)
def compiled_from_the_first_frame(monkeypatch):
    monkeypatch.setattr(crop_module, "_FAST_FROM_PIXELS", 0)


@pytest.mark.parametrize("resample", ["BILINEAR", "BICUBIC", "LANCZOS"])
@pytest.mark.parametrize(
    ("height", "width", "resize_px"),
    [
        (720, 1280, 256),
        (1081, 607, 224),
        (478, 640, (224, 224)),
        (256, 455, 256),
        (90, 131, 235),
        (3, 5, 224),
    ],
)
def test_compiled_resize_equals_pillow(height, width, resize_px, resample):
    crop = Crop(resize_px, (224, 224), Image.Resampling[resample], round_down=False)
    # Black and white blocks make the filters overshoot.
    blocks = np.random.default_rng(1).choice(np.uint8([0, 77, 255]), (height, width, 3))
    pixels = blocks.repeat(5, 0)[:height].repeat(5, 1)[:, :width]
    fast = crop_module._compile(crop, height, width)
    np.testing.assert_array_equal(fast(pixels), crop(Image.fromarray(pixels)))


def test_pillow_decides_where_they_differ(monkeypatch):
    resize = resampling.resize
    monkeypatch.setattr(resampling, "resize", lambda *args, **axes: resize(*args, **axes) | 1)
    pixels = np.zeros((601, 601, 3), np.uint8)
    assert not LITE.of_pixels(pixels).any()


def test_decoded_frames_are_cropped_as_images_are(tmp_path):
    path = write_clip(tmp_path / "a.mp4", seconds=0.08, size=(854, 480), audio=False)
    fast, plain = (read_frames(path, None, None, count=2, convert=c).pixels for c in (LITE, LITE.__call__))
    np.testing.assert_array_equal(fast, plain)
