"""Sums for a few of very many ids. An array by id would cost a fetch from memory for each, and this fits the cache."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel
from tagtide.arrays.ragged import ID


class HashedSums(NamedTuple):
    """Open addressing, in as much of the arrays as `begin` chooses. All is zero between uses."""

    ids: Array
    sums: Array
    touched: Array  # The places in use.
    bits: Array  # One number: those of a place.


def hashed_sums(ids: int) -> HashedSums:
    size = 2 << ids.bit_length()
    return HashedSums(np.zeros(size, ID), np.zeros(size), np.zeros(ids + 1, np.uint32), np.ones(1, np.uint64))


@kernel
def begin_sums(table: HashedSums, most: int) -> None:
    """For at most so many ids."""
    bits = 1
    while 1 << bits < min(3 * most, len(table.ids)):
        bits += 1
    table.bits[0] = bits


@inlined
def place_of(table: HashedSums, id_: int) -> np.uint64:
    """Where its sum is, or the free place where it belongs."""
    one, bits = np.uint64(1), table.bits[0]
    place = np.uint64(id_) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64) - bits
    while (table.ids[place] != id_) & (table.ids[place] != 0):
        place = place + one & (one << bits) - one
    return np.uint64(place)


@inlined
def sum_of(table: HashedSums, id_: int) -> float:
    return float(table.sums[place_of(table, id_)])


@inlined
def add_to(table: HashedSums, size: int, id_: int, amount: float) -> int:
    """`size` places are in use. Returns how many are then."""
    place = place_of(table, id_)
    new, table.touched[np.uint64(size)] = table.ids[place] == 0, place
    table.ids[place] = id_
    table.sums[place] += amount
    return size + int(new)


@kernel
def clear_sums(table: HashedSums, size: int) -> None:
    for place in table.touched[:size]:
        table.ids[place], table.sums[place] = 0, 0.0
