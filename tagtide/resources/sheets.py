"""Reading the small tables that people keep in spreadsheets."""

import csv
from collections.abc import Sequence
from pathlib import Path

from tagtide.errors import UsageError


def read_rows(path: Path, setting: str, columns: Sequence[str], required: int) -> list[tuple[str, list[str]]]:
    """The rows of a file with tabs between its cells, or commas if it is named .csv, each with its place.

    A header is optional; with one, the columns may stand in any order among others.
    """
    delimiter = "," if path.suffix.lower() == ".csv" else "\t"
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except OSError as error:
        raise UsageError(f"{setting}: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{setting}: {path}: the text is not UTF-8") from None
    except csv.Error as error:
        raise UsageError(f"{setting}: {path}:{reader.line_num}: the quotes do not pair up ({error})") from None
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if not (headed := set(columns[:required]) <= set(header)):
        header = list(columns)
    found = []
    for number, cells in rows[headed:]:
        named, place = dict(zip(header, cells, strict=False)), f"{setting}: {path}:{number}"
        if not all(map(named.get, columns[:required])):
            between = "commas" if delimiter == "," else "tabs"
            raise UsageError(f"{place}: expected {', '.join(columns)}, with {between} between them")
        found.append((place, [named.get(column, "") for column in columns]))
    if not found:
        raise UsageError(f"{setting}: {path} has no rows")
    return found
