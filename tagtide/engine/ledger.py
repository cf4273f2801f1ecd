"""What was last published for each user, and so whether a new list is worth a record."""

from collections.abc import Sequence

import numpy as np

from tagtide.compiled import Array
from tagtide.models.ranker import FROM_NETWORK, FROM_POPULARITY
from tagtide.output import Suggestion, TagList
from tagtide.state.ragged import ID, grown
from tagtide.state.vocabulary import Vocabulary

_TAG, _ORIGIN, _LABEL = range(3)
_UNKNOWN = -2  # Equal to nothing that a ranker gives, so the list is published again.


class Ledger:
    def __init__(self, k: int, tolerance: float, vocabulary: Vocabulary) -> None:
        self._tolerance = tolerance
        self._vocabulary = vocabulary
        self._places = np.zeros((0, k, 3), ID)
        self._scores = np.zeros((0, k), np.float32)

    def grow(self, users: int) -> None:
        self._places, self._scores = grown(self._places, users), grown(self._scores, users)

    def has_list(self, users: Array) -> Array:
        return np.asarray(self._places[users, 0, _TAG] != 0)

    def update(self, users: Array, lists: Array, labels: Array) -> Array:
        """Record the lists that have changed enough. Returns their mask."""
        places = np.stack([lists["tag"], lists["origin"], labels[lists["tag"]]], axis=2)
        scores, before = lists["score"].astype(np.float32), self._scores[users]
        # Against the smaller of the two, so that the tolerance holds whichever a reader divides by.
        moved = np.abs(scores - before) > self._tolerance * np.minimum(np.abs(scores), np.abs(before))
        changed = moved.any(axis=1) | (places != self._places[users]).any(axis=(1, 2))
        self._places[users[changed]], self._scores[users[changed]] = places[changed], scores[changed]
        return np.asarray(changed)

    def clear(self, users: Array) -> None:
        self._places[users], self._scores[users] = 0, 0

    def restore(self, users: Array, records: Sequence[TagList]) -> None:
        """Take these records, of distinct users, as the last published."""
        k = self._scores.shape[1]
        self.clear(users)
        sizes = np.array([len(record.tags) for record in records], np.int64)
        filled = np.nonzero(np.arange(k) < sizes[:, None])
        entries = [entry for record in records for entry in record.tags[:k]]
        tags, spellings = self._vocabulary.tags.get, self._vocabulary.spellings.get
        for column, values in (
            (_TAG, [tags(entry.tag, _UNKNOWN) for entry in entries]),
            (_ORIGIN, list(map(self._origin, entries))),
            (_LABEL, [spellings(entry.label, _UNKNOWN) for entry in entries]),
        ):
            self._places[users[filled[0]], filled[1], column] = values
        self._scores[users[filled[0]], filled[1]] = [entry.score for entry in entries]
        self._places[users[sizes > k], 0, _TAG] = _UNKNOWN

    def _origin(self, entry: Suggestion) -> int:
        if entry.parent is not None:
            return self._vocabulary.tags.get(entry.parent, _UNKNOWN)
        return FROM_POPULARITY if entry.source == "popular" else FROM_NETWORK

    def forget_unused(self) -> None:
        """Call when the vocabulary has freed ids, before it gives them to other texts."""
        tags, spellings = self._vocabulary.tags, self._vocabulary.spellings
        for column, names in ((_TAG, tags), (_ORIGIN, tags), (_LABEL, spellings)):
            ids, freed = self._places[:, :, column], names.texts == ""
            freed[0] = False
            ids[freed[np.maximum(ids, 0)]] = _UNKNOWN
