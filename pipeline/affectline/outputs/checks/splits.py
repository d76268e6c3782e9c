"""Checks of what the two sides of a split have in common.

They are warnings: several benchmarks' official splits share speakers, and some share clips.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from affectline.outputs.checks.finding import EXAMPLES_SHOWN, Check, Verdict

DISTINCT_MEDIA = Check(
    "distinct_media", "warning", "No clip or recording is in two splits, under whatever file name."
)
DISTINCT_GROUPS = Check("distinct_groups", "warning", "No group is in two splits.")
UNSEEN_TESTS = Check(
    "unseen_tests", "warning", "No tested sample's input, group, clip or line was also trained on."
)

_NO_SPLITS = Verdict(True, "The dataset does not have two splits.")
_FILE_ROLES = ("media", "audio", "eda")
_OVERLAPS = ("input", "group", "clip", "line")


def distinct_media(samples: pa.Table, indexes: Iterable[pa.Table]) -> Verdict:
    """Samples with one key in some feature's index have the same bytes and the same span."""
    if not _has_splits(samples):
        return _NO_SPLITS
    ids, splits = samples["id"].to_pylist(), samples["split"].to_pylist()
    split_of = dict(zip(ids, splits, strict=True))
    # Samples can share a table of song features by design, and a short line of text by chance.
    recordings = {path for role in _FILE_ROLES for path in samples[role].drop_null().to_pylist()}
    twins: dict[str, str] = {}
    for index in indexes:
        rows = zip(*(index[name].to_pylist() for name in ("key", "id", "path")), strict=True)
        members = ((key, id_, split_of.get(id_)) for key, id_, path in rows if path in recordings)
        for _, sides in _straddling(members):
            text = " = ".join(f"{own[0]} ({split})" for split, own in sides.items())
            twins |= {id_: text for own in sides.values() for id_ in own}
    if not twins:
        return Verdict(True, "No clip or recording is in two splits.", {"samples": 0})
    summary = f"{len(twins):,} samples have the same clip or recording as one in another split."
    examples = list(dict.fromkeys(twins.values()))[:EXAMPLES_SHOWN]
    return Verdict(False, summary, {"samples": len(twins)}, examples)


def distinct_groups(samples: pa.Table) -> Verdict:
    if not _has_splits(samples):
        return _NO_SPLITS
    members = zip(*(samples[name].to_pylist() for name in ("group", "id", "split")), strict=True)
    if not (shared := [f"{group} ({', '.join(sides)})" for group, sides in _straddling(members)]):
        return Verdict(True, "No group is in two splits.", {"groups": 0})
    summary = f"{len(shared):,} of the groups are in two splits, so its test is not on unseen groups."
    return Verdict(False, summary, {"groups": len(shared)}, shared[:EXAMPLES_SHOWN])


def unseen_tests(summaries: Sequence[Mapping[str, Any]]) -> Verdict:
    """From a task's scores, which count this for its own split or folds and across its datasets."""
    examples = [
        f"{count:,} of {summary['samples']:,} samples of {summary['dataset']} ({summary['protocol']}) "
        f"have their {overlap} in training"
        for summary in summaries
        for overlap in _OVERLAPS
        if (count := summary[f"{overlap}_in_training"])
    ]
    if not examples:
        return Verdict(True, "The tested samples share nothing with those trained on.")
    return Verdict(False, "Part of what is tested was seen in training.", examples=examples[:EXAMPLES_SHOWN])


def _has_splits(samples: pa.Table) -> bool:
    return len(samples["split"].drop_null().unique()) > 1


def _straddling(
    members: Iterable[tuple[Hashable, str, str | None]],
) -> Iterator[tuple[Hashable, dict[str, list[str]]]]:
    """From (trait, id, split): each trait that is in several splits, with split -> ids."""
    by_trait = defaultdict(list)
    for trait, id_, split in members:
        if trait and split:
            by_trait[trait].append((split, id_))
    for trait, own in by_trait.items():
        if any(split != own[0][0] for split, _ in own):
            sides = defaultdict(list)
            for split, id_ in own:
                sides[split].append(id_)
            yield trait, sides
