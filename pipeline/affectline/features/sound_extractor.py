"""What the features that read a sample's sound have in common."""

from collections.abc import Callable

from affectline.features.contract import Extractor, Source
from affectline.features.decoders import sound_source
from affectline.features.misreadings import sound_was_misread
from affectline.samples import Sample


class SoundExtractor(Extractor):
    """The base of the features whose input is a sample's sound."""

    reads_sound = True

    def source(self, sample: Sample) -> Source | None:
        return sound_source(sample)

    def misread_detector(self) -> Callable[[Source], bool]:
        return sound_was_misread

    def decoder_name(self) -> str:
        return "pyav"
