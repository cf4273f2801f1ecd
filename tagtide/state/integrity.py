"""Noticing the damage to a state folder that RocksDB's checksums do not.

RocksDB takes a write-ahead log or a manifest that is cut short for the work of a crash, and opens without what was cut
off. So a small file beside it says how far both had got.
"""

import os
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec

from tagtide.errors import TagtideError
from tagtide.state.formats import FORMAT

NAME = "integrity.json"
_WRITERS = ("worker", "replay", "import bluesky", "import debezium")
_SIZE = 256  # The file is padded to this, so that one write replaces all of it.


class DamagedStateError(TagtideError):
    """A state folder does not hold what was written to it."""

    def __init__(self, folder: Path, cause: str, writer: str | None) -> None:
        remedy = {
            "worker": "A worker that starts on it rebuilds it from the changelogs, which `tagtide export` reads too",
            "replay": "Restore it from a backup, or replay the logs into a new folder",
        }.get(writer or "", "Restore it from a backup, or start with a new folder")
        super().__init__(f"{folder} is damaged: {cause}. {remedy}")
        self.cause = cause


class Integrity(msgspec.Struct):
    """How far a folder's writes have got."""

    format: int = FORMAT
    writer: str | None = None
    writes: int = 0  # The same count is in RocksDB, written with each batch.
    manifest: tuple[str, int, int] = ("", 0, 0)  # Its name, and the size and CRC-32 of what it held.


def read_integrity(folder: Path) -> Integrity:
    """A folder of release 0.2.0 has no such file, and one that cannot be read says nothing about the others."""
    try:
        integrity = msgspec.json.decode((folder / NAME).read_bytes(), type=Integrity)
    except (FileNotFoundError, ValueError):
        return Integrity()
    if integrity.writer not in _WRITERS:  # RocksDB names the owner too, under a checksum.
        integrity.writer = None
    return integrity


def manifest_is_whole(folder: Path, integrity: Integrity) -> bool:
    name, size, checksum = integrity.manifest
    path = folder / "rocksdb" / name
    return not path.is_file() or crc32(path.read_bytes()[:size]) == checksum


def write_integrity(folder: Path, integrity: Integrity) -> None:
    with suppress(FileNotFoundError):  # RocksDB has just begun another manifest.
        name = (folder / "rocksdb/CURRENT").read_text(errors="replace").strip()
        content = (folder / "rocksdb" / name).read_bytes()
        integrity.manifest = name, len(content), crc32(content)
    with open(os.open(folder / NAME, os.O_WRONLY | os.O_CREAT, 0o644), "wb", buffering=0) as file:
        file.write(msgspec.json.encode(integrity).ljust(_SIZE))
