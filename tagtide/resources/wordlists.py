"""Reading the text files in which operators list tags."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from tagtide.errors import UsageError

_HEADINGS = re.compile(
    r"(?:(?:link|main|first|second)[ _]?)?"
    r"(?:source|target|src|dst|from|to|article|title|page|category|redirect|tag|synonym)(?:[ _]?[12ab])?"
)


def read_lines(path: Path, setting: str, keep_blank: bool = False) -> list[str]:
    """The lines that are not blank. None is a comment, since a tag may begin with `#`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = str(file.read())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{setting}: {path}: not a whole gzip file: {error}") from None
    except OSError as error:
        raise UsageError(f"{setting}: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{setting}: {path}: the text is not UTF-8") from None
    return [line for line in text.split("\n") if keep_blank or line.strip()]


def separator_of(path: Path) -> str:
    return "a comma" if ".csv" in path.suffixes else "a tab"


def split_rows(lines: Iterable[str], path: Path) -> Iterator[list[str]]:
    """The cells of each line that are not blank: split at commas in a `.csv` file, and at tabs in any other."""
    for line in lines:
        if ".csv" in path.suffixes:
            cells = next(csv.reader([line], skipinitialspace=True))
        else:
            # A spreadsheet may quote a whole cell; any other quote is part of the text.
            cells = [c[1:-1].replace('""', '"') if c[:1] == '"' == c[1:][-1:] else c for c in line.split("\t")]
        yield list(filter(None, map(str.strip, cells)))


def is_header(row: list[str]) -> bool:
    """Whether a first row only names its columns.

    >>> is_header(["Source", "Target"]), is_header(["Target", "Walmart"]), is_header(["a", "b"])
    (True, False, False)
    """
    return all(_HEADINGS.fullmatch(cell.lower()) for cell in row)
