"""Lists the pictures that make up a clip's folder of frames. The key and the decoder must agree on them."""

import re
from pathlib import Path

# Names that start with a dot are the resource forks that macOS leaves.
_NUMBERED = re.compile(r"(?!\.).*?(\d{1,12})\.(?:jpe?g|png)", re.IGNORECASE)


def numbered_pictures(folder: Path) -> list[tuple[int, str]]:
    """Returns each picture's number and name (000001.jpg, frame_12.png) in order. Raises OSError."""
    matches = (_NUMBERED.fullmatch(path.name) for path in folder.iterdir())
    return sorted((int(match[1]), match[0]) for match in matches if match)
