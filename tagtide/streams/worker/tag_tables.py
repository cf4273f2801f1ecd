"""The tables of tag counts, idf and co-occurrence, which the owner of each tag's partition keeps true to the graph."""

from collections import deque
from collections.abc import Generator, Iterable
from zlib import crc32

import msgspec
import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, distinct, grown
from tagtide.engine.json_text import rounded
from tagtide.state.formats import COOCCURRENCE, FORMAT, TAG_COUNTS
from tagtide.state.graph.social_graph import Graph
from tagtide.state.store import Store
from tagtide.streams.worker.changelogs import ChangelogBatch, stored_as
from tagtide.streams.worker.placement import partitions_of

_IDF_DIGITS = 4  # With more, every new user would rewrite every row.
_PAIRS_IN_A_PART = 1000
_PART_BYTES = 256 * 1024
_WORK_AT_ONCE = 12_000  # In pairs that are sorted into parts, or encoded.
_LOOK_UP = 50  # What reading a record counts as.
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

    def differences(self, partition: int, text: str) -> Generator[int, None, ChangelogBatch]:
        """The records in which a tag's stored rows differ from the graph. On the way it yields the work done."""
        tag, counts_table = self._graph.pools.find(text), stored_as(TAG_COUNTS, partition)
        held = self._statistics.holders[tag] > 0 and self._text(tag) == text
        if held and self._statistics.revised_in[tag] > self._version:
            self._interim.append(self._statistics.names[tag])
        counts, stored = self._counts(tag) if held else None, self._store.get(counts_table, text.encode())
        parts: list[bytes | None] = [*(yield from self._parts(tag))] if held else []
        row = counts and _encode(counts | {"parts": len(parts)})
        changelogs: ChangelogBatch = {(TAG_COUNTS, partition): {text.encode(): row or None}} if row != stored else {}
        parts += [None] * ((msgspec.json.decode(stored)["parts"] if stored else 0) - len(parts))
        for number, part in enumerate(parts):
            if part != self._store.get(COOCCURRENCE, key := f"{number}:{text}".encode()):
                changelogs.setdefault((COOCCURRENCE, partition), {})[key] = part
            yield _LOOK_UP
        yield _LOOK_UP
        return changelogs

    def _text(self, tag: int) -> str:
        return str(self._vocabulary.tags.texts[self._statistics.names[tag]])

    def _counts(self, tag: int) -> dict[str, object]:
        statistics, vocabulary = self._statistics, self._vocabulary
        row = {"tag": self._text(tag), "label": vocabulary.spellings.texts[statistics.labels[tag]]}
        idf = float(rounded(statistics.idf[tag : tag + 1], _IDF_DIGITS)[0])
        return row | {"format": FORMAT, "holders": int(statistics.holders[tag]), "idf": idf}

    def _parts(self, tag: int) -> Generator[int, None, list[bytes]]:
        """The tag's co-occurrence counts, split by a hash so that one new pair rewrites one part."""
        pairs = self._statistics.cooccurrence.rows[tag].copy()
        text, others = self._text(tag), self._graph.texts(pairs["tag"])
        count = 1 << (len(pairs) // _PAIRS_IN_A_PART).bit_length()
        while len(pairs):
            parts: list[dict[str, int]] = [{} for _ in range(count)]
            for first in range(0, len(pairs), _PAIRS_IN_A_PART):
                some = slice(first, first + _PAIRS_IN_A_PART)
                for other, together in zip(others[some].tolist(), pairs["count"][some].tolist(), strict=True):
                    parts[crc32(other.encode()) % count][other] = together
                yield len(pairs[some])
            encoded = []
            while parts:
                encoded.append(_encode({"format": FORMAT, "tag": text, "with": (part := parts.pop(0))}))
                yield len(part)
            if max(map(len, encoded)) < _PART_BYTES or count > len(pairs):
                return encoded
            count *= 2
        return []


class DueTags:
    """The tags of one partition whose rows may be out of date. It is true while there are any."""

    def __init__(self, tables: TagTables, partition: int) -> None:
        self._tables, self._partition = tables, partition
        self._due: deque[str] = deque()
        self._begun: Generator[int, None, ChangelogBatch] | None = None
        self._text = ""  # Of the tag that has been begun.

    def __bool__(self) -> bool:
        return bool(self._due) or self._begun is not None

    def add(self, tags: Iterable[str]) -> None:
        queued = set(self._due)
        self._due.extend(tag for tag in tags if tag not in queued)

    def step(self) -> ChangelogBatch:
        """A few milliseconds of work. A common tag takes many steps, and the last returns all its records."""
        changelogs: ChangelogBatch = {}
        work, finished = 0, set[str]()
        # A tag that was queued again meanwhile must be compared with the records that this step returns.
        while work < _WORK_AT_ONCE and (self._begun or (self._due and self._due[0] not in finished)):
            if self._begun is None:
                self._text = self._due.popleft()
                self._begun = self._tables.differences(self._partition, self._text)
            try:
                work += next(self._begun)
            except StopIteration as end:
                self._begun = None
                finished.add(self._text)
                for place, records in end.value.items():
                    changelogs.setdefault(place, {}).update(records)
        return changelogs
