"""What was last published for each user, and so whether a new list is worth a record."""

from collections.abc import Sequence

import numpy as np

from tagtide.compiled import Array
from tagtide.models.ranker import FROM_NETWORK, FROM_POPULARITY, FROM_POSTS, UNKNOWN
from tagtide.output import Suggestion, TagList
from tagtide.state.ragged import ID, grown
from tagtide.state.vocabulary import Vocabulary

_TAG, _ORIGIN, _LABEL = range(3)
_ORIGINS = {"network": FROM_NETWORK, "popular": FROM_POPULARITY, "posts": FROM_POSTS}


class Ledger:
    """Each place of a user's row has a score and some integers. The first is 0 where the place is empty."""

    def __init__(self, places: int, integers: int, tolerance: float) -> None:
        self._tolerance = tolerance
        self._places = np.zeros((0, places, integers), ID)
        self._scores = np.zeros((0, places), np.float32)

    def grow(self, users: int) -> None:
        self._places, self._scores = grown(self._places, users), grown(self._scores, users)

    def has_list(self, users: Array) -> Array:
        return np.asarray(self._places[users, 0, 0] != 0)

    def naming(self, ids: Array, integers: slice) -> Array:
        """The users who have one of these among some of their integers."""
        return np.flatnonzero(np.isin(self._places[:, :, integers], ids).any(axis=(1, 2))).astype(ID)

    def update(self, users: Array, places: Array, scores: Array) -> Array:
        """Record the lists that have changed enough. Returns their mask."""
        scores, before = scores.astype(np.float32), self._scores[users]
        # Against the smaller of the two, so that the tolerance holds whichever a reader divides by.
        moved = np.abs(scores - before) > self._tolerance * np.minimum(np.abs(scores), np.abs(before))
        changed = moved.any(axis=1) | (places != self._places[users]).any(axis=(1, 2))
        self._places[users[changed]], self._scores[users[changed]] = places[changed], scores[changed]
        return np.asarray(changed)

    def clear(self, users: Array) -> None:
        self._places[users], self._scores[users] = 0, 0


class TagLedger(Ledger):
    """A user's row has k places for tags, and then `extra` for facets. One with UNKNOWN in it is published again."""

    def __init__(self, k: int, extra: int, tolerance: float, vocabulary: Vocabulary) -> None:
        super().__init__(k + extra, 3, tolerance)
        self._k = k
        self._vocabulary = vocabulary

    def has_list(self, users: Array) -> Array:
        return np.asarray(super().has_list(users) | self._places[users, self._k :, _TAG].any(axis=1))

    def enter(self, users: Array, lists: Array, labels: Array) -> Array:
        places = np.stack([lists["tag"], lists["origin"], labels[lists["tag"]]], axis=2)
        places[:, self._k :, _LABEL] = 0
        return self.update(users, places, lists["score"])

    def restore(self, users: Array, records: Sequence[TagList], facets: Array | None) -> None:
        """Take these records, of distinct users, as the last published. `facets` holds theirs as entries."""
        k = self._k
        self.clear(users)
        sizes = np.array([len(record.tags) for record in records], np.int64)
        filled = np.nonzero(np.arange(k) < sizes[:, None])
        entries = [entry for record in records for entry in record.tags[:k]]
        tags, spellings = self._vocabulary.tags.get, self._vocabulary.spellings.get
        for column, values in (
            (_TAG, [tags(entry.tag, UNKNOWN) for entry in entries]),
            (_ORIGIN, list(map(self._origin, entries))),
            (_LABEL, [spellings(entry.label, UNKNOWN) for entry in entries]),
        ):
            self._places[users[filled[0]], filled[1], column] = values
        self._scores[users[filled[0]], filled[1]] = [entry.score for entry in entries]
        self._places[users[sizes > k], 0, _TAG] = UNKNOWN
        if facets is None:
            self._places[users[[bool(record.facets) for record in records]], 0, _TAG] = UNKNOWN
        else:
            self._places[users, k:, _TAG], self._places[users, k:, _ORIGIN] = facets["tag"], facets["origin"]
            self._scores[users, k:] = facets["score"]

    def _origin(self, entry: Suggestion) -> int:
        if entry.parent is not None:
            return self._vocabulary.tags.get(entry.parent, UNKNOWN)
        return _ORIGINS.get(entry.source, UNKNOWN)

    def forget_unused(self) -> None:
        """Call when the vocabulary has freed ids, before it gives them to other texts."""
        tags, spellings = self._vocabulary.tags, self._vocabulary.spellings
        for column, names in ((_TAG, tags), (_ORIGIN, tags), (_LABEL, spellings)):
            ids, freed = self._places[:, :, column], names.texts == ""
            freed[0] = False
            ids[freed[np.maximum(ids, 0)]] = UNKNOWN
