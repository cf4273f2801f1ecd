"""Files that say what a partition had published, so that a restart need only read back the lists that came after.

They are only a cache. One that is missing, damaged or for another topic is passed over. docs/storage.md has the format.
"""

import logging
import secrets
import shutil
import time
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from tagtide.atomic import atomic_write
from tagtide.engine import change_filter
from tagtide.engine.change_filter import Fingerprints
from tagtide.state.file_rows import writing_to
from tagtide.state.store import PUBLISHED_FOLDER, Store

log = logging.getLogger(__name__)
_FORMAT = 1


class Published(NamedTuple):
    """With the records of an output partition from `offset` on, this is all that it holds."""

    offset: int
    names: bytes  # Of the users who have a list, as a MessagePack array.
    lists: Fingerprints


class _Source(msgspec.Struct, frozen=True):
    """What a file must agree with."""

    format: int
    code: int  # The CRC-32 of the code that makes fingerprints.
    seed: int
    width: int
    topic: tuple[str, int]  # Its entry in the `Layout`.


class _File(msgspec.Struct):
    source: _Source
    written_at: float
    offset: int
    names: bytes
    hashes: bytes
    scores: bytes


class PublishedFiles:
    """One for each kind of list and partition. Any thread may read or write them."""

    def __init__(self, store: Store, lifetime: float) -> None:
        """A file is of no use once the removals that came after it may have left the topic: after `lifetime`."""
        self._store, self._folder, self._lifetime, self._seed = store, store.folder / PUBLISHED_FOLDER, lifetime, 0

    def draw_seed(self) -> int:
        """The one with which this folder's fingerprints are made."""
        self._seed = self._store.metadata("fingerprint seed", int, secrets.randbits(63))
        self._store.write({}, {"fingerprint seed": self._seed})
        return self._seed

    def read(self, kind: str, partition: int, topic: tuple[str, int], width: int) -> Published | None:
        try:
            content = memoryview(self._path(kind, partition).read_bytes())
            if crc32(content[4:]) != int.from_bytes(content[:4]):
                raise ValueError("it has changed")
            found = msgspec.msgpack.decode(content[4:], type=_File)
            if found.source != self._source(topic, width) or not 0 <= time.time() - found.written_at < self._lifetime:
                raise ValueError("it is out of date")
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.info("passing over the file of published lists", extra={"partition": partition, "cause": str(error)})
            return None
        scores = np.frombuffer(found.scores, np.float32).reshape(-1, width)
        return Published(found.offset, found.names, Fingerprints(np.frombuffer(found.hashes, np.int64), scores))

    def write(self, kind: str, partition: int, topic: tuple[str, int], published: Published) -> None:
        """All of it must have been committed. It does not wait for the disk."""
        (offset, names, lists), source = published, self._source(topic, published.lists.scores.shape[1])
        content = msgspec.msgpack.encode(_File(source, time.time(), offset, names, *(each.tobytes() for each in lists)))
        with writing_to(self._folder.parent):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with atomic_write(self._path(kind, partition), sync=False) as stream:
                stream.writelines([crc32(content).to_bytes(4), content])

    def clear(self) -> None:
        """They name users, who may since have been erased."""
        with writing_to(self._folder.parent):
            if self._folder.exists():
                shutil.rmtree(self._folder)

    def _path(self, kind: str, partition: int) -> Path:
        return self._folder / f"{kind}.{partition}.bin"

    def _source(self, topic: tuple[str, int], width: int) -> _Source:
        return _Source(_FORMAT, crc32(Path(change_filter.__file__).read_bytes()), self._seed, width, topic)
