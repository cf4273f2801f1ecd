"""Reading the lists and tables that people type, or keep in spreadsheets. Each error begins with the `place` given."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tagtide.errors import UsageError

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons"}
_HEADINGS = re.compile(
    r"(?:(?:link|main|first|second)[ _]?)?"
    r"(?:source|target|src|dst|from|to|article|title|page|category|redirect|tag|synonym)(?:[ _]?[12ab])?"
)


def read_lines(path: Path, place: str) -> list[str]:
    """All the lines of a file, plain or gzipped. None is a comment, since a tag may begin with `#`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return str(file.read()).split("\n")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{place}: not a whole gzip file: {error}") from None
    except OSError as error:
        raise UsageError(f"{place}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{place}: the text is not UTF-8") from None


def separator_of(path: Path) -> str:
    return "," if ".csv" in map(str.lower, path.suffixes) else "\t"


def split_lines(lines: Iterable[str], separator: str, place: str, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The number of each line that has any text, and its cells that do. A stray quote affects no other line."""
    for number, line in enumerate(lines, first):
        if '"' not in line:
            cells = line.split(separator)
        elif separator == "\t":
            # A spreadsheet may quote a whole cell; any other quote is part of the text.
            cells = [c[1:-1].replace('""', '"') if c[:1] == '"' == c[1:][-1:] else c for c in line.split("\t")]
        else:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise UsageError(f"{place}:{number}: {error}") from None
        if filled := list(filter(None, map(str.strip, cells))):
            yield number, filled


def is_header(row: list[str]) -> bool:
    """Whether a first row only names its columns.

    >>> is_header(["Source", "Target"]), is_header(["Target", "Walmart"]), is_header(["a", "b"])
    (True, False, False)
    """
    return all(_HEADINGS.fullmatch(cell.lower()) for cell in row)


def read_columns(path: Path, place: str, columns: Sequence[str], required: int) -> list[tuple[str, list[str]]]:
    """Each row's place and its cells of these columns, of which the first `required` must be filled.

    A header is optional. It shows the separator, and lets the columns stand in any order among others. Those others may
    be notes of several lines, so unlike in `split_lines` the quotes must pair up.
    """
    lines = read_lines(path, place)
    separator, header = _header(lines, columns[:required]) or (separator_of(path), [])
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UsageError(f"{place}:{reader.line_num}: the quotes do not pair up ({error})") from None
    found = []
    for number, cells in rows[1:] if header else rows:
        named = dict(zip(header or columns, cells, strict=False))
        if not all(map(named.get, columns[:required])):
            raise UsageError(f"{place}:{number}: expected {', '.join(columns)}, split by {SEPARATORS[separator]}")
        found.append((f"{place}:{number}", [named.get(column, "") for column in columns]))
    if not found:
        raise UsageError(f"{place} has no rows")
    return found


def _header(lines: list[str], names: Sequence[str]) -> tuple[str, list[str]] | None:
    """The separator and the header, if the first line that has any text is one."""
    first = next((line for line in lines if line.strip(" \t,;")), "").lower()
    for separator in SEPARATORS:
        if set(names) <= set(cells := [cell.strip(' "') for cell in first.split(separator)]):
            return separator, cells
    return None
