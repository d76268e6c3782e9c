"""Users' ids as names of files and columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from affectline.store.keys import digest

_SAFE = re.compile(r"[\w-][\w.-]{0,119}(?<!\.)", re.ASCII)
# Windows' devices, and the words that pandas reads as an empty cell.
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|na|-?nan|null|none", re.IGNORECASE)


def file_names(ids: Collection[str], *, allow_leading_dash: bool = False) -> dict[str, str]:
    """Returns id -> a name that is safe and unique on every file system: the id itself if possible."""
    spellings = Counter(id_.lower() for id_ in ids)

    def name(id_: str) -> str:
        is_safe = _SAFE.fullmatch(id_) and not _RESERVED.fullmatch(id_) and spellings[id_.lower()] == 1
        if is_safe and (allow_leading_dash or id_[0] != "-"):
            return id_
        # No id that is kept has a tilde.
        return f"{re.sub(r'[^A-Za-z0-9]+', '_', id_)[-80:].strip('_') or 'id'}~{digest(id_)[:16]}"

    return {id_: name(id_) for id_ in ids}


def column_names(wanted: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """Returns the names, with `prefix` before any that is taken in any letter case, as SQL sees it."""
    used, names = {name.lower() for name in taken}, []
    for name in wanted:
        while name.lower() in used:
            name = f"{prefix}_{name}"
        used.add(name.lower())
        names.append(name)
    return names
