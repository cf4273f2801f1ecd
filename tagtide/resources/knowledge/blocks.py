"""Reading a large file, plain or compressed, in blocks that can be parsed apart."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from isal import igzip
from isal.igzip_lib import IsalError

from tagtide.errors import TagtideError, UsageError
from tagtide.resources.extras import require

Advance = Callable[[int], None]  # Told how many more bytes of the files, as they are on disk, have been read.
_BLOCK = 2**21
_LONGEST = 2**27  # Far above MediaWiki's limit of 2 MiB a page.


def read_blocks(path: Path, ending: bytes, cores: int, advance: Advance) -> Iterator[bytes]:
    """Blocks that each end with `ending`, and last whatever follows the final one."""
    unfinished = b""
    for data in _pieces(path, cores, advance):
        block, found, unfinished = (unfinished + data).rpartition(ending)
        if found:
            yield block + found
        elif len(unfinished) > _LONGEST:
            raise UsageError(f"{path}: more than {_LONGEST >> 20} MiB without {ending.decode()!r}")
    yield unfinished


def _pieces(path: Path, cores: int, advance: Advance) -> Iterator[bytes]:
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        read, tell, position = raw.read, raw.tell, 0
        try:
            if path.suffix.lower() == ".gz":
                read = stack.enter_context(igzip.open(raw)).read
            elif path.suffix.lower() == ".bz2":
                # The standard library unpacks on one core, which is slower than all the rest of a build.
                bzip2 = require("indexed_bzip2", "knowledge", str(path))
                stream = stack.enter_context(bzip2.open(str(path), parallelization=cores))
                read, tell = stream.read, lambda: stream.tell_compressed() // 8
            while data := read(_BLOCK):
                before, position = position, tell()
                advance(position - before)
                yield data
        except (EOFError, IsalError, OSError, RuntimeError, ValueError) as error:  # type: ignore[misc]
            raise TagtideError(f"{path}: the file is truncated or damaged ({error}); fetch it again") from None
