"""Small integers for users' names. A compiled hash table, since every event looks up two among millions."""

import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple, overload
from zlib import crc32

import msgspec
import numpy as np

from tagtide.arguments import as_text
from tagtide.arrays.kernels import Array, copy_memory, inlined, kernel, prefetch
from tagtide.arrays.ragged import ID, Ragged, grown, pieces
from tagtide.columns import pack_names
from tagtide.events import MAX_ID_LENGTH
from tagtide.state.graph.names import NOBODY

# A name of up to 8 bytes is told apart by its cell alone, which saves a second cache miss.
_CELL = np.dtype([("tail", np.uint64), ("size", ID), ("id", ID)])
_FULLEST = 0.75
_LOOK_AHEAD = 12  # Names, whose cells are on their way from memory while earlier ones are looked up.
_decode = msgspec.msgpack.Decoder(list[str]).decode


class Table(NamedTuple):
    cells: Array  # Open addressing. An empty cell has id 0.
    ends: Array  # By id: where its name ends in `text`. It starts where the one before ends.
    text: Array
    seed: int  # Random, so that nobody can choose names that collide.


class Texts:
    """Users' names, indexed by id like an array of objects. A `str` for each would take more than the whole table."""

    def __init__(self, users: "Users") -> None:
        self._users = users

    @overload
    def __getitem__(self, ids: int | np.integer[Any]) -> str: ...
    @overload
    def __getitem__(self, ids: Array | list[int] | slice) -> Array: ...
    def __getitem__(self, ids: Any) -> str | Array:
        ends, text = self._users.table.ends, self._users.table.text
        if isinstance(ids, int | np.integer):
            return text[ends[max(0, int(ids) - 1)] : ends[ids]].tobytes().decode()
        ids = np.arange(*ids.indices(self._users.count), dtype=ID) if isinstance(ids, slice) else np.asarray(ids, ID)
        return np.fromiter(_decode(self._users.pack(ids.ravel())), object, ids.size).reshape(ids.shape)


class Users:
    """Maps names to ids, and back through `texts`. An id is never given to another."""

    def __init__(self) -> None:
        self.count = 1  # One more than the highest id.
        self.table = Table(np.zeros(64, _CELL), np.zeros(64, np.int64), np.zeros(0, np.uint8), secrets.randbits(63))
        self._lots, self._drawn = np.zeros(0, np.uint32), 0

    @property
    def texts(self) -> Texts:
        return Texts(self)

    @property
    def lots(self) -> Array:
        """By user: a hash of their name, for samples that are the same in every process."""
        if self._drawn < self.count:
            new = pieces(np.arange(self._drawn, self.count, dtype=ID))
            hashes = np.fromiter((crc32(name.encode()) for some in new for name in self.texts[some]), np.uint32)
            self._lots = grown(self._lots, self.count)
            # A CRC is linear, so names in a series would draw related lots.
            self._lots[self._drawn : self.count], self._drawn = hashes * np.uint32(0x9E3779B1), self.count
        return self._lots

    def ids(self, names: Iterable[str]) -> Array:
        """The users' ids, given out as needed."""
        return self.unpack(pack_names(list(names)))

    def find(self, name: str) -> int:
        """The user's id, or NOBODY."""
        return int(self.unpack(pack_names(as_text(name, "user")), add=False)[0])

    def find_all(self, names: list[str]) -> Array:
        return self.unpack(pack_names([name[: MAX_ID_LENGTH + 1] for name in names]), add=False)

    def encoded(self, first: int) -> Ragged:
        """The names of the users from id `first` on, as UTF-8."""
        ends = self.table.ends[first - 1 : self.count]
        return Ragged(ends[:-1], np.diff(ends).astype(ID), self.table.text)

    def restore(self, names: Ragged) -> None:
        """Begin with these packed names, as `encoded(1)` gave them. An empty one keeps its id from being used."""
        self.count = len(names.size) + 1
        self.table = self.table._replace(ends=np.append(names.start, len(names.data)), text=names.data)
        self._index()

    def pack(self, ids: Array) -> bytes:
        """The users' names as a MessagePack array. Any thread may call it, since no name ever changes."""
        _, ends, text, _ = self.table
        starts = ends.take(ids - 1, mode="clip")
        sizes = ends.take(ids) - starts
        out = np.empty(5 + 5 * len(sizes) + sizes.sum(), np.uint8)
        _pack(text, starts, sizes, out)
        return out.tobytes()

    def unpack(self, packed: bytes, add: bool = True) -> Array:
        """The ids of the names in MessagePack strings, or arrays of them, end to end."""
        data = np.frombuffer(packed, np.uint8)
        spans = np.empty((len(data), 2), np.int64)
        spans = spans[: _strings(data, spans)]
        ids, done = np.empty(len(spans), ID), 0
        while done < len(spans):
            self._make_room(len(data))
            done, self.count = _look_up(self.table, self.count, data, spans, done, add, ids)
        return ids

    def _make_room(self, size: int) -> None:
        cells, ends, text, seed = self.table
        self.table = Table(cells, ends, grown(text, ends[self.count - 1] + size), seed)
        if self.count >= _FULLEST * len(cells):
            self._index()

    def _index(self) -> None:
        size = max(64, 1 << int(self.count / _FULLEST).bit_length())
        self.table = self.table._replace(cells=np.zeros(size, _CELL), ends=grown(self.table.ends, size))
        _enter_all(self.table, self.count)


