"""Parses the file names of Zoom, Teams, Webex and Google Meet recordings, after `normalise_name`."""

import re

# Zoom saves a video for each layout.
_VIEW = re.compile(r"(?:_(avo|gallery|gvo|as))?_\d{3,4}x\d{3,4}$")
# The speaker alone, the speaker beside the shared screen, everyone, and the screen alone.
_VIEWS = ("avo", None, "gvo", "gallery", "as")
_ZOOM = re.compile(r"gmt\d{8}-\d{6}_")
_KIND_OF_FILE = re.compile(
    r"[ ._-]+(?:meeting[ _])?(?:recording|transcript(?:ion)?|captions?|subtitles?)(?![^\W_])"
)
# Teams and Webex add the time to the title of the video, and not always to that of the transcript.
_TIME = re.compile(r"-\d{8}(?:_\d{6}| \d{4}).*$")
# Teams names a transcript after nothing but an id.
_UNTITLED = re.compile(r"transcript(?:_[0-9a-f]{4,}-[0-9a-f-]+)?(?: \(\d+\))?")


def recording_of(stem: str) -> str:
    """Returns the part of a name that one recording's files share, or "" for an untitled transcript."""
    return "" if _UNTITLED.fullmatch(stem) else _KIND_OF_FILE.sub("", _VIEW.sub("", stem))


def title_of(recording: str) -> str:
    return _TIME.sub("", recording)


def is_from_zoom(stem: str) -> bool:
    return bool(_ZOOM.match(stem))


def camera_view_rank(stem: str) -> int:
    """Ranks a recording's videos, lowest for the one that shows the speaker best."""
    return _VIEWS.index(view[1] if (view := _VIEW.search(stem)) else None)
