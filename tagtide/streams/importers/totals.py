"""Adding up the rows of each pair of users into one total, in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from io import BufferedRandom
from itertools import chain, islice
from operator import itemgetter
from zlib import crc32

import msgspec

from tagtide.events import MAX_COUNT
from tagtide.streams.importers import Imported

_IN_MEMORY = 100_000  # Pairs.
_BUCKETS = 128
Row = tuple[str, str, str, int, float]  # Type, user, target, total, time.
Sums = dict[tuple[str, str, str], Row]
_as_row = itemgetter("type", "user", "target", "total", "ts")
_decode = msgspec.json.Decoder(Row).decode_lines
_encode = msgspec.json.Encoder().encode_lines


def summed(batches: Iterable[list[Imported]]) -> Iterator[list[Imported]]:
    """One event for each type, user and target, with the sum of their totals and the newest of their times."""
    rows = (list(map(_as_row, batch)) for batch in batches)
    for sums in _sums(rows, depth=0):
        yield [
            {"type": kind, "user": user, "target": target, "ts": ts or 0, "total": min(total, MAX_COUNT)}
            for kind, user, target, total, ts in sums.values()
        ]


def _sums(batches: Iterator[list[Row]], depth: int) -> Iterator[Sums]:
    sums: Sums = {}
    for batch in batches:
        for row in batch:
            if (before := sums.setdefault(row[:3], row)) is not row:
                sums[row[:3]] = (*row[:3], before[3] + row[3], max(before[4], row[4]))
        if len(sums) > _IN_MEMORY:
            break
    else:
        yield sums
        return
    # Too many pairs: deal the rows out to files by a hash of the pair, and add up each file by itself.
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_BUCKETS)]
        _deal(list(sums.values()), files, depth)
        sums.clear()
        rows = chain.from_iterable(batches)
        while several := list(islice(rows, 20_000)):
            _deal(several, files, depth)
        for file in files:
            yield from _sums(_read(file), depth + 1)


def _deal(rows: list[Row], files: list[BufferedRandom], depth: int) -> None:
    hands: list[list[Row]] = [[] for _ in files]
    shift = 7 * depth
    for row in rows:
        hands[(crc32(f"{row[1]} {row[2]}".encode()) >> shift) % _BUCKETS].append(row)
    for file, hand in zip(files, hands, strict=True):
        file.write(_encode(hand))


def _read(file: BufferedRandom) -> Iterator[list[Row]]:
    file.seek(0)
    while block := b"".join(islice(file, 20_000)):
        yield _decode(block)
