"""The file that says which tags stand for which value of which facet."""

from collections import defaultdict
from pathlib import Path

from tagtide.errors import UsageError
from tagtide.resources.sheets import read_columns
from tagtide.text import normalise, tidy

_MOST_FACETS = 32


def read_facets(path: Path) -> dict[str, dict[str, str]]:
    """By tag and facet: the value. Each line has a tag, a facet and a value, which defaults to the tag."""
    meanings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    rows = read_columns(path, f"facets.file: {path}", ("tag", "facet", "value"), required=2)
    for place, (typed, facet, value) in rows:
        tag, facet, value = normalise(typed), normalise(facet), value or tidy(typed)
        if (earlier := meanings[tag].setdefault(facet, value)) != value:
            raise UsageError(f"{place}: {tag!r} already stands for the {facet} {earlier!r}")
    if len({facet for meaning in meanings.values() for facet in meaning}) > _MOST_FACETS:
        raise UsageError(f"facets.file: {path} has more than {_MOST_FACETS} facets; the columns are tag, facet, value")
    return dict(meanings)
