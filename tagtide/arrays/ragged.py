"""Rows of different lengths in flat arrays: the shape of everything that kernels read."""

import ctypes
import mmap
import os
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tagtide.arrays.kernels import Array, copy_memory, inlined, kernel, prefetch

ID = np.int32
_CACHE_LINE = 64  # Bytes.
_LARGE, _HUGE = 2**20, 2**22  # Bytes.
_SPARE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 8


class Ragged(NamedTuple):
    """Row i is `data[start[i] : start[i] + size[i]]`."""

    start: Array
    size: Array
    data: Array

    def at(self, index: int) -> Array:
        first = self.start[index]
        return self.data[first : first + self.size[index]]


row = inlined(Ragged.at)  # For kernels, which cannot call methods.


@kernel
def prefetch_row(rows: Ragged, indices: Array) -> None:
    """Have the first of these rows fetched from memory all at once, and not one by one as they are read."""
    for index in indices[:64]:
        prefetch(rows.size, index)
        prefetch(rows.data, rows.start[index])


@kernel
def prefetch_whole(rows: Ragged, index: int) -> None:
    """Have all of one row fetched from memory, while the rows before it are read."""
    for offset in range(0, rows.size[index], _CACHE_LINE // rows.data.itemsize):
        prefetch(rows.data, rows.start[index] + offset)


@kernel
def prefetch_bounds(rows: Ragged, indices: Array) -> None:
    """The step before `prefetch_row`, which has to wait for the rows' starts."""
    for index in indices[:64]:
        prefetch(rows.size, index)
        prefetch(rows.start, index)


def packed(size: Array, data: Array) -> Ragged:
    """Rows that lie end to end in `data`."""
    end = np.add.accumulate(size, dtype=np.int64)  # Twice as fast as `cumsum` for a few rows.
    return Ragged(end - size, size.astype(ID, copy=False), data)


def rows_of_bytes(texts: Sequence[bytes]) -> Ragged:
    return packed(np.fromiter(map(len, texts), ID, len(texts)), np.frombuffer(bytearray().join(texts), np.uint8))


def blank(size: Array, dtype: DTypeLike) -> Ragged:
    """Room for rows of at most these sizes. A kernel fills them and writes the true sizes."""
    end = np.add.accumulate(size, dtype=np.int64)
    return Ragged(end - size, size.astype(ID), np.empty(end[-1] if len(end) else 0, dtype))


def take(rows: Ragged, indices: Array) -> Ragged:
    """A packed copy of some rows."""
    if not len(indices):
        return Ragged(np.empty(0, np.int64), np.empty(0, ID), np.empty(0, rows.data.dtype))
    taken = blank(rows.size[indices], rows.data.dtype)
    if len(taken.data):
        _copy(rows.data, rows.start[indices], taken.data, taken.start, taken.size)
    return taken


def only(rows: Ragged, chosen: Array) -> Ragged:
    """Packed rows, with those that the mask leaves out made empty."""
    return (
        rows
        if not len(rows.data) or chosen.all()
        else packed(rows.size * chosen, rows.data[np.repeat(chosen, rows.size)])
    )


def differ(these: Ragged, those: Ragged) -> Array:
    """Which rows of two packed arrays are not equal."""
    unlike = these.size != those.size
    unequal = these.data[np.repeat(~unlike, these.size)] != those.data[np.repeat(~unlike, those.size)]
    unlike[np.repeat(np.flatnonzero(~unlike), these.size[~unlike])[unequal]] = True
    return np.asarray(unlike)


def joined(parts: Sequence[Ragged]) -> Ragged:
    """Packed rows, one part after the other."""
    return packed(np.concatenate([part.size for part in parts]), np.concatenate([part.data for part in parts]))


def grouped(owners: Array, values: Array) -> tuple[Array, Ragged]:
    """The distinct owners, ascending, and each one's values in their given order."""
    # A log often has many events of one user in a row, so whole runs are sorted and moved.
    runs = _starting_at(np.flatnonzero(_begins_run(owners)), np.ascontiguousarray(values))
    # Sorting owner and position as one integer is several times faster than a stable argsort.
    keys = (owners[runs.start].astype(np.int64) << 32) | np.arange(len(runs.start))
    keys.sort()
    ordered, moved = (keys >> 32).astype(ID), take(runs, keys & 0xFFFFFFFF)
    firsts = _begins_run(ordered)
    return ordered[firsts], _starting_at(moved.start[firsts], moved.data)


def _begins_run(ids: Array) -> Array:
    """A mask of the ids that differ from the one before."""
    begins = np.empty(len(ids), bool)
    begins[:1] = True
    np.not_equal(ids[1:], ids[:-1], out=begins[1:])
    return begins


def _starting_at(start: Array, data: Array) -> Ragged:
    return Ragged(start, (np.concatenate([start[1:], [len(data)]]) - start).astype(ID), data)


def distinct(*ids: Array) -> Array:
    if not any(map(len, ids)):
        return np.zeros(0, ID)
    ordered = np.concatenate(ids, dtype=ID)
    ordered.sort()
    return np.asarray(ordered[_begins_run(ordered)])


def cheapest(costs: Array, budget: int) -> Array:
    """A mask of as many as the budget allows, from the cheapest.

    >>> cheapest(np.array([5, 1, 9, 3]), 8).tolist()
    [False, True, False, True]
    """
    chosen = np.ones(len(costs), bool)
    if costs.sum() > budget:
        order = np.argsort(costs)
        chosen[order] = np.cumsum(costs[order]) <= budget
    return chosen


def pieces(ids: Array, size: int = 16_384) -> list[Array]:
    """Consecutive parts, to bound the scratch memory of a large job."""
    return [ids[first : first + size] for first in range(0, len(ids), size)]


def release_scratch() -> None:
    """After a large job, since glibc would keep the holes that its scratch arrays have left."""
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def grown(array: Array, length: int) -> Array:
    """`array` if it has `length` items, else a longer copy padded with zeros."""
    if length <= len(array):
        return array
    longer = _zeros((max(length, len(array) * 5 // 4, 64), *array.shape[1:]), array.dtype)
    # Many arrays by user are all zeros, and take no memory as long as nothing writes them.
    if array.dtype.hasobject or array.view(np.uint8).any():
        longer[: len(array)] = array
    return longer


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A large array gets pages of its own. On the heap it would be written at once, and leave a hole when it grows."""
    size = prod(shape) * dtype.itemsize
    if size < _LARGE or dtype.hasobject:
        return np.zeros(shape, dtype)
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    if size >= _HUGE:
        with suppress(AttributeError, OSError):  # Only Linux has huge pages, and not every build of it.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)


class Rows:
    """Ragged rows that change. One that outgrows its place moves to the end; an array with many gaps is repacked."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.view = Ragged(np.zeros(0, np.int64), np.zeros(0, ID), np.empty(0, dtype))
        self._room = np.zeros(0, ID)
        self._end = self._abandoned = 0  # The second counts the places that rows have moved out of.

    def __getitem__(self, index: int) -> Array:
        return self.view.at(index)

    @property
    def size(self) -> Array:
        return self.view.size

    def grow(self, count: int) -> None:
        """Make rows up to `count` exist, empty."""
        if count > len(self._room):
            self.view = Ragged(grown(self.view.start, count), grown(self.size, count), self.view.data)
            self._room = grown(self._room, count)

    def take(self, indices: Array) -> Ragged:
        return take(self.view, indices)

    def select(self, indices: Array) -> Ragged:
        """The same without a copy: not packed, and good until the next change."""
        return Ragged(self.view.start[indices], self.size[indices], self.view.data)

    def replace(self, indices: Array, rows: Ragged) -> None:
        if np.count_nonzero(self.size[indices]):  # Rows that stay empty then take no memory.
            self.size[indices] = 0
        self.extend(indices, rows)

    def free(self, indices: Array) -> None:
        """Empty these rows, and give up their places."""
        self._abandoned += int(self._room[indices].sum())
        self.size[indices] = self._room[indices] = 0

    def extend(self, indices: Array, rows: Ragged) -> None:
        """Append to each of the rows at `indices`, which are distinct."""
        if not len(rows.data):
            return
        before = self.size[indices]
        self.reserve(indices, before + rows.size)
        _copy(rows.data, rows.start, self.view.data, self.view.start[indices] + before, rows.size)
        self.size[indices] = before + rows.size

    def reserve(self, indices: Array, needed: Array) -> None:
        """Make room for `needed` items in each of the rows at `indices`, which are distinct."""
        if self._abandoned > self._end // 8 + 1024:
            self._close_gaps()
        short = needed > self._room[indices]
        if not np.count_nonzero(short):
            return
        moving, room = indices[short], needed[short]
        # A row that grows is likely to grow again.
        room = room + np.where(self._room[moving] > 0, room // 8 + 1, 0)
        places = self._end + np.cumsum(room) - room
        self._allocate(self._end + int(room.sum()))
        start, size, data = self.view
        _copy(data, start[moving], data, places, size[moving])
        self._abandoned += int(self._room[moving].sum())
        start[moving], self._room[moving] = places, room

    def _allocate(self, end: int) -> None:
        old = self.view.data
        if end > len(old):
            # Spare capacity takes no memory until it is written, and a copy of a large array would take it twice.
            spare = min(_SPARE_BYTES // old.itemsize, 15 * end + 1024)
            self.view = self.view._replace(data=_zeros((end + max(spare, end // 2),), old.dtype))
            self.view.data.view(np.uint8)[: self._end * old.itemsize] = old[: self._end].view(np.uint8)
        self._end = end

    def _close_gaps(self) -> None:
        """Slide the rows towards the front, in place."""
        start, size, data = self.view
        self._room = np.minimum(self._room, size + size // 8 + (size > 0))
        placed = np.flatnonzero(self._room)
        order = placed[np.argsort(start[placed])]
        places = np.cumsum(self._room[order], dtype=np.int64) - self._room[order]
        _copy(data, start[order], data, places, size[order])
        start[order], self._end, self._abandoned = places, int(self._room.sum()), 0


def _copy(source: Array, source_start: Array, target: Array, target_start: Array, size: Array) -> None:
    # As bytes, so that one compiled kernel serves every type of item.
    _copy_bytes(source.view(np.uint8), source_start, target.view(np.uint8), target_start, size, source.itemsize)


@kernel
def _copy_bytes(
    source: Array, source_start: Array, target: Array, target_start: Array, size: Array, width: int
) -> None:
    for run in range(len(size)):
        if run + 8 < len(size):
            prefetch(source, source_start[run + 8] * width)
            prefetch(target, target_start[run + 8] * width)
        copy_memory(target, target_start[run] * width, source, source_start[run] * width, size[run] * width)
