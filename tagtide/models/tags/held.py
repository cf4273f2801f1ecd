"""T, the tags that each user passes on, by their columns. Laid out so that reading a user takes one fetch from memory.

A user has a slot of four words, each with three fields of 21 bits: a header, and then their columns. Those who have
more than fit, or a column that is too high, have a row apart. A bit for each user says whether they have any.
"""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.accumulator import Accumulator, add
from tagtide.arrays.kernels import Array, inlined, kernel, prefetch
from tagtide.arrays.ragged import Ragged, Rows, blank, grown, pieces, row

_WORDS, _FIELD = 4, 21
_MOST_IN_A_SLOT, _APART = 3 * _WORDS - 1, 15  # In the header's low bits; those above them count all the user's tags.


class Held(NamedTuple):
    """By user."""

    bits: Array
    slots: Array
    apart: Ragged


class HeldColumns:
    """Keeps `Held` up."""

    def __init__(self) -> None:
        self._bits, self._slots = np.zeros(0, np.uint64), np.zeros((0, _WORDS), np.uint64)
        self._apart = Rows(np.uint32)

    @property
    def view(self) -> Held:
        return Held(self._bits, self._slots.reshape(-1), self._apart.view)

    def grow(self, users: int) -> None:
        self._bits, self._slots = grown(self._bits, users // 64 + 1), grown(self._slots, users)
        self._apart.grow(users)

    def copy(self, users: Array) -> Held:
        """Of these users alone, by their positions, and without the bits."""
        return Held(self._bits[:0], self._slots.take(users, axis=0).reshape(-1), self._apart.take(users))

    def read(self, tags: Ragged, column_of: Array, users: Array) -> None:
        """These users' tags, or the columns of those, have changed. Column 0 stands for none."""
        for some in pieces(users):
            apart = blank(tags.size[some], np.uint32)
            _write(tags, column_of, some, self.view, apart)
            self._apart.replace(some, apart)


@inlined
def has_columns(held: Held, user: int) -> np.uint64:
    """1 or 0."""
    return np.uint64(held.bits[np.uint64(user) >> np.uint64(6)] >> (np.uint64(user) & np.uint64(63)) & np.uint64(1))


@inlined
def prefetch_columns(held: Held, user: int) -> None:
    prefetch(held.slots, _WORDS * np.int64(user))


@inlined
def tag_count(held: Held, user: int) -> int:
    """Also of the tags that have no column."""
    return int(_field(held, user, 0) >> 4)


@inlined
def add_columns(held: Held, user: int, amount: float, vector: Accumulator, size: int) -> int:
    """Add a positive amount to each of the user's, in a vector that has `size` columns. Returns its new size."""
    count = _field(held, user, 0) & _APART
    if count == _APART:
        for column in row(held.apart, user):
            size = add(vector, size, column, amount)
        return size
    for number in range(1, count + 1):
        size = add(vector, size, np.uint32(_field(held, user, number)), amount)
    return size


@inlined
def _field(held: Held, user: int, number: int) -> np.int64:
    word = number * 11 >> 5  # A third, up to 12.
    bits = np.int64(held.slots[np.uint64(_WORDS * np.int64(user) + word)])
    return bits >> _FIELD * (number - 3 * word) & (1 << _FIELD) - 1


@kernel
def _write(tags: Ragged, column_of: Array, users: Array, held: Held, apart: Ragged) -> None:
    for position in range(len(users)):
        user, columns, count, fits = users[position], row(apart, position), 0, True
        for tag in row(tags, user):
            columns[count] = column_of[tag]
            count, fits = count + (column_of[tag] > 0), fits and column_of[tag] >> _FIELD == 0
        fits, slot = fits and count <= _MOST_IN_A_SLOT, held.slots[_WORDS * np.int64(user) :][:_WORDS]
        for word in range(_WORDS):
            slot[word] = 0
        slot[0] = tags.size[user] << 4 | (count if fits else _APART)
        for index in range(count if fits else 0):
            slot[(index + 1) // 3] |= np.uint64(columns[index]) << np.uint64(_FIELD * ((index + 1) % 3))
        apart.size[position] = 0 if fits else count
        held.bits[user >> 6] ^= (has_columns(held, user) ^ np.uint64(count > 0)) << np.uint64(user & 63)
