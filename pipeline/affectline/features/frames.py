"""`frames`: a vision model's view of 16 evenly spaced frames."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from affectline.features.contract import LoadedExtractor, Source
from affectline.features.crop import Crop
from affectline.features.decoders import (
    FRAME_COUNT,
    PictureDecoder,
    VideoLibrary,
    picture_source,
    require_library,
)
from affectline.features.expected_crop import expected_crop
from affectline.features.frame_deduplication import FrameDeduplicator
from affectline.features.misreadings import pictures_were_misread
from affectline.features.pretrained import PretrainedExtractor
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.store.arrays import to_numpy

SOUND_SUFFIXES = {".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".wma"}


class VisionExtractor(PretrainedExtractor):
    """The settings and input that `frames` and `people` share."""

    # For an open_clip architecture: a release's tag, or a checkpoint file.
    pretrained: str | None = None
    decoder: VideoLibrary = "pyav"
    # The side of the square that the model sees, in place of its own.
    size_px: int | None = Field(default=None, ge=28, le=512, strict=True)

    reads_pictures = True
    extra_files = ("preprocessor_config.json", "processor_config.json")

    def source(self, sample: Sample) -> Source | None:
        return picture_source(sample)

    def applies_to(self, sample: Sample) -> bool:
        return sample.media is not None and sample.media.suffix.lower() not in SOUND_SUFFIXES

    def misread_detector(self) -> Callable[[Source], bool]:
        return pictures_were_misread

    def decoder_name(self) -> str:
        return self.decoder

    def load(self, weights: Weights | None, device: str) -> LoadedExtractor:
        require_library(self.decoder)
        return super().load(weights, device)


class FramesExtractor(VisionExtractor):
    """The settings of `frames`, which embeds a span's frames."""

    # Frames whose thumbnails differ by no more than this share one pass through the model.
    reuse_within: float | None = Field(default=None, gt=0, le=1, strict=True)

    kind = "frames"
    description = "A vision model's embeddings and patch tokens for 16 evenly spaced frames."
    version = 3
    pooled_columns: ClassVar[tuple[str, ...]] = ("embedding",)

    def expected_decoder(self, weights: Weights | None) -> PictureDecoder | None:
        crop = expected_crop(weights) if weights else None
        return self._decoder(crop.scaled(self.size_px)) if crop else None

    def _decoder(self, crop: Crop) -> PictureDecoder:
        return PictureDecoder(
            crop, self.decoder, FrameDeduplicator(self.reuse_within) if self.reuse_within else None
        )

    def _load(self, weights: Weights, device: str) -> LoadedExtractor:
        from affectline.features.encoders.frames import encode_frames, shared_network

        network = shared_network(weights, self.precision, device, self.size_px)
        return LoadedExtractor(
            decode=self._decoder(network.crop),
            encode=partial(encode_frames, network),
            input_length=lambda clip: len(clip.pixels),
            batch_length=network.batch_length(FRAME_COUNT),
            concurrent_batches=network.engine.concurrent_batches,
            device=network.engine.device.type,
        )

    def pooled_vectors(self, rows: pa.Table) -> np.ndarray:
        return to_numpy(rows["embedding"]).mean(axis=1)
