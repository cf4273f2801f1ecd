"""c(t,t'): how many users hold both tags, kept up to date as users change theirs."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, PerThread, Threads, kernel
from tagtide.arrays.ragged import ID, Ragged, Rows, blank, grouped, joined, row

PAIR = np.dtype([("tag", ID), ("count", ID)])


class _Revision(NamedTuple):
    sets: Ragged  # The new tags of the users who changed, then their old tags.
    new_sets: int  # How many of `sets` are new.
    tags: Array  # Every tag in them.
    holders: Ragged  # For each of `tags`, the sets that hold it.


class _Scratch(NamedTuple):
    steps: Array  # By tag: the change of its count. While summed, it is doubled, and odd once in `seen`. Else zero.
    seen: Array


class Cooccurrence:
    """A row lists a tag's co-occurring tags in bands of falling count: no later count is twice an earlier one.

    A common tag has hundreds of thousands, so rows are changed in place.
    """

    def __init__(self, threads: Threads) -> None:
        self.rows = Rows(PAIR)
        self._threads = threads
        self._scratch = PerThread(lambda tags: _Scratch(np.zeros(tags, ID), np.empty(tags + 1, ID)))

    def grow(self, tags: int) -> None:
        self.rows.grow(tags)
        self._scratch.grow(len(self.rows.size))

    def revise(self, before: Ragged, after: Ragged) -> Array:
        """Users who held the packed sets `before` now hold `after`. Returns the tags that are in either."""
        sets = joined([after, before])
        tags, holders = grouped(sets.data, np.repeat(np.arange(len(sets.size), dtype=ID), sets.size))
        if not len(tags):
            return tags
        most = np.minimum(np.add.reduceat(sets.size[holders.data], holders.start, dtype=np.int64), len(self.rows.size))

        def count(thread: int, piece: slice) -> tuple[Array, Ragged]:
            chosen = Ragged(holders.start[piece], holders.size[piece], holders.data)
            revision, new = _Revision(sets, len(after.size), tags[piece], chosen), blank(most[piece], PAIR)
            _revise(self.rows.view, revision, self._scratch[thread], new)
            return tags[piece], new

        parts = self._threads.run(count, len(tags))
        while parts:
            piece_tags, new = parts.pop()
            self.rows.extend(piece_tags, new)
            _settle_last(self.rows.view, piece_tags, new.size)
        return tags


@kernel
def _revise(rows: Ragged, revision: _Revision, scratch: _Scratch, new: Ragged) -> None:
    """Change the counts that the rows have, and pack the other pairs into `new`."""
    (steps, seen), end = scratch, 0
    for position in range(len(revision.tags)):
        tag, size, changes = revision.tags[position], 0, 0
        for holder in row(revision.holders, position):
            step = 2 if holder < revision.new_sets else -2
            for other in row(revision.sets, holder):
                seen[size] = other
                size += steps[other] == 0
                steps[other] = (steps[other] | 1) + step
        steps[tag] = 0
        for other in seen[:size]:
            steps[other] >>= 1
            changes += steps[other] != 0
        if changes:
            rows.size[tag] = _apply(row(rows, tag), steps, changes)
        new.start[position] = end
        for other in seen[:size]:
            if steps[other]:
                new.data[end]["tag"], new.data[end]["count"], steps[other] = other, steps[other], 0
                end += 1
        new.size[position] = end - new.start[position]


@kernel
def _apply(pairs: Array, steps: Array, changes: int) -> int:
    """Move the steps to the pairs that they are for. Returns how many pairs are left above 0."""
    index, size = 0, len(pairs)
    while index < size and changes:
        other = pairs[index]["tag"]
        if steps[other]:
            pairs[index]["count"] += steps[other]
            steps[other], changes = 0, changes - 1
            _settle(pairs[:size], index)  # It may put a later pair in this place.
            size -= pairs[size - 1]["count"] == 0
        else:
            index += 1
    return size


@kernel
def _settle_last(rows: Ragged, tags: Array, counts: Array) -> None:
    for position in range(len(tags)):
        pairs = row(rows, tags[position])
        for index in range(len(pairs) - counts[position], len(pairs)):
            _settle(pairs[: index + 1], index)


@kernel
def _settle(pairs: Array, index: int) -> None:
    """Move a pair to its band, by changing places with the far end of each band that is in the way."""
    band = _band(pairs, index)
    while index > 0 and _band(pairs, index - 1) < band:
        index = _swap(pairs, index, _first_below(pairs[:index], _band(pairs, index - 1) + 1))
    while index + 1 < len(pairs) and _band(pairs, index + 1) > band:
        index = _swap(pairs, index, index + _first_below(pairs[index + 1 :], _band(pairs, index + 1)))


@kernel
def _first_below(pairs: Array, band: int) -> int:
    low, high = 0, len(pairs)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _band(pairs, middle) < band else (middle + 1, high)
    return low


@kernel
def _swap(pairs: Array, index: int, other: int) -> int:
    words = pairs.view(np.int64)
    words[index], words[other] = words[other], words[index]
    return other


@kernel
def _band(pairs: Array, index: int) -> int:
    """The bit length of the count."""
    bits, number = 0, pairs[index]["count"]
    while number > 0:
        bits, number = bits + 1, number >> 1
    return bits
