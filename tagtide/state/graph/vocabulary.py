"""The tags that users have named, and the ways in which they spelt them."""

from collections.abc import Iterable

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, Rows, grouped, grown, rows_of_bytes
from tagtide.state.graph.names import NOBODY, Names
from tagtide.text import normalise, tidy


class Vocabulary:
    """Ids for tags and spellings, and their texts in the forms that kernels read."""

    def __init__(self) -> None:
        self.spellings = Names()
        self.tags = Names()
        self.tag_of = np.zeros(1, ID)  # By spelling. NOBODY for one that comes out empty.
        self.variants = Rows(ID)  # By tag: its spellings.
        self.text = Rows(np.uint8)  # By tag: UTF-8, whose byte order is the order of code points.
        self.spelling_text = Rows(np.uint8)
        self._index_new()

    def spelling_ids(self, typed: Iterable[str]) -> Array:
        known = self.spellings.get
        ids = np.array([known(text) or self.spellings[tidy(text)] for text in typed], ID)
        self._index_new()
        return ids

    def find(self, typed: str) -> int:
        """The id of a tag as facts name it, or NOBODY. Rankers know it by `Pools.find`."""
        return self.tags.get(normalise(typed), NOBODY)

    def keep_only(self, used_spellings: Array) -> Array:
        """Forget the spellings that the mask leaves out. Returns the tags that went with them."""
        gone = self.spellings.keep_only(used_spellings)
        self.variants.size[self.tag_of[gone]] = 0
        self.tag_of[gone] = NOBODY
        live = np.flatnonzero(self.tag_of).astype(ID)
        self.variants.replace(*grouped(self.tag_of[live], live))
        return self.tags.keep_only(self.variants.size > 0)

    def _index_new(self) -> None:
        spellings = self.spellings.take_added()
        if not len(spellings) and len(self.text.size):
            return
        self.tag_of = grown(self.tag_of, self.spellings.count)
        self.tag_of[spellings] = self.tags.ids(map(normalise, self.spellings.texts[spellings]))
        self.variants.grow(self.tags.count)
        self.variants.extend(*grouped(self.tag_of[spellings], spellings))
        _store(self.text, self.tags.take_added(), self.tags)
        _store(self.spelling_text, spellings, self.spellings)


def _store(rows: Rows, ids: Array, names: Names) -> None:
    rows.grow(names.count)
    rows.replace(ids, rows_of_bytes(list(map(str.encode, names.texts[ids]))))
