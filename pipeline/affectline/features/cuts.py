"""`cuts`: a video's shot changes, for datasets that group their samples into dialogues."""

from affectline.features.analysis import FileAnalysis
from affectline.features.contract import Arrays, Source


class CutsExtractor(FileAnalysis):
    kind = "cuts"
    description = "When the shot changes, and how new the look after each change is."
    version = 1
    ragged = ("cut_s", "novelty")

    @staticmethod
    def analyse(source: Source) -> Arrays:
        from affectline.formats.media.cuts import find_cuts

        assert source.path is not None
        cuts = find_cuts(source.path)
        return {"cut_s": cuts.time_s, "novelty": cuts.novelty}