@inlined
def name_of(table: Table, user: int) -> Array:
    """As UTF-8."""
    return table.text[table.ends[max(0, user - 1)] : table.ends[user]]


@kernel
def _strings(data: Array, spans: Array) -> int:
    """Find where each string starts and ends, passing over zeros and the headers of arrays. Returns their number."""
    at, count = 0, 0
    while at < len(data):
        header = np.int64(data[at])
        if header >> 5 == 0b101:
            at, size = at + 1, header & 31
        elif header == 0xD9 and at + 1 < len(data):
            at, size = at + 2, np.int64(data[at + 1])
        elif header == 0xDA and at + 2 < len(data):
            at, size = at + 3, np.int64(data[at + 1]) << 8 | np.int64(data[at + 2])
        elif header == 0xDB and at + 4 < len(data):
            size = np.int64(0)
            for byte in data[at + 1 : at + 5]:
                size = size << 8 | np.int64(byte)
            at += 5
        else:
            at += 3 if header == 0xDC else 5 if header == 0xDD else 1
            continue
        spans[count, 0], spans[count, 1] = at, min(at + size, len(data))
        at, count = at + int(size), count + 1
    return count


@kernel
def _look_up(table: Table, count: int, data: Array, spans: Array, first: int, add: bool, ids: Array) -> tuple[int, int]:
    """Fill `ids` from `first` on, until the table is too full. Returns how far it came, and the new count."""
    for position in range(first, len(spans)):
        if count >= _FULLEST * len(table.cells):
            return position, count
        later = min(position + _LOOK_AHEAD, len(spans) - 1)
        prefetch(table.cells, _home(table, data[spans[later, 0] : spans[later, 1]]))
        name = data[spans[position, 0] : spans[position, 1]]
        tail, place = _find(table, name)
        cell = table.cells[place]
        if cell["id"] == NOBODY and add and len(name):
            cell["tail"], cell["size"], cell["id"] = tail, len(name), count
            for index in range(len(name)):
                table.text[table.ends[count - 1] + index] = name[index]
            table.ends[count] = table.ends[count - 1] + len(name)
            count += 1
        ids[position] = cell["id"]
    return len(spans), count


@kernel
def _enter_all(table: Table, count: int) -> None:
    """Fill the cells, which are empty, from the names."""
    for user in range(1, count):
        later = min(user + _LOOK_AHEAD, count - 1)
        prefetch(table.cells, _home(table, name_of(table, later)))
        name = name_of(table, user)
        if len(name):
            tail, place = _find(table, name)
            cell = table.cells[place]
            cell["tail"], cell["size"], cell["id"] = tail, len(name), user


@kernel
def _pack(text: Array, starts: Array, sizes: Array, out: Array) -> None:
    """Write these runs of `text` as a MessagePack array of strings, in which every header takes 5 bytes."""
    at = _put_header(out, 0, 0xDD, len(sizes))
    for position in range(len(sizes)):
        prefetch(text, starts[min(position + _LOOK_AHEAD, len(sizes) - 1)])
        at = _put_header(out, at, 0xDB, sizes[position])
        copy_memory(out, at, text, starts[position], sizes[position])
        at += sizes[position]


@inlined
def _put_header(out: Array, at: int, kind: int, size: int) -> int:
    out[at] = kind
    for index in range(4):
        out[at + 4 - index] = size >> 8 * index & 0xFF
    return at + 5


@kernel
def _find(table: Table, name: Array) -> tuple[np.uint64, int]:
    """The name's last 8 bytes, and its cell or the empty one where it belongs."""
    tail, place = np.uint64(0), _home(table, name)
    for byte in name[max(0, len(name) - 8) :]:
        tail = tail << np.uint64(8) | np.uint64(byte)
    while True:
        place &= len(table.cells) - 1
        cell = table.cells[place]
        same = cell["tail"] == tail and cell["size"] == len(name)
        for index in range(len(name) - 8 if same else 0):
            same &= table.text[table.ends[cell["id"] - 1] + index] == name[index]
        if same or cell["id"] == NOBODY:
            return tail, int(place)
        place += 1


@kernel
def _home(table: Table, name: Array) -> int:
    mixed = np.uint64(table.seed)
    for byte in name:
        mixed = (mixed ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(32))) & (len(table.cells) - 1)
