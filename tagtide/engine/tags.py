"""The tag recommender's part of the engine: ranking, and which lists are worth publishing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tagtide.compiled import Array, Threads
from tagtide.engine.ledger import TagLedger
from tagtide.engine.rendering import Rendered, render, rounded, with_facets
from tagtide.models.popular import Popular
from tagtide.models.ranker import ENTRY, Scene
from tagtide.models.redundancy import Sieves
from tagtide.output import TagList
from tagtide.resources.rankers import profiler, tag_ranker
from tagtide.settings import Settings
from tagtide.state.graph import Graph

if TYPE_CHECKING:
    from tagtide.models.forest import Forest


class TagFeed:
    def __init__(self, settings: Settings, graph: Graph, threads: Threads, forest: "Forest | None") -> None:
        self._graph, self._k, vocabulary = graph, settings.tags.k, graph.tables.vocabulary
        self.sieves = Sieves(threads.size)
        self.ranker = tag_ranker(settings, graph, threads, self.sieves, forest)
        self.profiler = profiler(settings, vocabulary.tags, threads)
        self._fallback = Popular(self._k, self.sieves) if settings.tags.fallback else None
        extra = self.profiler.width if self.profiler else 0
        self.ledger = TagLedger(self._k, extra, settings.publish.tolerance, vocabulary)

    def restore(self, records: Sequence[TagList]) -> None:
        users = self._graph.tables.users.ids(record.user for record in records)
        self.ledger.grow(self._graph.tables.users.count)
        self.ledger.restore(users, records, self.profiler.entries_of(records) if self.profiler else None)

    def lists(self, scene: Scene, users: Array) -> Rendered:
        """Those of these users' lists that are not empty."""
        lists = self.rank(scene, users, np.ones(len(users), bool))
        filled = np.flatnonzero(lists["tag"][:, 0] | lists["tag"][:, self._k :].any(axis=1))
        return self.render(users[filled], lists.take(filled, axis=0))

    def refresh(self, scene: Scene, users: Array) -> Rendered:
        if not len(users):
            return Rendered(users, np.zeros(0, bool), b"")
        lists = self.rank(scene, users, self._graph.listed[users])
        lists["score"] = rounded(lists["score"])
        changed = np.flatnonzero(self.ledger.enter(users, lists, self._graph.statistics.labels))
        return self.render(users[changed], lists.take(changed, axis=0))

    def render(self, users: Array, lists: Array) -> Rendered:
        if not self.profiler:
            return render(users, lists, self._graph)
        k = self._k
        lists["score"] = rounded(lists["score"])
        return with_facets(render(users, lists[:, :k].copy(), self._graph), self.profiler.facets_of(lists[:, k:]))

    def rank(self, scene: Scene, users: Array, entitled: Array) -> Array:
        lists = np.zeros((len(users), self._k), ENTRY)
        for ranker in (self.ranker, self._fallback):
            empty = np.flatnonzero(entitled & (lists["tag"][:, 0] == 0))
            if ranker is not None and len(empty):
                lists.view(np.uint8)[empty] = ranker.rank(scene, users[empty]).view(np.uint8)
        return np.hstack([lists, self.profiler.infer(scene, users)]) if self.profiler else lists
