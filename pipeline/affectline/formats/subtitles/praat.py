"""Reads Praat's TextGrid files: long, short and binary."""

import io
import re
from pathlib import Path
from typing import Any

from affectline.formats.subtitles.cues import MAX_CUES, SubtitleError
from affectline.formats.subtitles.tiers import Annotation, Tier, tidy_annotations

BINARY_START = b"ooBinaryFile"
# pympi reads only a time's last digits, so that it would take 5e-05 and -5 for 5.
_SIGNED_TIME = re.compile(
    r'"(?:[^"]|"")*+"|(?<![\w.])(?P<time>-[\d.]++(?:e[-+]?\d+)?|[\d.]++e[-+]?\d+)', re.IGNORECASE
)


def read_textgrid(path: Path, content: str | bytes) -> list[Tier]:
    """Returns the tiers, given the file's text or the bytes of a binary file."""
    from pympi.Praat import TextGrid

    grid = TextGrid(xmax=0)
    try:
        grid.from_file(
            io.BytesIO(content if isinstance(content, bytes) else _as_pympi_expects(content)), "utf-8"
        )
        if sum(len(tier.intervals) for tier in grid.tiers) > MAX_CUES:
            raise SubtitleError(path, f"the file has more than MAX_CUES ({MAX_CUES:,}) intervals. Divide it.")
        return list(map(_as_tier, grid.tiers))
    except SubtitleError:
        raise
    # pympi raises Exception itself, and whatever a line that it does not expect causes.
    except Exception as error:
        problem = "this is not a whole TextGrid. Open it in Praat and choose Save as text file."
        raise SubtitleError(path, problem) from error


def _as_tier(tier: Any) -> Tier:
    # An interval is (start, end, text), and a point is (time, text).
    annotations = [
        Annotation(round(interval[0] * 1000), round(interval[-2] * 1000), interval[-1])
        for interval in tier.intervals
    ]
    return Tier(tier.name, tidy_annotations(annotations), is_coded=tier.tier_type == "TextTier")


def _as_pympi_expects(text: str) -> bytes:
    """Lays the text out as pympi counts lines: two of header, an empty one, and no empty one after."""
    text = _SIGNED_TIME.sub(
        lambda found: f"{max(0, float(found[0])):.6f}" if found["time"] else found[0], text
    )
    kind, object_class, *lines = filter(str.strip, text.splitlines())
    if "TextGrid" not in object_class:
        raise ValueError(object_class)
    return "\n".join([kind, object_class, "", *lines]).encode()
