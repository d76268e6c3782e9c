"""Where a dataset stands that has to look into whole files, such as episodes, before it has samples."""

from affectline.errors import StaleError
from affectline.extraction.snapshot import Snapshot
from affectline.extraction.survey import Survey


def survey_whole_files(snapshot: Snapshot, dataset: str) -> tuple[dict[str, Survey], bool]:
    """The surveys by their index's name, up to the first with work to do, and whether none has any."""
    try:
        snapshot.samples(dataset)
    except StaleError:
        return dict(snapshot.analyses[dataset]), False
    return dict(snapshot.analyses[dataset]), True
