"""Completion of a typed prefix: the matches in the user's own list, and then the most-held of the other matches."""

import numpy as np

from tagtide.arrays.top_k import Scored, allocate
from tagtide.engine.core import Core
from tagtide.engine.json_text import as_written
from tagtide.models.tags.listing import keep_best
from tagtide.models.tags.ranker import ENTRY
from tagtide.output import Suggestion


class Completion:
    """The tags that may be suggested and begin with one prefix, as of the last `materialize`."""

    def __init__(self, core: Core, prefix: str) -> None:
        self._core, self._pools = core, core.prefixes.find(prefix)
        self._pool_of = dict(zip(core.graph.texts(self._pools).tolist(), self._pools.tolist(), strict=True))

    def of(self, name: str, entries: list[Suggestion], length: int) -> list[Suggestion]:
        """Up to `length` tags, for a user whose list has these entries."""
        graph, context, user = self._core.graph, self._core.context, self._core.tables.users.find_all([name])[0]
        own = [entry for entry in entries if entry.tag in self._pool_of][:length]
        if len(own) == length or graph.absent[user]:
            return own
        places, count = np.zeros(length, ENTRY), len(self._pools)
        places["tag"][: len(own)] = [self._pool_of[entry.tag] for entry in own]
        candidates = Scored(self._pools.copy(), context.network.holders[self._pools] / max(1, context.population))
        self._core.filters.grow(len(context.network.idf), self._core.synonyms.count)
        filled = keep_best(context, user, candidates, count, allocate(count), self._core.filters[0], places)
        tags, scores = places["tag"][len(own) : filled], as_written(places["score"][len(own) : filled].copy())
        labels = graph.tables.vocabulary.spellings.texts[graph.statistics.labels[tags]]
        more = zip(graph.texts(tags), labels, scores.tolist(), strict=True)
        return own + [Suggestion(tag, label, score, "popular") for tag, label, score in more]
