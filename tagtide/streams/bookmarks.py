"""How far `replay --state` has taken each log, so that no line counts twice.

A log is known by its content, not its name: it may grow, be renamed or be gzipped. Bad lines are not taken, so one
that has been mended counts at the next run.
"""

from pathlib import Path
from zlib import crc32

import msgspec

from tagtide.errors import UsageError
from tagtide.streams.logs import STDIN, Lines, read_lines


class Bookmark(msgspec.Struct):
    path: str
    lines: int = 0  # How many have been read.
    bad: set[int] = msgspec.field(default_factory=set)  # The numbers of those that were not taken.
    checksum: int = 0  # Of those that were.
    opening: tuple[int, int] = (0, 0)  # The number and the checksum of the first event taken.

    def untaken(self, lines: Lines) -> Lines:
        if lines.numbers[0] > self.lines:
            return lines
        return _chosen(
            lines, [i for i, number in enumerate(lines.numbers) if number > self.lines or number in self.bad]
        )

    def take(self, lines: Lines, bad: list[int]) -> None:
        """Note that these lines have been taken, but for those at the positions `bad`."""
        good = _chosen(lines, sorted(set(range(len(lines.texts))).difference(bad))) if bad else lines
        self.lines = max(self.lines, lines.numbers[-1])
        self.bad = self.bad.difference(lines.numbers).union(lines.numbers[index] for index in bad)
        self.checksum += _checksum(good)
        if not self.opening[0]:
            self.opening = next(((n, crc32(text)) for n, text in zip(*good, strict=True) if text.strip()), (0, 0))


def find_bookmark(log: str, bookmarks: list[Bookmark]) -> Bookmark | None:
    """The bookmark of this log, new if need be; None for a pipe, which cannot be read twice."""
    if log == STDIN or not Path(log).is_file():
        return None
    path = str(Path(log).resolve())
    alike = _with_same_opening(log, bookmarks)
    for bookmark in sorted(alike, key=lambda bookmark: -bookmark.lines):
        if _begins_with(log, bookmark):
            bookmark.path = path
            return bookmark
    if any(bookmark.path == path for bookmark in alike):
        raise UsageError(
            f"{log} has changed within the part that this state has taken, so some events would count twice; "
            "put the new events in a file of another name, or use a new state folder"
        )
    bookmarks.append(Bookmark(path))
    return bookmarks[-1]


def _with_same_opening(log: str, bookmarks: list[Bookmark]) -> list[Bookmark]:
    wanted = {bookmark.opening[0] for bookmark in bookmarks}
    openings = set()
    for lines in read_lines(log) if bookmarks else ():
        first = lines.numbers[0]
        openings |= {(number, crc32(lines.texts[number - first])) for number in wanted if number in lines.numbers}
        if lines.numbers[-1] >= max(wanted):
            break
    return [bookmark for bookmark in bookmarks if bookmark.opening in openings]


def _begins_with(log: str, bookmark: Bookmark) -> bool:
    checksum = 0
    for lines in read_lines(log):
        positions = [i for i, n in enumerate(lines.numbers) if n <= bookmark.lines and n not in bookmark.bad]
        checksum += _checksum(_chosen(lines, positions))
        if lines.numbers[-1] >= bookmark.lines:
            break
    return checksum == bookmark.checksum


def _chosen(lines: Lines, positions: list[int]) -> Lines:
    return Lines([lines.numbers[index] for index in positions], [lines.texts[index] for index in positions])


def _checksum(lines: Lines) -> int:
    return sum(map(crc32, lines.texts, lines.numbers))
