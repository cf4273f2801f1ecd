"""What was last published for each user, and so whether a new record is worth publishing.

A record is known by its scores and a hash of the rest of its text. So one that has just been rendered and one that is
read back from a topic are treated alike, and neither is decoded.
"""

import secrets
from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel
from tagtide.arrays.ragged import Ragged, row
from tagtide.arrays.slots import Slots

# How `"score":` and `"confidence":` end. Within a string, a backslash would stand before the quote.
_END_OF_KEY = int.from_bytes(b'e":')
_MINUS, _POINT, _ZERO, _NINE, _EXPONENT = b"-.09e"


class Fingerprints(NamedTuple):
    """Enough of some records to tell when they change."""

    hashes: Array  # Of all but the scores. 0 where there is no record.
    scores: Array  # A row for each record, padded with zeros.


class ChangeFilter:
    """Passes a record when a score has moved by more than the tolerance, or anything else has changed at all."""

    def __init__(self, width: int, tolerance: float) -> None:
        self.tolerance, self.slots, self.width = tolerance, Slots(), width
        self.seed = secrets.randbits(63)  # Random, so that nobody can choose lists that collide.
        self._hashes, self._scores = np.zeros(1, np.int64), np.zeros((1, width), np.float32)

    @property
    def scores(self) -> Array:
        """By slot."""
        self._hashes, self._scores = self.slots.fitted(self._hashes), self.slots.fitted(self._scores)
        return self._scores

    def has_list(self, users: Array) -> Array:
        self.slots.grow(users.max(initial=0) + 1)
        return np.asarray(self._hashes[self.slots.of[users]] != 0)

    def fingerprints(self, records: Ragged) -> Fingerprints:
        """Of rows of JSON, which are empty where there is no record. Any thread may call it."""
        count = len(records.size)
        found = Fingerprints(np.zeros(count, np.int64), np.zeros((count, self.width), np.float32))
        _fingerprint(records, self.seed, found)
        return found

    def update(self, users: Array, new: Fingerprints) -> Array:
        """Take the records that differ enough from the last as published. Returns their positions."""
        slots = self.slots.take(users)
        before = self.scores.take(slots, axis=0)
        # Against the smaller of the two, so that the tolerance holds whichever a reader divides by.
        moved = np.abs(new.scores - before) > self.tolerance * np.minimum(np.abs(new.scores), np.abs(before))
        changed = np.flatnonzero(moved.any(axis=1) | (new.hashes != self._hashes[slots]))
        self._hashes[slots[changed]], self._scores[slots[changed]] = new.hashes[changed], new.scores[changed]
        return changed

    def of(self, users: Array) -> Fingerprints:
        """Of the last published records of users who have a list."""
        slots = self.slots.of[users]
        return Fingerprints(self._hashes[slots], self._scores.take(slots, axis=0))

    def restore(self, users: Array, found: Fingerprints) -> None:
        """Take these as the last published."""
        slots = self.slots.take(users)
        self.scores[slots] = found.scores
        self._hashes[slots] = found.hashes

    def clear(self, users: Array) -> None:
        slots = self.slots.of[users[users < len(self.slots.of)]]
        self.scores[slots] = 0
        self._hashes[slots] = 0


@kernel
def _fingerprint(records: Ragged, seed: int, out: Fingerprints) -> None:
    for position in range(len(records.size)):
        text, mixed, window, at, hashed, place = row(records, position), seed, 0, 0, 0, 0
        while at < len(text):
            window, at, hashed = window << 8 | text[at], at + 1, hashed + 1
            if not hashed & 7:
                mixed = _mix(mixed, window)
            if window & 0xFFFFFF == _END_OF_KEY and place < out.scores.shape[1]:
                score, end = _number(text, at)
                if end > at and abs(score) < 1e30:
                    out.scores[position, place], place, at = score, place + 1, end
        out.hashes[position] = _mix(_mix(mixed, window), hashed << 16 | place) | 1 if len(text) else 0


@inlined
def _mix(mixed: int, word: int) -> int:
    mixed = (mixed ^ word) * 0x2545F4914F6CDD1D
    return mixed ^ mixed >> 32


@kernel
def _number(text: Array, start: int) -> tuple[float, int]:
    """The JSON number that starts here, and where it ends: at the start, if there is none."""
    negative = start < len(text) and text[start] == _MINUS
    digits, at = _digits(text, start + negative, 0.0)
    if at == start + negative:
        return 0.0, start
    power = 0.0
    if at < len(text) and text[at] == _POINT:
        digits, end = _digits(text, at + 1, digits)
        power, at = at + 1.0 - end, end
    if at + 1 < len(text) and text[at] == _EXPONENT:
        sign = text[at + 1]
        exponent, at = _digits(text, at + 1 + (sign < _ZERO), 0.0)
        power += -exponent if sign == _MINUS else exponent
    return (-digits if negative else digits) * 10.0 ** int(min(400.0, max(-400.0, power))), at


@inlined
def _digits(text: Array, at: int, number: float) -> tuple[float, int]:
    while at < len(text) and _ZERO <= text[at] <= _NINE:
        number, at = 10 * number + (text[at] - _ZERO), at + 1
    return number, at
