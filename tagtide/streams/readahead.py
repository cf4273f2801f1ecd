"""Decoding large logs in other processes, while this one loads its kernels and folds."""

import multiprocessing
import os
import queue
import threading
from collections.abc import Iterator, Sequence
from itertools import cycle
from multiprocessing.connection import Connection
from typing import NamedTuple, Self

from tagtide.columns import Columns, columns_of
from tagtide.errors import TagtideError
from tagtide.streams.logs import Block, Listener, decode_block, read_blocks, read_events, total_size

_WORTHWHILE = 2**19  # Bytes on disk.
_BLOCKS_AHEAD = 128
_MOST_PROCESSES = 4  # More would only wait for the fold.


class _Parcel(NamedTuple):
    log: int
    block: Block  # Without its text.
    lines: int
    rejects: dict[int, str]
    batch: Columns


class ReadAhead:
    """The logs' events as batches of columns, in order. Make it before any thread is started, since it forks."""

    def __init__(self, logs: Sequence[str], listener: Listener, cores: int) -> None:
        self._logs = logs
        self._listener = listener
        self._pipes: list[Connection] = []
        self._processes = []
        count = min(cores, _MOST_PROCESSES) if cores > 1 and (total_size(logs) or 0) > _WORTHWHILE else 0
        for turn in range(count):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            self._pipes.append(receiver)
            arguments = (logs, turn, count, sender, self._pipes)
            self._processes.append(multiprocessing.get_context("fork").Process(target=_serve, args=arguments))
            self._processes[-1].start()
            sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.kill()
            process.join()
            pipe.close()

    def __iter__(self) -> Iterator[Columns]:
        if not self._pipes:
            yield from map(columns_of, read_events(self._logs, self._listener))
        lines_before = [0] * len(self._logs)
        for pipe in cycle(self._pipes):
            try:
                parcel = pipe.recv()
            except EOFError:
                raise TagtideError("a process that was reading the log has died") from None
            if parcel is None:
                return
            if isinstance(parcel, TagtideError):
                raise parcel
            for index, reason in parcel.rejects.items():
                self._listener.reject(self._logs[parcel.log], lines_before[parcel.log] + index + 1, reason)
            lines_before[parcel.log] += parcel.lines
            self._listener.advance(parcel.block.size_on_disk)
            yield parcel.batch


def _serve(logs: Sequence[str], turn: int, turns: int, sender: Connection, receivers: list[Connection]) -> None:
    """Read every block, and decode each `turns`-th."""
    # With no reader left but the parent, its death ends this process too.
    for receiver in receivers:
        receiver.close()
    os.nice(5)
    ready: queue.Queue[_Parcel | TagtideError | None] = queue.Queue(_BLOCKS_AHEAD)
    threading.Thread(target=_send, args=(ready, sender)).start()
    try:
        blocks = ((number, block) for number, log in enumerate(logs) for block in read_blocks(log))
        for whose, (number, block) in zip(cycle(range(turns)), blocks, strict=False):
            if whose == turn:
                lines = block.text.splitlines()
                events, rejects = decode_block(lines)
                ready.put(_Parcel(number, block._replace(text=b""), len(lines), rejects, columns_of(events)))
    except TagtideError as error:
        ready.put(error)
    except KeyboardInterrupt:
        os._exit(1)
    except BaseException:
        ready.put(TagtideError("a process that was reading the log has failed"))
        raise
    ready.put(None)


def _send(ready: queue.Queue[_Parcel | TagtideError | None], sender: Connection) -> None:
    try:
        while (parcel := ready.get()) is not None:
            sender.send(parcel)
        sender.send(None)
    except BrokenPipeError:
        os._exit(1)
