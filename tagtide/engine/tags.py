"""The tag recommender's part of the engine: ranking, and which lists are worth publishing."""

from typing import TYPE_CHECKING

import numpy as np

from tagtide.compiled import Array, Threads
from tagtide.engine.ledger import Ledger
from tagtide.engine.rendering import Rendered, render, rounded, with_facets
from tagtide.models.popular import Popular
from tagtide.models.ranker import ENTRY, Scene
from tagtide.models.redundancy import Sieves
from tagtide.resources.rankers import profiler, tag_ranker
from tagtide.settings import Settings
from tagtide.state.graph import Graph

if TYPE_CHECKING:
    from tagtide.models.forest import Forest


class TagFeed:
    def __init__(self, settings: Settings, graph: Graph, threads: Threads, forest: "Forest | None") -> None:
        self._graph, self._k, self._threads = graph, settings.tags.k, threads
        self.sieves = Sieves(threads.size)
        self.ranker = tag_ranker(settings, graph, threads, self.sieves, forest)
        self.profiler = profiler(settings, graph.tables.vocabulary.tags, threads)
        self._fallback = Popular(self._k, self.sieves) if settings.tags.fallback else None
        facets = len(self.profiler.facets) if self.profiler else 0
        self.ledger = Ledger(self._k + facets, settings.publish.tolerance)

    def lists(self, scene: Scene, users: Array) -> Rendered:
        """Those of these users' lists that are not empty."""
        lists = self.rank(scene, users, np.ones(len(users), bool))
        filled = np.flatnonzero(lists["tag"][:, 0] | lists["tag"][:, self._k :].any(axis=1))
        return self.render(users[filled], lists.take(filled, axis=0))

    def refresh(self, scene: Scene, users: Array) -> Rendered:
        if not len(users):
            return Rendered(users, np.zeros(0, bool), b"")
        return self.ledger.enter(self.render(users, self.rank(scene, users, self._graph.listed[users])))

    def render(self, users: Array, lists: Array) -> Rendered:
        if not self.profiler:
            return render(users, lists, self._graph, self._threads)
        rendered, evidence = render(users, lists[:, : self._k].copy(), self._graph, self._threads), lists[:, self._k :]
        evidence["score"] = rounded(evidence["score"])
        return with_facets(rendered, self.profiler.facets_of(evidence))

    def rank(self, scene: Scene, users: Array, entitled: Array) -> Array:
        lists = np.zeros((len(users), self._k), ENTRY)
        for ranker in (self.ranker, self._fallback):
            empty = np.flatnonzero(entitled & (lists["tag"][:, 0] == 0))
            if ranker is not None and len(empty):
                lists.view(np.uint8)[empty] = ranker.rank(scene, users[empty]).view(np.uint8)
        return np.hstack([lists, self.profiler.infer(scene, users)]) if self.profiler else lists
