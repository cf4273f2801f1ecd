"""Files of synonym groups (a table, a Solr synonyms file, or Cilin), and of pairs of tags."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tagtide.errors import UsageError
from tagtide.events import MAX_TAG_LENGTH
from tagtide.resources.wordlists import is_header, read_lines, separator_of, split_rows
from tagtide.text import normalise

_CILIN = re.compile(r"([A-Z][a-z]\d\d[A-Z])\d\d([=#@])\s(.*)")
_SOLR_ENTRY = re.compile(r"(?:\\.|[^,\\])+")


class Groups(NamedTuple):
    synonyms: list[list[str]]
    related: list[list[str]]  # Words that the file says are related, but not the same.


def read_groups(path: Path, place: str) -> Groups:
    lines = [line.strip() for line in read_lines(path, place)]
    if lines and _CILIN.match(lines[0]):
        return _cilin(lines, f"{place}: {path}")
    if ".csv" in path.suffixes or any("\t" in line for line in lines):
        groups = list(map(_group, split_rows(lines, path)))
    else:
        entries = (_SOLR_ENTRY.findall(line.replace("=>", ",")) for line in lines if not line.startswith("#"))
        groups = [_group(re.sub(r"\\(.)", r"\1", entry) for entry in line) for line in entries]
    if lines and not any(len(group) > 1 for group in groups):
        raise UsageError(f"{place}: {path}: no line has two tags; put a tab between the tags of a group")
    return Groups([group for group in groups if len(group) > 1], [])


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """The first two cells of each row, as they were typed."""
    lines = read_lines(path, "pairs", keep_blank=True)
    rows = [(number, row) for number, row in enumerate(split_rows(lines, path), 1) if row]
    for number, row in rows:
        if len(row) < 2 or not all(map(normalise, row[:2])):
            raise UsageError(f"{path}:{number}: expected two tags, split by {separator_of(path)}")
        if max(map(len, row[:2])) > MAX_TAG_LENGTH:
            raise UsageError(f"{path}:{number}: a tag has at most {MAX_TAG_LENGTH} characters")
    return [(row[0], row[1]) for _, row in rows[bool(rows) and is_header(rows[0][1]) :]]


def _cilin(lines: list[str], place: str) -> Groups:
    """`=` marks synonyms and `#` related words. The lines of one paragraph are related too, by their first words."""
    synonyms, related = [], []
    paragraphs: defaultdict[str, list[str]] = defaultdict(list)
    for line in lines:
        if not (match := _CILIN.fullmatch(line)):
            raise UsageError(f"{place}: not a line of Cilin: {line[:40]!r}")
        words = _group(match[3].split())
        paragraphs[match[1]] += words[:1]
        if match[2] == "=":
            synonyms.append(words)
        elif match[2] == "#":
            related.append(words)
    return Groups(synonyms, [*related, *paragraphs.values()])


def _group(entries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(normalise, entries))))
