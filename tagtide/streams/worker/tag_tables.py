"""The tables of tag counts, idf and co-occurrence, which the owner of each tag's partition keeps true to the graph."""

from collections import deque
from collections.abc import Generator, Iterable
from itertools import islice
from typing import Any, cast
from zlib import crc32

import msgspec
import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, distinct, grown
from tagtide.engine.json_text import rounded
from tagtide.state.formats import COOCCURRENCE, FORMAT, TAG_COUNTS
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.social_graph import Graph
from tagtide.state.records import Records
from tagtide.state.store import Store
from tagtide.streams.worker.changelogs import ChangelogBatch, stored_as
from tagtide.streams.worker.placement import partitions_of

_IDF_DIGITS = 4  # With more, every new user would rewrite every row.
_PAIRS_IN_A_PART = 1000
_PART_BYTES = 256 * 1024
_WORK_AT_ONCE = 12_000  # In pairs that are sorted into parts, or encoded.
_LOOK_UP = 20  # What reading a record counts as.
_TAGS_AT_ONCE = 256
_encode = msgspec.json.Encoder(order="sorted").encode


class TagTables:
    """Runs on the engine's thread."""

    def __init__(self, graph: Graph, store: Store, partitions: int) -> None:
        self._statistics, self._vocabulary = graph.statistics, graph.tables.vocabulary
        self._graph, self._store, self._partitions = graph, store, partitions
        self._version = 0
        self._idf = np.zeros(0)
        self._names = np.zeros(0, ID)  # By pool: the tag that its rows may be under.
        self._interim: list[int] = []  # Other tags that rows have been put under since the last `changed`.

    def changed(self) -> dict[int, list[str]]:
        """By partition, the tags whose rows may have changed since the last call."""
        statistics = self._statistics
        if statistics.version == self._version:
            return {}
        idf = rounded(statistics.idf, _IDF_DIGITS)
        pools = np.flatnonzero(
            (statistics.revised_in > self._version) | (idf != grown(self._idf, len(idf))[: len(idf)])
        )
        self._version, self._idf, self._names = statistics.version, idf, grown(self._names, len(idf))
        tags = distinct(self._names[pools], statistics.names[pools], np.array(self._interim, ID))
        self._names[pools], self._interim = statistics.names[pools], []
        return {partition: self._in(partition, tags) for partition in range(self._partitions if len(tags) else 0)}

    def all_of(self, partition: int) -> list[str]:
        """Every tag of a partition that is held, or has a row."""
        held = self._in(partition, self._statistics.names[np.flatnonzero(self._statistics.holders)])
        stored = (key.decode() for key, _ in self._store.scan(stored_as(TAG_COUNTS, partition)))
        return sorted({*held, *stored})  # In RocksDB's order, so that each block is read once.

    def _in(self, partition: int, tags: Array) -> list[str]:
        chosen = tags[partitions_of(self._vocabulary.text.view, tags, self._partitions) == partition]
        return list(filter(None, self._vocabulary.tags.texts[chosen]))

    def differences(self, partition: int, due: deque[str]) -> Generator[int, None, ChangelogBatch]:
        """Take the next tags, and return the records in which their stored rows differ from the graph.

        On the way it yields the work done.
        """
        pools = self._pools_named(list(islice(due, _TAGS_AT_ONCE)))
        rows = self._statistics.cooccurrence.rows
        pools = pools[: max(1, int(np.searchsorted(rows.size[pools].cumsum(), _WORK_AT_ONCE // 2)))]
        texts = [due.popleft() for _ in pools]
        counts, pairs = self._counts(texts, pools), rows.take(pools)
        others, stored_counts = self._graph.texts(pairs.data["tag"]), stored_as(TAG_COUNTS, partition)
        stored = self._store.get_all(stored_counts, list(map(str.encode, texts)))
        changed: Records = {}
        parts: Records = {}
        for text, row, key, first, size in zip(texts, counts, stored, *(a.tolist() for a in pairs[:2]), strict=True):
            own = yield from _parts(text, others[first : first + size], pairs.data["count"][first : first + size])
            value = _encode(row | {"parts": len(own)}) if row else None
            if value != (before := stored[key]):
                changed[key] = value
                own += [None] * ((msgspec.json.decode(before)["parts"] if before else 0) - len(own))
            parts |= {b"%d:%b" % (number, key): part for number, part in enumerate(own)}
        keys = list(parts)
        for first in range(0, len(keys), _TAGS_AT_ONCE):
            for key, value in self._store.get_all(COOCCURRENCE, keys[first : first + _TAGS_AT_ONCE]).items():
                if value == parts[key]:
                    del parts[key]
            yield _LOOK_UP * min(len(keys) - first, _TAGS_AT_ONCE)
        found = {(TAG_COUNTS, partition): changed, (COOCCURRENCE, partition): parts}
        return {place: records for place, records in found.items() if records}

    def _pools_named(self, texts: list[str]) -> Array:
        """NOBODY for a tag that is not held, or does not give its pool its name."""
        tags = np.fromiter((self._vocabulary.tags.get(text, NOBODY) for text in texts), ID)
        pools = self._graph.pools.of.take(tags, mode="clip")
        return np.asarray(pools * ((self._statistics.holders[pools] > 0) & (self._statistics.names[pools] == tags)))

    def _counts(self, texts: list[str], pools: Array) -> list[dict[str, object] | None]:
        statistics, spellings = self._statistics, self._vocabulary.spellings.texts
        self._interim += statistics.names[pools[statistics.revised_in[pools] > self._version]].tolist()
        holders, idf = statistics.holders[pools].tolist(), rounded(statistics.idf[pools], _IDF_DIGITS).tolist()
        return [
            {"format": FORMAT, "tag": text, "label": label, "holders": count, "idf": rarity} if count else None
            for text, label, count, rarity in zip(texts, spellings[statistics.labels[pools]], holders, idf, strict=True)
        ]


def _parts(text: str, others: Array, counts: Array) -> Generator[int, None, list[bytes | None]]:
    """The tag's co-occurrence counts, split by a hash so that one new pair rewrites one part."""
    count = 1 << (len(others) // _PAIRS_IN_A_PART).bit_length()
    while len(others):
        parts: list[dict[str, int]] = [{} for _ in range(count)]
        for first in range(0, len(others), _PAIRS_IN_A_PART):
            names, together = (column[first : first + _PAIRS_IN_A_PART].tolist() for column in (others, counts))
            if count == 1:
                parts[0].update(zip(names, together, strict=True))
                continue
            for other, number in zip(names, together, strict=True):
                parts[crc32(other.encode()) % count][other] = number
            yield len(names)
        encoded: list[Any] = []
        while parts:
            encoded.append(_encode({"format": FORMAT, "tag": text, "with": (part := parts.pop(0))}))
            yield len(part)
        if max(map(len, encoded)) < _PART_BYTES or count > len(others):
            return encoded
        count *= 2
    return []


class DueTags:
    """The tags of one partition whose rows may be out of date. It is true while there are any."""

    def __init__(self, tables: TagTables, partition: int) -> None:
        self._tables, self._partition = tables, partition
        self._due: deque[str] = deque()
        self._begun: Generator[int, None, ChangelogBatch] | None = None

    def __bool__(self) -> bool:
        return bool(self._due) or self._begun is not None

    def add(self, tags: Iterable[str]) -> None:
        queued = set(self._due)
        self._due.extend(tag for tag in tags if tag not in queued)

    def step(self) -> ChangelogBatch:
        """A few milliseconds of work. Common tags take many steps, and the last returns all their records."""
        if self._begun is None:
            self._begun = self._tables.differences(self._partition, self._due)
        try:
            work = 0
            while work < _WORK_AT_ONCE:
                work += next(self._begun)
        except StopIteration as end:
            self._begun = None
            return cast(ChangelogBatch, end.value)
        return {}
