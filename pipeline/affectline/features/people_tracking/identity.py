"""Groups face tracks into people, and chooses the two main characters."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from affectline.features.people_tracking.appearance import difference
from affectline.features.people_tracking.tracks import Track

# The mean difference of appearance up to which two tracks are one person.
SAME_PERSON = 4.5
# The same where two people are the less likely reading: there would be three, or one in a single frame.
SAME_IN_DOUBT = 8.0
# The summed confidence below which a face is taken for a false alarm.
LEAST_EVIDENCE = 0.7
# Next to the first person, anyone less prominent than this is a passer-by or a false alarm.
LEAST_PROMINENCE = 0.08


def main_characters(tracks: Sequence[Track]) -> list[Track]:
    """Returns up to two people: the more prominent first, then the one seen first, then the left one."""
    people = list(filter(_is_credible, _join(tracks)))
    people.sort(key=lambda person: (-_prominence(person), min(person), person[min(person)].box[0]))
    return [
        person for person in people[:2] if _prominence(person) >= LEAST_PROMINENCE * _prominence(people[0])
    ]


def _is_credible(person: Track) -> bool:
    return sum(face.confidence for face in person.values()) >= LEAST_EVIDENCE


def _prominence(person: Track) -> float:
    return sum(face.confidence * face.share for face in person.values())


def _join(tracks: Sequence[Track]) -> list[Track]:
    """Clusters tracks into people by average linkage. Two faces of one frame are never one person."""
    people = dict(enumerate(tracks))
    distances = {pair: _distance(*(people[number] for number in pair)) for pair in combinations(people, 2)}
    while distances:
        kept, merged = min(distances, key=distances.__getitem__)
        seen_once = min(len(people[kept]), len(people[merged])) == 1
        crowd = sum(map(_is_credible, people.values())) > 2
        if distances[kept, merged] > (SAME_IN_DOUBT if seen_once or crowd else SAME_PERSON):
            break
        people[kept] = people[kept] | people.pop(merged)
        distances = {
            pair: _distance(*(people[number] for number in pair)) if kept in pair else distance
            for pair, distance in distances.items()
            if merged not in pair
        }
    return list(people.values())


def _distance(one: Track, other: Track) -> float:
    if one.keys() & other.keys():
        return np.inf
    return float(
        np.mean([difference(a.appearance, b.appearance) for a, b in product(one.values(), other.values())])
    )
