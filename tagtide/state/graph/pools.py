"""Pools: the tags that count as one, such as the spellings of a word. They are derived, and never stored."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.pairs import pairs_of
from tagtide.arrays.ragged import ID, Ragged, Rows, grouped, grown, packed
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.vocabulary import Vocabulary
from tagtide.text import normalise

Value = TypeVar("Value")


class Target(NamedTuple):
    """The key of a pool that always comes out in one spelling."""

    spelling: str


Key = str | Target


class Pooling(Protocol):
    """The rule: normalised tags with one key are one pool."""

    targets: list[Target]

    def key(self, tag: str) -> Key: ...


class Pools:
    """Every tag's pool. A pool has the id of one of its members, which need not be the one that it comes out as."""

    def __init__(self, vocabulary: Vocabulary, pooling: Pooling) -> None:
        self._vocabulary = vocabulary
        self.reset(pooling)

    def reset(self, pooling: Pooling) -> None:
        """Pool all tags anew."""
        self.pooling = pooling
        self.of = np.zeros(1, ID)  # By tag.
        self.members = Rows(ID)  # By pool, as are the keys.
        self.keys = np.zeros(1, object)
        self._ids: dict[Key, int] = {}
        self._pooled, self._reached = 1, 1  # How many tags have a pool, and the first id that never had one.
        self._freed = np.zeros(0, ID)
        spellings = self._vocabulary.spelling_ids(target.spelling for target in pooling.targets)
        self.update()
        # By pool, for those of targets: the spelling.
        self.targets = dict(zip(self.of_spellings(spellings).tolist(), spellings.tolist(), strict=True))

    def update(self) -> None:
        """Pool the tags that are new in the vocabulary."""
        tags = self._vocabulary.tags
        self.of, self.keys = grown(self.of, tags.count), grown(self.keys, tags.count)
        self.members.grow(tags.count)
        if self._pooled == len(tags):
            return
        unpooled = np.concatenate([self._freed, np.arange(self._reached, tags.count)], dtype=ID)
        live = self._vocabulary.variants.size[unpooled] > 0
        new, self._freed, self._pooled, self._reached = unpooled[live], unpooled[~live], len(tags), tags.count
        keys = np.fromiter(map(self.pooling.key, tags.texts[new]), object)
        numbers = map(tags.__getitem__, tags.texts[new])  # The same objects, which then take no more memory.
        self.of[new] = pools = np.fromiter(map(self._ids.setdefault, keys, numbers), ID)
        self.keys[new[pools == new]] = keys[pools == new]
        self.members.extend(*grouped(pools, new))

    def find(self, typed: str) -> int:
        """The pool of a tag, however spelt, or NOBODY."""
        tag = normalise(typed)
        return self._ids.get(self.pooling.key(tag), NOBODY) if tag else NOBODY

    def of_spellings(self, spellings: Array) -> Array:
        return np.asarray(self.of[self._vocabulary.tag_of[spellings]])

    def pooled(self, spellings: Ragged) -> Ragged:
        """Packed rows of spellings of different tags, as rows of pools. Two members of one pool count once."""
        pools = self.of_spellings(spellings.data)
        shared = np.flatnonzero(self.members.size[pools] > 1)
        if not len(shared):
            return spellings._replace(data=pools)
        pairs, kept = pairs_of(spellings, pools), self.members.size[pools] == 1
        kept[shared[np.unique(pairs[shared], return_index=True)[1]]] = True
        return packed(spellings.size - np.bincount(pairs[~kept] >> 32, minlength=len(spellings.size)), pools[kept])

    def keep_only(self, used_spellings: Array) -> Array:
        """Have the vocabulary forget the spellings that the mask leaves out. Returns the tags that went with them."""
        vocabulary, used = self._vocabulary, used_spellings.copy()
        used[list(self.targets.values())] = True
        tags = vocabulary.tag_of[np.flatnonzero(used)]
        # The member whose id a pool has must stay as long as any other.
        used[vocabulary.variants.view.data[vocabulary.variants.view.start[np.setdiff1d(self.of[tags], tags)]]] = True
        gone = vocabulary.keep_only(used)
        for key in self.keys[gone[self.of[gone] == gone]]:
            del self._ids[key]
        self.members.size[self.of[gone]] = 0
        self.of[gone], self.keys[gone] = NOBODY, 0
        self._freed, self._pooled = np.concatenate([self._freed, gone]), len(vocabulary.tags)
        live = np.flatnonzero(self.of).astype(ID)
        self.members.replace(*grouped(self.of[live], live))
        return gone


class ByPool(Generic[Value]):
    """What a file says of tags, which holds for their whole pools."""

    def __init__(self, pools: Pools, entries: Iterable[tuple[str, Value]]) -> None:
        self._pools, self._entries = pools, list(entries)
        self._pooling: Pooling | None = None
        self._values: dict[Key, list[Value]] = {}

    def take(self, pools: Array) -> list[list[Value]]:
        """For each pool, the distinct values of its members, in the order of the entries."""
        if self._pooling is not self._pools.pooling:
            self._pooling, found = self._pools.pooling, defaultdict[Key, dict[Value, None]](dict)
            for tag, value in self._entries:
                found[self._pooling.key(tag)][value] = None
            self._values = {key: list(values) for key, values in found.items()}
        return [self._values.get(key, []) for key in self._pools.keys[pools]]
