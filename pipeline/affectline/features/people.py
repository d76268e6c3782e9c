"""`people`: the faces, bodies and positions of a span's two main characters."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from affectline.errors import ProjectError
from affectline.features.contract import LoadedExtractor, Source
from affectline.features.decoders import FRAME_COUNT, PictureDecoder, picture_source
from affectline.features.frames import VisionExtractor
from affectline.features.people_tracking.detector_files import find_detector
from affectline.features.weights import Weights
from affectline.samples import Sample
from affectline.store.arrays import to_numpy


@dataclass(frozen=True, kw_only=True)
class PeopleWeights(Weights):
    """The files of the detector and of the vision model, so that the fingerprint covers both."""

    detector: tuple[Path, ...]
    vision: Weights


class PeopleExtractor(VisionExtractor):
    """Takes the vision model and the decoder as `frames` does, and reads the same frames."""

    # "cascade", or where YuNet is.
    detector: str = Field(min_length=1)

    kind = "people"
    description = "Face and body embeddings, boxes and relative position of the two main characters."
    version = 3
    excluded_from_recipe = VisionExtractor.excluded_from_recipe | {"detector"}
    pooled_columns = ("face", "present", "speaking")

    def source(self, sample: Sample) -> Source | None:
        if (source := picture_source(sample)) is None or not sample.boxes:
            return source
        # People's names only set their order, so renaming one need not cost anything.
        rows: dict[str, list[list[float | None]]] = {}
        for box in sorted(sample.boxes, key=lambda box: (box.person, box.time_s or 0)):
            rows.setdefault(box.person, []).append([box.time_s, box.x0, box.y0, box.x1, box.y1])
        return Source(source.path, source.details | {"boxes": list(rows.values())})

    def weight_names(self) -> tuple[str, ...]:
        return (*super().weight_names(), self.detector)

    def find_weights(self, root: Path, *, download: bool) -> PeopleWeights:
        try:
            detector = find_detector(root, self.detector, download=download)
        except ProjectError as error:
            raise type(error)(f"features.{self.name}.detector: {error}") from error
        vision = super().find_weights(root, download=download)
        return PeopleWeights(
            vision.location, detector + vision.files, vision.open_clip, detector=detector, vision=vision
        )

    def load(self, weights: Weights | None, device: str) -> LoadedExtractor:
        from affectline.features.people_tracking.detectors import load_detector

        assert isinstance(weights, PeopleWeights)
        # Otherwise a wrong file would fail every sample in turn.
        try:
            load_detector(self.detector, weights.detector)(np.zeros((64, 64, 3), np.uint8))
        # OpenCV's own exception has no narrower base class.
        except Exception as error:
            raise ProjectError(
                f"features.{self.name}.detector: OpenCV cannot run {weights.detector[0]} as a face detector "
                f"({' '.join(str(error).split())[:300]}). Use YuNet's release of 2023 or later."
            ) from error
        return super().load(weights, device)

    def _load(self, weights: Weights, device: str) -> LoadedExtractor:
        from affectline.features.encoders.frames import shared_network
        from affectline.features.encoders.people import PeopleEncoder
        from affectline.features.people_tracking.detectors import load_detector
        from affectline.features.people_tracking.finder import CharacterFinder
        from affectline.features.people_tracking.pictures import pack_picture

        assert isinstance(weights, PeopleWeights)
        network = shared_network(weights.vision, self.precision, device, self.size_px)
        return LoadedExtractor(
            decode=PictureDecoder(
                pack_picture,
                self.decoder,
                CharacterFinder(load_detector(self.detector, weights.detector), network.crop),
            ),
            encode=PeopleEncoder(network).encode,
            input_length=lambda characters: max(len(characters.crops), 1),
            batch_length=network.batch_length(2 * FRAME_COUNT),
            concurrent_batches=network.engine.concurrent_batches,
            device=network.engine.device.type,
        )

    def pooled_vectors(self, rows: pa.Table) -> np.ndarray:
        """Returns the mean and spread over time of the speaker's face, or else of the first in shot.

        The mean has the expression that is held. The spread has how it moves, and no constant trait.
        """
        present = np.array(rows["present"].to_pylist())
        subject = (present.any(axis=2).astype(int) + np.array(rows["speaking"].to_pylist())).argmax(axis=1)
        each = np.arange(len(rows))
        faces, seen = to_numpy(rows["face"])[each, subject], present[each, subject][:, :, None]
        count = seen.sum(axis=1).clip(1)
        mean = faces.sum(axis=1) / count
        spread = np.sqrt((seen * (faces - mean[:, None]) ** 2).sum(axis=1) / count)
        return np.concatenate([mean, spread], axis=1).astype(np.float32)

    def has_pooled_vector(self, rows: pa.Table) -> np.ndarray:
        """Returns bool [rows], false where nobody is in shot."""
        return np.array([np.any(present) for present in rows["present"].to_pylist()])
