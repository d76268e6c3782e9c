"""A table of labels, joined to spoken lines by id or by episode and time."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from affectline.datasets.episodes.folder import folded
from affectline.datasets.episodes.side_table import SideTable, episode_spellings, episodes_named
from affectline.datasets.files import first_few
from affectline.datasets.roles import read_samples
from affectline.samples import Sample
from affectline.tables.columns import Table
from affectline.tables.rows import TableError

_CARRIED = ("label", "speaker", "dialogue", "group", "split")
_log = logging.getLogger(__name__)


class LabelTable(SideTable):
    key = "labels"
    headers: ClassVar = {
        "id": ("id",),
        "episode": ("episode", "media", "video", "file"),
        "start_s": ("start_s", "start", "start_time", "starttime", "begin_time", "onset"),
        "end_s": ("end_s", "end", "end_time", "endtime", "offset"),
        "label": ("label", "emotion"),
        **{role: (role,) for role in ("speaker", "dialogue", "group", "split", "viewer")},
    }

    def missing_columns(self, roles: dict[str, str]) -> str | None:
        if "id" in roles or ("episode" in roles and ("start_s" in roles) == ("end_s" in roles)):
            return None
        return "a label table needs the column id, or episode with start_s and end_s"


def with_labels(lines: Sequence[Sample], table: Table, roles: dict[str, str]) -> list[Sample]:
    """Warns of each row that labels no line, and raises TableError if none does."""
    places = {line.id: at for at, line in enumerate(lines)}
    # Beside an episode and a span, `id` may well be the table's own numbering.
    by_id = "id" in roles and (
        "episode" not in roles or any(_as_id(cell) in places for cell in table.column(roles["id"]))
    )
    key = roles["id" if by_id else "episode"]
    table.filled(key)
    wanted = _CARRIED if by_id else (*_CARRIED, "start_s", "end_s")
    # Read as a table of samples whose text is the key, so that cells mean what they mean in those.
    rows = read_samples(table, {role: roles[role] for role in wanted if role in roles} | {"text": key})
    problems: dict[int, str] = {}
    if by_id:
        table.check_unique((_as_id(row.text) for row in rows), "Remove one of the rows.")
        chosen = {places[_as_id(row.text)]: at for at, row in enumerate(rows) if _as_id(row.text) in places}
        problems = {at: f"no line has the id '{row.text}'" for at, row in enumerate(rows)}
    else:
        if "start_s" not in roles:
            # Otherwise times under other headers would pass for labels of the whole episode.
            remedy = (
                "Keep one row for it, or map the columns of times to start_s and end_s in `labels.columns`."
            )
            table.check_unique(table.column(key), remedy)
        chosen = _join_by_time(lines, rows, problems)
    if unused := sorted(set(range(len(rows))) - set(chosen.values())):
        listed = "; ".join(first_few([f"line {table.rows[at].line}: {problems[at]}" for at in unused]))
        if not chosen:
            example = f" The first line of dialogue is '{lines[0].id}'." if lines else ""
            raise TableError(table.path, f"no row labels a line ({listed}).{example} Correct the table.")
        _log.warning("%s: %d of %d rows label no line. %s.", table.path, len(unused), len(rows), listed)
    return [labelled(line, rows[chosen[at]]) if at in chosen else line for at, line in enumerate(lines)]


def _as_id(cell: str | None) -> str:
    return unicodedata.normalize("NFC", cell or "")


def _join_by_time(
    lines: Sequence[Sample], rows: Sequence[Sample], problems: dict[int, str]
) -> dict[int, int]:
    """The row of each line, both by their place. `problems` gets why a row may have no line."""
    episodes: dict[str, list[int]] = defaultdict(list)
    for at, line in enumerate(lines):
        episodes[line.extras["episode"] or ""].append(at)
    spellings = episode_spellings(list(episodes))
    offers: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for at, row in enumerate(rows):
        names = episodes_named(row.text or "", spellings)
        if len(names) != 1:
            several = f"'{row.text}' may be {' or '.join(names[:2])}, so write its folder too"
            problems[at] = several if names else f"no episode with lines is named '{row.text}'"
            continue
        fits = _fits(row, {place: lines[place] for place in episodes[names[0]]})
        problems[at] = "another row fits its line better" if fits else "no line is spoken in its span"
        if (
            len(fits) > 1
            and row.end_s
            and len({(lines[place].start_s, lines[place].end_s) for place in fits}) == 1
        ):
            problems[at] = f"{len(fits)} lines share its span, so give their `text` or join by id"
            fits = {place: fit for place, fit in fits.items() if _is_named(lines[place], row)}
            fits = fits if len(fits) == 1 else {}
        for place, fit in fits.items():
            offers[place].append((fit, at))
    chosen = {}
    for place, fitting in offers.items():
        best = max(fitting)[0]
        first, *rivals = (at for fit, at in fitting if math.isclose(fit, best))
        if all(labelled(lines[place], rows[at]) == labelled(lines[place], rows[first]) for at in rivals):
            chosen[place] = first
            problems |= dict.fromkeys(rivals, "it repeats another row")
        else:
            problems |= dict.fromkeys((first, *rivals), f"another row fits '{lines[place].id}' equally well")
    return chosen


def _fits(row: Sample, lines: dict[int, Sample]) -> dict[int, float]:
    """Intersection over union, for the lines that lie mostly in the row's span, or else that it lies in."""
    start_s, end_s = row.start_s or 0.0, row.end_s or max(line.end_s or 0 for line in lines.values())
    inside, around = {}, {}
    for place, line in lines.items():
        if line.start_s is None or line.end_s is None or line.end_s <= start_s or line.start_s >= end_s:
            continue
        shared_s = min(end_s, line.end_s) - max(start_s, line.start_s)
        fit = shared_s / (max(end_s, line.end_s) - min(start_s, line.start_s))
        if 2 * shared_s > line.end_s - line.start_s:
            inside[place] = fit
        elif 2 * shared_s > end_s - start_s:
            around[place] = fit
    return inside or {place: fit for place, fit in around.items() if fit == max(around.values())}


def _is_named(line: Sample, row: Sample) -> bool:
    def letters(text: str | None) -> str:
        return re.sub(r"\W", "", folded(text or ""))

    # The table's own `text` column is among its extras.
    pairs = ((line.text, row.extras.get("text_2")), (line.speaker, row.speaker))
    return any(ours and letters(ours) == letters(theirs) for ours, theirs in pairs)


def labelled(line: Sample, row: Sample) -> Sample:
    """The line with what a table's row says of it."""
    extras = dict(line.extras)
    for name, value in row.extras.items():
        while name in extras:
            name += "_2"
        extras[name] = value
    return replace(
        line, extras=extras, **{role: getattr(row, role) or getattr(line, role) for role in _CARRIED}
    )
