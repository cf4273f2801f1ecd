"""From the rankers' arrays to the JSON that users read, which `tagtide.output` describes."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from tagtide.arrays.kernels import Array, Threads, kernel, prefetch
from tagtide.arrays.ragged import ID, Ragged, row, take
from tagtide.engine.json_text import LONGEST_ESCAPE, LONGEST_NUMBER, phrases, write_number, write_phrase, write_string
from tagtide.models.tags.ranker import FROM_NETWORK
from tagtide.output import Facet
from tagtide.state.graph.social_graph import Graph
from tagtide.state.graph.user_ids import Table, name_of

_BOOK = phrases(
    [
        *('{"user":', ',"tags":[', '{"tag":', '},{"tag":', ',"label":', ',"score":', "]}\n", "}]}\n"),
        *(f',"source":"{name}"' for name in ("network", "popular", "posts")),
        ',"source":"cooccurrence","parent":',
    ]
)
_USER, _TAGS, _FIRST_TAG, _NEXT_TAG, _LABEL, _SCORE, _END_EMPTY, _END, _NETWORK, _POPULAR, _POSTS, _PARENT = range(12)
_ROOM_FOR_PHRASES = 70 + LONGEST_NUMBER  # In one entry.


class Rendered(NamedTuple):
    """Records as JSON Lines."""

    users: Array
    filled: Array  # Which of the records are not empty.
    text: bytes

    def lines(self) -> Ragged:
        """Without their line ends."""
        data = np.frombuffer(self.text, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        starts = np.concatenate([[0], ends + 1])[:-1]
        return Ragged(starts, (ends - starts).astype(ID), data)

    def only(self, positions: Array, lines: Ragged) -> "Rendered":
        text = take(lines._replace(size=lines.size + 1), positions).data.tobytes()
        return Rendered(self.users[positions], self.filled[positions], text)


class _Words(NamedTuple):
    book: Ragged
    names: Table
    tags: Ragged  # By pool, as are the labels.
    labels: Array
    spellings: Ragged


def render_tags(users: Array, lists: Array, graph: Graph, threads: Threads) -> bytes:
    statistics, spellings = graph.statistics, graph.tables.vocabulary.spelling_text.view
    words = _Words(_BOOK, graph.tables.users.table, statistics.text.view, statistics.labels, spellings)

    def write(thread: int, piece: slice) -> Array:
        some, entries = users[piece].astype(ID, copy=False), lists[piece]
        room = (len(some) + entries.size) * _ROOM_FOR_PHRASES + LONGEST_ESCAPE * _length_of_words(words, some, entries)
        out = np.empty(room, np.uint8)
        return out[: _write_records(words, some, entries, out)]

    parts: list[Any] = threads.run(write, len(users), smallest=512)
    return b"".join(parts)


def with_facets(text: bytes, facets: list[list[Facet]]) -> bytes:
    """The records, each with its user's facets, if any."""
    if not any(facets):
        return text
    return b"".join(
        b'%b,"facets":%b}\n' % (line[:-2], msgspec.json.encode(found)) if found else line
        for line, found in zip(text.splitlines(keepends=True), facets, strict=True)
    )


def with_variants(text: bytes, variants: list[str | None]) -> bytes:
    """The records, each with its user's variant, if any. The settings allow no name that needs escaping."""
    if not any(variants):
        return text
    return b"".join(
        b'%b,"variant":"%b"}\n' % (line[:-2], variant.encode()) if variant else line
        for line, variant in zip(text.splitlines(keepends=True), variants, strict=True)
    )


@kernel
def _length_of_words(words: _Words, users: Array, lists: Array) -> int:
    """It also has them fetched from memory."""
    length = 0
    for position in range(len(users)):
        length += len(name_of(words.names, users[position]))
        for entry in lists[position]:
            for rows, index in ((words.tags, entry["tag"]), (words.spellings, words.labels[entry["tag"]])):
                length += rows.size[index]
                prefetch(rows.data, rows.start[index])
            length += words.tags.size[max(0, entry["origin"])]
    return length


@kernel
def _write_records(words: _Words, users: Array, lists: Array, out: Array) -> int:
    book, at = words.book, 0
    for position in range(len(users)):
        at = write_string(out, write_phrase(out, at, book, _USER), name_of(words.names, users[position]))
        at, count = write_phrase(out, at, book, _TAGS), 0
        for entry in lists[position]:
            tag, origin = entry["tag"], entry["origin"]
            if tag == 0:
                break
            at = write_phrase(out, at, book, _NEXT_TAG if count else _FIRST_TAG)
            at, count = write_string(out, at, row(words.tags, tag)), count + 1
            at = write_string(out, write_phrase(out, at, book, _LABEL), row(words.spellings, words.labels[tag]))
            at = write_number(out, write_phrase(out, at, book, _SCORE), entry["score"])
            at = write_phrase(out, at, book, _PARENT if origin > 0 else _NETWORK + FROM_NETWORK - origin)
            if origin > 0:
                at = write_string(out, at, row(words.tags, origin))
        at = write_phrase(out, at, book, _END if count else _END_EMPTY)
    return at
