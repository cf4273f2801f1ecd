"""Reading the small tables that people keep in spreadsheets."""

import csv
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

from tagtide.errors import UsageError

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons"}


def read_rows(path: Path, setting: str, columns: Sequence[str], required: int) -> list[tuple[str, list[str]]]:
    """The rows of a file with tabs between its cells, or commas if it is named .csv, each with its place.

    A header is optional. It shows the delimiter, and lets the columns stand in any order among others.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "the text is not UTF-8"
        raise UsageError(f"{setting}: {path}: {cause}") from None
    delimiter, header = _layout(text, columns[:required]) or ("," if path.suffix.lower() == ".csv" else "\t", [])
    reader, rows = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True), []
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UsageError(f"{setting}: {path}:{reader.line_num}: the quotes do not pair up ({error})") from None
    for number, cells in lines[bool(header) :]:
        named, place = dict(zip(header or columns, cells, strict=False)), f"{setting}: {path}:{number}"
        if not all(map(named.get, columns[:required])):
            raise UsageError(f"{place}: expected {', '.join(columns)}, with {_DELIMITERS[delimiter]} between them")
        rows.append((place, [named.get(column, "") for column in columns]))
    if not rows:
        raise UsageError(f"{setting}: {path} has no rows")
    return rows


def _layout(text: str, names: Sequence[str]) -> tuple[str, list[str]] | None:
    """The delimiter and the header, if the first line that has any text is one."""
    first = next((line for line in StringIO(text) if line.strip(" \t,;\n")), "").lower()
    for delimiter in _DELIMITERS:
        if set(names) <= set(cells := [cell.strip(' "\n') for cell in first.split(delimiter)]):
            return delimiter, cells
    return None
