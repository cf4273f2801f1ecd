"""Tags that are the same but for their spelling."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

# Only Latin, Greek and Cyrillic accents: in other scripts a mark makes another letter.
_IGNORED = re.compile(r"[\u0300-\u036f\s_\-\u2010-\u2015]+")


def spelling_key(tag: str) -> str:
    """A normalised tag without accents, spaces, hyphens and underscores.

    >>> [spelling_key(tag) for tag in ("hip hop", "hip-hop", "café", "c++")]
    ['hiphop', 'hiphop', 'cafe', 'c++']
    """
    return _IGNORED.sub("", unicodedata.normalize("NFD", tag))


class Spelling:
    name = "spelling"

    def add(self, tags: Sequence[str]) -> Iterable[tuple[str, str]]:
        return ((tag, spelling_key(tag)) for tag in tags)

    def forget(self, tags: Sequence[str]) -> None:
        """A key depends on its tag alone, so nothing is held."""
