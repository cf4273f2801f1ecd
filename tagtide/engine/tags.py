"""The recommender of tags."""

from typing import TYPE_CHECKING

import numpy as np

from tagtide.arrays.kernels import Array, Threads
from tagtide.engine.change_filter import ChangeFilter
from tagtide.engine.explanation import Dropped, Explanation, Path, Reason
from tagtide.engine.json_text import rounded
from tagtide.engine.recommender import Recommender, rankings_of
from tagtide.engine.rendering import Rendered, render_tags, with_facets
from tagtide.engine.screens import Screens
from tagtide.engine.tag_ranking import TagRanking
from tagtide.engine.variants import Variants
from tagtide.errors import SynonymsPendingError
from tagtide.models.synonyms.dedup import DedupFilter, DedupFilters, SynonymIndex, met_since
from tagtide.models.tags.paths import PathWeights, strongest_routes
from tagtide.models.tags.propagation import LTPA_ROWS
from tagtide.models.tags.ranker import RankingContext
from tagtide.output import Facet, Suggestion, TagList
from tagtide.resources.rankers import facet_inferrer
from tagtide.settings import Settings
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.social_graph import Graph, GraphDelta

if TYPE_CHECKING:
    from tagtide.models.forest import Forest

_PATHS_SHOWN = 5


class _TracedFilters(DedupFilters):
    """The rankers' filters. While `trace` is set, they write their verdicts there, and not to their scratch space."""

    trace: DedupFilter | None = None

    def __getitem__(self, thread: int) -> DedupFilter:
        return self.trace or super().__getitem__(thread)


class TagRecommender(Recommender[TagList]):
    """Suggests tags. A list is a row of `ENTRY`: its places, and then any evidence for facets."""

    item = "tag"
    uses_synonyms = True

    def __init__(
        self,
        settings: Settings,
        graph: Graph,
        threads: Threads,
        variants: Variants,
        synonyms: SynonymIndex,
        forest: "Forest | None",
    ) -> None:
        self._threads, self._synonyms, self._filters = threads, synonyms, _TracedFilters()
        rankings = rankings_of(settings, "tags", lambda each: TagRanking(each, graph, threads, self._filters, forest))
        self._rankings, self.ranker = rankings, rankings[0].ranker
        self.facet_inferrer = inferrer = facet_inferrer(settings, graph, threads)
        self.radius = max(*(each.ranker.radius for each in rankings), inferrer.radius if inferrer else 0)
        facets, self._evidence = (len(inferrer.facets), inferrer.width) if inferrer else (0, 0)
        change_filter = ChangeFilter(max(each.k for each in rankings) + facets, settings.publish.tolerance)
        super().__init__(graph, variants, rankings, change_filter, TagList)
        # A screen knows nothing of facets.
        self._screens = Screens([] if inferrer else rankings, variants, change_filter)
        self.scheduler.screen = self._screens if self._screens.in_use else None

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        self._context = context
        self._filters.grow(len(context.network.idf), self._synonyms.count)
        for ranking in dict.fromkeys(self._rankings):
            if ranking.invalidate(context, delta):
                self.scheduler.drift()
        if self.facet_inferrer:
            self.facet_inferrer.invalidate(context, delta)
        self.scheduler.invalidate(context.network, delta, self.radius)

    def refresh(self, users: Array) -> Rendered:
        with self._screens.refreshing(users):
            return super().refresh(users)

    def entitled(self, users: Array) -> Array:
        return np.asarray(self._graph.listed[users])

    def rank(self, users: Array, entitled: Array, length: int = 0, variants: Array | None = None) -> Array:
        lists = super().rank(users, entitled, length, variants)
        return np.hstack([lists, self.facet_inferrer.infer(self._context, users)]) if self.facet_inferrer else lists

    def _render(self, users: Array, lists: Array, variants: Array) -> Rendered:
        places = np.ascontiguousarray(lists[:, : lists.shape[1] - self._evidence])
        text = render_tags(users, places, self._graph, self._threads)
        return Rendered(users, np.asarray(lists["tag"].any(axis=1)), with_facets(text, self._facets(users, lists)))

    def record(self, name: str, length: int = 0) -> TagList:
        return self._traced_record(name, length)[0] if self._synonyms.pending else super().record(name, length)

    def explain(self, name: str) -> Explanation:
        users, graph, network = self._users, self._graph, self._context.network
        (record, trace), user = self._traced_record(name), users.find(name)
        if self._graph.absent[user]:
            return Explanation(name, known=True, absent=True)
        reasons = self.reasons(name, record.tags)
        tags, others, synsets = trace.dropped[: trace.turn[1]].T
        sources = map(self._synonyms.source_of, synsets)
        dropped = list(map(Dropped, graph.texts(tags), graph.texts(others, user), sources))
        own, dismissed = (sorted(graph.texts(rows.at(user), user)) for rows in (network.own, network.dismissed))
        return Explanation(name, user != NOBODY, False, own, dismissed, reasons, dropped, record.facets, record.variant)

    def reasons(self, name: str, suggestions: list[Suggestion]) -> list[Reason]:
        """A ranker may give the `terms` of its scores, or the `signals` that it saw. Paths are LTPA's otherwise."""
        user, ranking = self._users.find(name), self._rankings[self._variants.of_name(name)]
        context, ranker, find = self._context, ranking.ranker, self._graph.pools.find
        signals = ranker.signals(context, user) if hasattr(ranker, "signals") else {}
        terms, weights = {}, PathWeights([1.0] * ranker.radius, LTPA_ROWS, context.network.idf)
        if hasattr(ranker, "terms"):
            terms, weights = ranker.terms(context, user)
        # With terms, a parent is one of the user's own tags, and the paths are those of the tag itself.
        reached = [find(each.tag if terms else each.parent or each.tag) for each in suggestions]
        routes = strongest_routes(context.network, user, weights, list(dict.fromkeys(reached)), _PATHS_SHOWN)
        reasons = []
        for suggestion, source in zip(suggestions, reached, strict=True):
            tag = find(suggestion.tag)
            paths = [Path(self._users.texts[route.users].tolist(), route.score) for route in routes[source]]
            reasons.append(
                Reason(suggestion, paths, signals.get(tag, {}), terms.get(tag, {}), *ranking.impressions.of(user, tag))
            )
        return reasons

    def _traced_record(self, name: str, length: int = 0) -> tuple[TagList, DedupFilter]:
        """The user's record, and a new filter that has seen their candidates and no others."""
        fresh = DedupFilters()
        fresh.grow(len(self._context.network.idf), self._synonyms.count)
        self._filters.trace = trace = fresh[0]
        try:
            record = super().record(name, length)
        finally:
            self._filters.trace = None
        if met_since(trace, 0, self._graph.pools.of[self._synonyms.pending_tags]):
            raise SynonymsPendingError(f"the synonyms of {self._synonyms.pending:,} new tags are still being found")
        return record, trace

    def _facets(self, users: Array, lists: Array) -> list[list[Facet]]:
        if not self.facet_inferrer:
            return []
        evidence = lists[:, -self._evidence :].copy()
        evidence["score"] = rounded(evidence["score"])
        return self.facet_inferrer.facets_of(users, evidence)
