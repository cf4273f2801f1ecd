"""The tables of tag counts, idf and co-occurrence, which the owner of each tag's partition keeps true to the graph."""

from collections import deque
from zlib import crc32

import msgspec
import numpy as np

from tagtide.compiled import Array
from tagtide.engine.rendering import rounded
from tagtide.state.graph import Graph
from tagtide.state.names import NOBODY
from tagtide.state.ragged import grown
from tagtide.state.records import FORMAT, Records
from tagtide.state.store import Store
from tagtide.streams.topics import COOCCURRENCE, TAG_COUNTS
from tagtide.streams.worker.changelogs import stored_as
from tagtide.streams.worker.placement import partitions_of

_IDF_DIGITS = 4  # With more, every new user would rewrite every row.
_PAIRS_IN_A_PART = 1000
_PART_BYTES = 256 * 1024
_WORK_AT_ONCE = 6_000  # Pairs.
_encode = msgspec.json.Encoder(order="sorted").encode


class TagTables:
    """Runs on the engine's thread."""

    def __init__(self, graph: Graph, store: Store, partitions: int) -> None:
        self._statistics, self._vocabulary = graph.statistics, graph.tables.vocabulary
        self._store, self._partitions = store, partitions
        self._version = 0
        self._idf = np.zeros(0)

    def changed(self) -> dict[int, list[str]]:
        """By partition, the tags whose rows may have changed since the last call."""
        statistics = self._statistics
        idf = rounded(statistics.idf, _IDF_DIGITS)
        tags = np.flatnonzero((statistics.revised_in > self._version) | (idf != grown(self._idf, len(idf))[: len(idf)]))
        self._version, self._idf = statistics.version, idf
        return {partition: self._in(partition, tags) for partition in range(self._partitions if len(tags) else 0)}

    def all_of(self, partition: int) -> list[str]:
        """Every tag of a partition that is held, or has a row."""
        held = self._in(partition, np.flatnonzero(self._statistics.holders))
        stored = (key.decode() for key, _ in self._store.scan(stored_as(TAG_COUNTS, partition)))
        return sorted({*held, *stored})  # In RocksDB's order, so that each block is read once.

    def _in(self, partition: int, tags: Array) -> list[str]:
        chosen = tags[partitions_of(self._vocabulary.text.view, tags, self._partitions) == partition]
        return list(filter(None, self._vocabulary.tags.texts[chosen]))

    def reconcile(self, partition: int, due: deque[str]) -> dict[str, Records]:
        """Take some tags off `due`. Returns the records in which the stored tables differ from the graph."""
        wanted: dict[str, Records] = {TAG_COUNTS: {}, COOCCURRENCE: {}}
        work = 0
        while due and work < _WORK_AT_ONCE:
            text = due.popleft()
            tag, stored = (
                self._vocabulary.tags.get(text, NOBODY),
                self._store.get(stored_as(TAG_COUNTS, partition), text.encode()),
            )
            held = 0 < tag < len(self._statistics.holders) and self._statistics.holders[tag] > 0
            parts: list[bytes | None] = [*self._parts(tag)] if held else []
            wanted[TAG_COUNTS][text.encode()] = self._counts(tag, len(parts)) if held else None
            parts += [None] * ((msgspec.json.decode(stored)["parts"] if stored else 0) - len(parts))
            wanted[COOCCURRENCE] |= {f"{number}:{text}".encode(): part for number, part in enumerate(parts)}
            work += 50 + (int(self._statistics.cooccurrence.rows.size[tag]) if held else 0)
        return {
            table: {
                key: value for key, value in rows.items() if value != self._store.get(stored_as(table, partition), key)
            }
            for table, rows in wanted.items()
        }

    def _counts(self, tag: int, parts: int) -> bytes:
        statistics, vocabulary = self._statistics, self._vocabulary
        row = {"tag": vocabulary.tags.texts[tag], "label": vocabulary.spellings.texts[statistics.labels[tag]]}
        idf = float(rounded(statistics.idf[tag : tag + 1], _IDF_DIGITS)[0])
        return _encode(row | {"format": FORMAT, "holders": int(statistics.holders[tag]), "idf": idf, "parts": parts})

    def _parts(self, tag: int) -> list[bytes]:
        """The tag's co-occurrence counts, split by a hash so that one new pair rewrites one part."""
        pairs, texts = self._statistics.cooccurrence.rows[tag], self._vocabulary.tags.texts
        others, counts = texts[pairs["tag"]].tolist(), pairs["count"].tolist()
        count = 1 << (len(others) // _PAIRS_IN_A_PART).bit_length()
        while others:
            parts: list[dict[str, int]] = [{} for _ in range(count)]
            for other, together in zip(others, counts, strict=True):
                parts[crc32(other.encode()) % count][other] = together
            encoded = [_encode({"format": FORMAT, "tag": texts[tag], "with": part}) for part in parts]
            if max(map(len, encoded)) < _PART_BYTES or count > len(others):
                return encoded
            count *= 2
        return []
