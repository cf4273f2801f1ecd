"""The state folder: one RocksDB for all tables and partitions, so that one limit caps its memory."""

import errno
import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from struct import pack, unpack
from threading import Lock
from typing import Any, Self, TypeVar, cast

import msgspec
import rocksdict

from tagtide.errors import TagtideError, UsageError
from tagtide.settings import Settings
from tagtide.state import integrity, records
from tagtide.state.duplicates import Times
from tagtide.state.formats import EDGES, FACTS_FORMAT, IDS, PROFILES, check_format
from tagtide.state.integrity import DamagedStateError, Integrity, manifest_is_whole, read_integrity, write_integrity
from tagtide.state.records import Records
from tagtide.state.tables import Tables

Value = TypeVar("Value")
METADATA = "notes"
SNAPSHOT = "snapshot"  # The name of its note.
SNAPSHOT_FILES = ("snapshot.bin", "snapshot.part")  # The second while it is written.
PUBLISHED_FOLDER = "published"
_JOURNAL = "journal"  # In a worker's folder: for each write since the snapshot, the keys of its pages.
_LAST_KEY = b"\xff"  # Table names are ASCII.
_NOT_DAMAGE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EMFILE, errno.ENFILE)


class Store:
    """`writer` is the command that owns the folder: a replay and a worker keep different metadata in it.

    Whatever meets damage raises DamagedStateError.
    """

    def __init__(self, folder: Path, settings: Settings, writer: str | None) -> None:
        self.folder = folder
        self.pages_written = 0  # Since it was opened.
        self._window = settings.events.duplicate_window
        self._writing = rocksdict.WriteOptions()
        self._writing.sync = writer != "worker"  # Kafka has a copy of a worker's folder. Nothing has the others'.
        self._lock = Lock()
        self._open(settings.state.cache_mb * 2**20, writer)
        try:
            self._claim(writer)
        except TagtideError:
            self._close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def writes(self) -> int:
        """How many there have been to this folder."""
        return self._integrity.writes

    def close(self) -> None:
        self._close()
        write_integrity(self.folder, self._integrity)

    def get(self, table: str, key: bytes) -> bytes | None:
        try:
            return self._db.get(_prefix(table) + key)
        except Exception as error:
            raise self._explained(error) from None

    def get_all(self, table: str, keys: Collection[bytes]) -> Records:
        prefixed: list[Any] = list(map(_prefix(table).__add__, keys))
        with self._explaining():
            found: Any = self._db.get(prefixed)
        return dict(zip(keys, found, strict=True))

    def scan(self, table: str, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The records whose keys begin with `start`, in order."""
        prefix, key = _prefix(table), _prefix(table) + start
        once: Any = rocksdict.ReadOptions()
        once.fill_cache(False)
        items: Any = self._db.items(from_key=key, read_opt=once)
        wanted = key
        for key, value in items:
            if not key.startswith(wanted):
                return
            yield key[len(prefix) :], value
        # `items` ends on an error just as it does on the last key. Only the slower kind of iterator has a status.
        with self._explaining():
            rest = self._db.iter()
            rest.seek(key)
            if rest.valid():
                rest.next()
            rest.status()
            if rest.valid() and cast(bytes, rest.key()).startswith(wanted):
                raise OSError(f"the table {table} could not be read to its end")

    def metadata(self, name: str, kind: type[Value], default: Value) -> Value:
        value = self.get(METADATA, name.encode())
        return default if value is None else msgspec.json.decode(value, type=kind)

    def write(self, changes: Mapping[str, Records], metadata: Mapping[str, Any]) -> None:
        """Write records and metadata, all or nothing."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        encoded: Records = {name.encode(): msgspec.json.encode(value) for name, value in metadata.items()}
        for table, changed in (*changes.items(), (METADATA, encoded)):
            prefix = self._id_prefix(0) if table == IDS else _prefix(table)
            for key, value in changed.items():
                if value is None:
                    batch.delete(prefix + key)
                else:
                    batch.put(prefix + key, value)
        self._commit(batch, {table: list(changes[table]) for table in (EDGES, PROFILES) if table in changes})

    def journal_after(self, writes: int) -> dict[str, set[bytes]] | None:
        """By table, the keys of the pages that later writes have changed, or None unless each is in the journal."""
        changed: dict[str, set[bytes]] = {EDGES: set(), PROFILES: set()}
        missing = self.writes - writes
        for number, entry in self.scan(_JOURNAL):
            if int.from_bytes(number) > writes:
                missing -= 1
                for table, keys in msgspec.msgpack.decode(entry).items():
                    changed[table].update(keys)
        return None if missing else changed

    def forget_journal(self, writes: int) -> None:
        """Up to this write."""
        with self._explaining():
            self._db.delete_range(_prefix(_JOURNAL), _journal_key(writes + 1))

    def load(self, tables: Tables) -> None:
        for table in (PROFILES, EDGES):
            stored = self.scan(table)
            while batch := dict(islice(stored, 20_000)):
                records.write(table, batch, tables)

    def recall(self, digests: Sequence[bytes]) -> list[Times]:
        """The times with which each event id was taken, if that was in this window of the wall clock or the last."""
        keys: list[Any] = [prefix + digest for prefix in map(self._id_prefix, (0, 1)) for digest in digests]
        with self._explaining():
            found: Any = self._db.get(keys)
        values = (now or before for now, before in zip(found[: len(digests)], found[len(digests) :], strict=True))
        return [unpack(f"<{len(value) // 8}d", value) if value else () for value in values]

    def expire_ids(self) -> None:
        with self._explaining():
            self._db.delete_range(_prefix(IDS), self._id_prefix(1))

    def compact(self) -> None:
        """Rewrite the files, so that nothing that was removed or replaced is left in them."""
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        with self._explaining():
            self._db.flush()
            self._db.compact_range(None, None, options)
        self.write({}, {})  # A compaction tells of its failure only by failing the next write.

    def clear(self) -> None:
        """Remove everything but the format."""
        kept = self.get(METADATA, b"format")
        batch = rocksdict.WriteBatch(raw_mode=True)
        batch.delete_range(b"", _LAST_KEY)
        batch.put(_prefix(METADATA) + b"format", kept)
        self._commit(batch, {})
        self.compact()

    def _commit(self, batch: rocksdict.WriteBatch, pages: Mapping[str, list[bytes]]) -> None:
        with self._lock, self._explaining():
            if self._writer == "worker":
                batch.put(_journal_key(self.writes + 1), msgspec.msgpack.encode(pages))
            self.pages_written += sum(map(len, pages.values()))
            batch.put(_prefix(METADATA) + b"writes", b"%d" % (self._integrity.writes + 1))
            self._db.write(batch, self._writing)
            self._integrity.writes += 1
            write_integrity(self.folder, self._integrity)

    def _id_prefix(self, windows_ago: int) -> bytes:
        began = (time.time() // self._window - windows_ago) * self._window
        return _prefix(IDS) + int(max(0, began) * 1000).to_bytes(8, "big")

    def _open(self, memory: int, writer: str | None) -> None:
        folder, path = self.folder, self.folder / "rocksdb"
        if writer is None and not path.is_dir():
            raise UsageError(f"{folder} is not a state folder")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.mkdir(mode=0o700, exist_ok=True)
            self._integrity = read_integrity(folder)
            whole = manifest_is_whole(folder, self._integrity)
        except OSError as error:
            raise UsageError(f"{folder}: {error.strerror}") from None
        self._check_owner(writer, self._integrity.writer)
        # Both are told first, since RocksDB deletes the tables that no manifest names.
        if not whole:
            raise self._damaged(f"{self._integrity.manifest[0]} has been cut or changed")
        new = writer is not None and not any(file.suffix in (".sst", ".log") for file in path.iterdir())
        options = _options(memory, create=new)
        with self._explaining():
            # Unless the column family is named, an existing one is opened with rocksdict's own small cache.
            self._db = rocksdict.Rdict(str(path), options, column_families={"default": options})

    def _claim(self, writer: str | None) -> None:
        writes = self.metadata("writes", int, 0)
        if writes < self._integrity.writes:
            raise self._damaged(f"RocksDB has lost its last {self._integrity.writes - writes:,} writes")
        found = self.metadata("format", dict[str, Any], {})
        if not found and next(iter(self._db.keys()), None) is not None:
            raise UsageError(f"{self.folder} holds a RocksDB that is not tagtide's; name an empty folder")
        if not found and writer is None:
            raise self._damaged("it holds nothing")
        check_format(found.get("version", 1), str(self.folder), FACTS_FORMAT)
        self._check_owner(writer, found.get("writer"))
        self._integrity = Integrity(writer=found.get("writer", writer), writes=writes)
        # Only reading a folder leaves it open to the release that wrote it.
        self.write({}, {"format": {"version": FACTS_FORMAT, "writer": writer} if writer else found})

    def _check_owner(self, writer: str | None, owner: str | None) -> None:
        if writer and owner and writer != owner:
            raise UsageError(f"{self.folder} belongs to `tagtide {owner}`; give `{writer}` its own folder")
        self._writer = owner or writer

    def _close(self) -> None:
        with suppress(Exception):  # It flushes, which fails after any other failure. The log has all the same.
            self._db.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower.
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> TagtideError:
        if "/LOCK" in str(error) and "Permission" not in str(error):
            return UsageError(f"{self.folder} is in use by another process; each needs a state folder of its own")
        if any(os.strerror(code) in str(error) for code in _NOT_DAMAGE):
            return TagtideError(f"{self.folder}: cannot write the state: {error}")
        return self._damaged(str(error))

    def _damaged(self, cause: str) -> DamagedStateError:
        return DamagedStateError(self.folder, cause, self._writer)


def discard(folder: Path) -> None:
    """Empty a damaged folder."""
    shutil.rmtree(folder / "rocksdb")
    shutil.rmtree(folder / PUBLISHED_FOLDER, ignore_errors=True)
    for name in (integrity.NAME, *SNAPSHOT_FILES):
        (folder / name).unlink(missing_ok=True)


def id_records(taken: Mapping[bytes, Times]) -> Records:
    return {digest: pack(f"<{len(times)}d", *times) for digest, times in taken.items()}


def _prefix(table: str) -> bytes:
    return f"{table}/".encode()


def _journal_key(write: int) -> bytes:
    return _prefix(_JOURNAL) + write.to_bytes(8)


def _options(memory: int, create: bool) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(rocksdict.Cache(memory // 2))
    table.set_cache_index_and_filter_blocks(True)
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(create)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_size(memory // 8)
    options.set_max_write_buffer_number(2)
    # Most look-ups are of new keys. With a filter on the write buffer too, those take a sixth of the time.
    options.set_memtable_prefix_bloom_ratio(0.03)
    options.set_memtable_whole_key_filtering(True)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(2**20)
    # The manifest names each file's first and last key. Starting a new one at every change lets erased keys go.
    options.set_max_manifest_file_size(1)
    return options
