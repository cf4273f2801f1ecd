"""The one ordering of tags: by score, falling, and then by code points."""

from typing import NamedTuple

import numpy as np

from tagtide.compiled import Array, kernel
from tagtide.state.ragged import ID, Ragged
from tagtide.state.vocabulary import precedes

# Scores this close are equal. Sums that are equal on paper differ by rounding, and so by the order of the events.
TIE = 1e-11


class Scored(NamedTuple):
    tags: Array
    scores: Array


def room_for(count: int) -> Scored:
    return Scored(np.zeros(count, ID), np.zeros(count))


@kernel
def beats(text: Ragged, tag: int, score: float, other: int, other_score: float) -> bool:
    if abs(score - other_score) > TIE * abs(score):
        return score > other_score
    return precedes(text, tag, other)


@kernel
def offer(text: Ragged, best: Scored, size: int, limit: int, tag: int, score: float) -> int:
    """Put a tag in its place among the `size` in `best`, which keeps at most `limit`. Returns the new size."""
    place = size
    while place > 0 and beats(text, tag, score, best.tags[place - 1], best.scores[place - 1]):
        if place < limit:
            best.tags[place], best.scores[place] = best.tags[place - 1], best.scores[place - 1]
        place -= 1
    if place < limit:
        best.tags[place], best.scores[place] = tag, score
    return min(size + 1, limit)


@kernel
def select(text: Ragged, candidates: Scored, count: int, best: Scored, limit: int) -> int:
    """Put the best `limit` of the first `count` candidates in `best`, in order. Returns how many there are."""
    size, bar = 0, -np.inf
    for index in range(count):
        if candidates.scores[index] >= bar:
            size = offer(text, best, size, limit, candidates.tags[index], candidates.scores[index])
            if size == limit:
                bar = best.scores[size - 1] - 2 * TIE * abs(best.scores[size - 1])
    return size
