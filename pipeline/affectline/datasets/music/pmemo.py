"""PMEmo: the skin conductance of people listening to the choruses of pop songs, in two releases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from affectline.datasets.benchmark import Benchmark, Published
from affectline.datasets.contract import Analyse, Dataset, Proposal
from affectline.datasets.music.pmemo_releases import read_2018, read_2019, release_in
from affectline.datasets.music.protocol import FOLDS, music_benchmark, usual_tasks
from affectline.errors import ProjectError
from affectline.samples import Sample
from affectline.settings import FeatureName

_RES_SIN_SIGNALS = 7962
_FOLDS_UNKNOWN = "how the paper drew its folds is not confirmed"
_SONG_MEANS = "it predicts each listener's own rating, which only the 2018 release has"
_PUBLISHED = {
    dimension: (
        Published("Res-SIN", "accuracy", res_sin, "arXiv 1908.03692, abstract", True, _FOLDS_UNKNOWN),
        Published("RTCAN-1D", "accuracy", rtcan, "arXiv 2008.09743", False, _FOLDS_UNKNOWN),
    )
    for dimension, res_sin, rtcan in (("arousal", 73.65, 82.5), ("valence", 73.43, 77.3))
}


class PmemoDataset(Dataset):
    """The top folder of either release."""

    kind: Literal["pmemo"] = "pmemo"

    usual_features: ClassVar[tuple[FeatureName, ...]] = ("eda", "music")

    def read(self, root: Path, analyse: Analyse | None = None) -> list[Sample]:
        folder = self.location(root)
        try:
            if (release := release_in(folder)) is None:
                raise ProjectError(
                    f"{folder} has neither Annotations/Arousal (2018) nor annotations/static_annotations.csv "
                    "(2019). Set `path` to the top folder of one PMEmo release."
                )
            samples = read_2018(folder) if release == 2018 else read_2019(folder)
        except OSError as error:
            raise ProjectError(f"{error.filename} cannot be read ({error.strerror}). Check it.") from error
        if not samples:
            raise ProjectError(f"{folder} has no rating files such as 1-A.csv. Unpack the whole release.")
        return samples

    def benchmark(self, label: str, split: str, samples: Sequence[Sample]) -> Benchmark | None:
        if any("pass" in sample.extras for sample in samples):
            return music_benchmark("PMEmo 2018", label, _PUBLISHED, _RES_SIN_SIGNALS)
        others = {
            dimension: tuple(replace(figure, difference=_SONG_MEANS) for figure in figures)
            for dimension, figures in _PUBLISHED.items()
        }
        return music_benchmark("PMEmo 2019 by song means, not the per-listener protocol", label, others)

    @classmethod
    def recognise(cls, path: Path) -> Proposal | None:
        if not path.is_dir():
            return None
        # An archive unpacks into a folder of its own, and both releases may lie side by side.
        inner = sorted(child for child in path.iterdir() if child.name.lower().startswith("pmemo"))
        if not (folders := [path] if release_in(path) else list(filter(release_in, inner))):
            return None
        first, *others = map(_proposal, folders)
        return replace(first, others=tuple(others))


def _proposal(folder: Path) -> Proposal:
    release, samples = release_in(folder), PmemoDataset(path=".").read(folder)
    name = f"pmemo{release}"
    features = ["eda"] if any(sample.eda for sample in samples) else []
    notes = []
    if any(sample.music for sample in samples):
        features.append("music")
    elif any(sample.media for sample in samples):
        features.append("prosody")
    else:
        notes.append(f"{name} has neither static_features.csv nor the choruses, so no music features.")
    if release == 2019:
        notes.append(
            f"{name} has only song means. The published per-listener protocol needs the 2018 release."
        )
    usable = [sample for sample in samples if sample.eda and sample.label]
    songs, listeners = ({sample.extras["song"] for sample in usable}, {sample.group for sample in usable})
    if not (whole := min(len(songs), len(listeners)) >= FOLDS):
        notes.append(
            f"{name} has labelled EDA for {len(songs)} songs and {len(listeners)} listeners, too few for "
            f"{FOLDS} folds, so it got no tasks. Unpack the whole release."
        )
    settings = {"kind": "pmemo", "features": features}
    return Proposal(name, folder.resolve(), settings, usual_tasks(name) if whole else {}, tuple(notes))
