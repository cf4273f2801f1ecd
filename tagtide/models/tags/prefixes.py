"""The tags that may be suggested, by how they begin as they are being typed."""

import re
import unicodedata
from functools import cache, lru_cache

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, distinct, grown
from tagtide.models.synonyms.letters import one_form, typed_in_ascii
from tagtide.models.synonyms.spelling import SEPARATORS, spelling_key
from tagtide.state.graph.social_graph import Graph
from tagtide.text import normalise

# Marks that are left out or typed later: accents and tones, Hebrew and Arabic vowels, and the voicing of kana.
_MARKS = r"\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0655\u0670\u3099\u309a"
_MARKED_LETTER = re.compile(f"([^{_MARKS}])([{_MARKS}]*)")
_DEAD_KEY = re.compile(f" [{_MARKS}]$")  # What `normalise` makes of an accent that awaits its letter.
_JOINERS = re.compile(r"[\u200c\u200d\ufe0f]")
# A Japanese keyboard shows the consonants of a syllable until its vowel is typed.
_UNFINISHED_KANA = re.compile(r"(?<=[\u3040-\u30ff\u4e00-\u9fff])[b-df-hj-np-tv-z]{1,3}$")
_HANGUL_VOWELS = {"WA": "O-A", "WAE": "O-AE", "OE": "O-I", "WEO": "U-EO", "WE": "U-E", "WI": "U-I", "YI": "EU-I"}
_AFTER_ALL = chr(0x10FFFF)


def letters(tag: str) -> list[tuple[str, str]]:
    """A normalised text as it is typed: each letter in one form, with its marks, and no separators.

    >>> letters("é-ß"), "".join(letter for letter, _ in letters("ジャズ"))
    ([('e', '\u0301'), ('ß', '')], 'しゃす')
    """
    return _MARKED_LETTER.findall("".join(map(_keystrokes, _JOINERS.sub("", SEPARATORS.sub("", tag)))))


def bare(tag: str) -> str:
    """Its letters alone. The consonant that ends a Korean syllable may yet begin the next.

    >>> bare("하나").startswith(bare("한")), bare("hip hop")
    (True, 'hiphop')
    """
    return tag if tag.isascii() and tag.isalnum() else "".join(letter for letter, _ in letters(tag))


@lru_cache(maxsize=2**15)
def _keystrokes(character: str) -> str:
    return unicodedata.normalize("NFD", one_form(character)).translate(_keys())


@cache
def _keys() -> dict[int, str]:
    """Hiragana for katakana, letters without strokes, and Korean letters as a keyboard has them."""
    keys = {code: chr(code - 0x60) for code in range(0x30A1, 0x30F7)}
    keys |= {ord("ø"): "o", ord("ł"): "l", ord("đ"): "d"}
    named = {code: unicodedata.name(chr(code)).split()[2] for code in range(0x1100, 0x1200)}
    simplest = {name: chr(code) for code, name in reversed(named.items())}
    for code, name in named.items():
        keys[code] = "".join(simplest.get(part, chr(code)) for part in _HANGUL_VOWELS.get(name, name).split("-"))
    return keys


class PrefixIndex:
    """The `bare` forms of every spelling, sorted. It takes in new tags when it is next asked."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._version = graph, 0
        self._forms, self._tags = np.zeros(0, object), np.zeros(0, ID)
        self._indexed, self._texts = np.zeros(0, bool), np.zeros(0, object)  # By tag. An id may be given to another.

    def find(self, typed: str) -> Array:
        """The pools with a spelling that begins so, and that someone passes on. Marks count only where typed."""
        self._update()
        prefix, pools = _DEAD_KEY.sub("", normalise(typed)), self._graph.pools
        tags = self._beginning(prefix)
        if not len(tags) and (finished := _UNFINISHED_KANA.sub("", prefix)) != prefix:
            tags = self._beginning(finished)
        statistics, whole = self._graph.statistics, np.array([pools.find(prefix)], ID)
        tags = tags[statistics.is_passed_on(tags) | (statistics.names[pools.of[tags]] == tags)]
        found = distinct(pools.of[tags], whole)
        return found.compress(statistics.idf[found] > 0)

    def _beginning(self, prefix: str) -> Array:
        first, last = np.searchsorted(self._forms, np.array([bare(prefix), bare(prefix) + _AFTER_ALL], object))
        tags, marks = self._tags[first:last], [set(marks) for _, marks in letters(prefix)]
        if not any(marks):
            return tags
        texts = self._graph.tables.vocabulary.tags.texts[tags]
        return tags.compress([not text.isascii() and _has_marks(text, marks) for text in texts])

    def _update(self) -> None:
        statistics, vocabulary = self._graph.statistics, self._graph.tables.vocabulary
        if self._version == statistics.version:
            return
        self._version, count = statistics.version, vocabulary.tags.count
        allowed, texts = statistics.idf[self._graph.pools.of[:count]] > 0, vocabulary.tags.texts[:count]
        changed, self._texts = allowed != grown(self._indexed, count)[:count], grown(self._texts, count)[:count]
        changed[allowed] |= texts[allowed] != self._texts[allowed]
        self._indexed, self._texts[changed] = allowed, np.where(allowed[changed], texts[changed], "")
        if not changed.any():
            return
        kept, tags = ~changed[self._tags], np.flatnonzero(changed & allowed)
        new = sorted((form, tag) for tag in tags.tolist() for form in _forms(vocabulary.tags.texts[tag]))
        forms = np.array([form for form, _ in new], object)
        places = np.searchsorted(self._forms[kept], forms)
        self._forms = np.insert(self._forms[kept], places, forms)
        self._tags = np.insert(self._tags[kept], places, [tag for _, tag in new])


def _forms(tag: str) -> set[str]:
    """Also without the dot of "node.js", and with "ue" for "ü"."""
    return {tag} if tag.isascii() and tag.isalnum() else set(map(bare, [tag, spelling_key(tag), *typed_in_ascii(tag)]))


def _has_marks(tag: str, marks: list[set[str]]) -> bool:
    found = letters(tag)
    return len(found) >= len(marks) and all(map(set.issubset, marks, (own for _, own in found)))
