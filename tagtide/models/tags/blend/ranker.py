"""Lists from the scores, and the terms of each for `explain`."""

import numpy as np

from tagtide.arrays.kernels import Array, PerThread, Threads, kernel
from tagtide.arrays.ragged import ID, prefetch_bounds, row, take
from tagtide.arrays.top_k import TIE, Scored, allocate, beats
from tagtide.models.synonyms.dedup import DedupFilter, DedupFilters
from tagtide.models.tags.blend import scoring
from tagtide.models.tags.blend.candidates import NOTHING_KEPT, Kept, keep
from tagtide.models.tags.blend.scoring import Model, Scorer, Scratch
from tagtide.models.tags.blend.screen import Screen
from tagtide.models.tags.listing import keep_best_of, on_threads
from tagtide.models.tags.paths import PathWeights
from tagtide.models.tags.propagation import prefetch_hop, prefetch_onward
from tagtide.models.tags.ranker import FROM_NETWORK, FROM_POPULARITY, Published, RankingContext
from tagtide.settings.ranking import TagSettings
from tagtide.state.graph.blocks import first_hop_rows
from tagtide.state.graph.shares import with_shares
from tagtide.state.graph.social_graph import GraphDelta, Network


class Blend:
    """The default: (k^¾ · near + 20 · far + 4 · √m · own + 4 · π) · lift · (π + 0.001)^−specificity.

    `near` and `far` are how common the tag is among the user's followees and among theirs, `own` among the holders of
    the user's tags, and π among everyone. `scoring` defines them.

    >>> from tagtide.testing import example
    >>> [(each.tag, each.source) for each in example({"tags.ranker": "blend"}).tags("a")]
    [('jazz', 'network'), ('piano', 'network'), ('rock', 'network'), ('guitar', 'popular')]
    """

    def __init__(self, settings: TagSettings, threads: Threads, dedups: DedupFilters, megabytes: float) -> None:
        self.radius, self._threads, self._dedups = settings.radius, threads, dedups
        self._scorer = Scorer(threads, settings.radius, settings.specificity, settings.fallback, megabytes)
        self._best, self._k = PerThread(allocate), settings.k
        self._screen: Screen | None = None

    def screen(self, published: Published) -> Screen:
        """Keep a screen from now on."""
        self._screen = Screen(self._scorer, self._k, published)
        return self._screen

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> bool:
        old_tags = self._scorer.invalidate(context, delta)
        self._best.grow(len(context.network.idf))
        return self._screen is not None and self._screen.invalidate(context, delta, old_tags)

    def rank(self, context: RankingContext, users: Array, length: int) -> Array:
        model = self._scorer.prepare(context, users)
        # A longer list is not the one that will be published: impressions are about to reorder it.
        kept = self._screen.to_fill if self._screen and length == self._k else NOTHING_KEPT

        def fill(thread: int, some: Array, lists: Array) -> None:
            scratch, best, dedup = self._scorer.scratch(thread), self._best[thread], self._dedups[thread]
            extend(context, model, some, scratch, best, dedup, lists, kept)

        return on_threads(self._threads, users, length, fill)

    def terms(self, context: RankingContext, user: int) -> tuple[dict[int, dict[str, float]], PathWeights]:
        """For each of the user's candidates, the parts that its score is the sum of. Also what a path adds to it."""
        network, scratch = context.network, self._scorer.scratch(0)
        model = self._scorer.prepare(context, np.array([user], ID))
        count, found = scoring.score(network, model, user, 0, scratch), scratch.propagation.found
        tags, weight = found.tags[:count], scoring.weight_of_near(network, user)
        columns = model.matrix.column_of[tags]
        followees, shares = with_shares(*first_hop_rows(network, user), np.array([user]))
        held = take(network.tags, followees.data)
        amounts = weight * shares / scoring.ROWS.divisor(held.size)
        near = np.bincount(held.data, np.repeat(amounts, held.size), len(network.idf))[tags]
        reach = scratch.reach[columns]
        parts = {
            "followees": near,
            "two_hops": np.where(reach > near * (1 + TIE), reach - near, 0),
            "own_tags": scoring.weight_of_own(scoring.own_count(network, user)) * scratch.own.sums[columns],
            "popularity": scoring.POPULARITY * model.popularity[columns],
        }
        scoring.release(scratch)
        factors = np.zeros(len(network.idf))
        factors[tags] = found.scores[:count] / sum(parts.values())
        rows = (np.array(list(parts.values())) * factors[tags]).T.tolist()
        terms = {tag: dict(zip(parts, values, strict=True)) for tag, values in zip(tags.tolist(), rows, strict=True)}
        return terms, PathWeights([weight, scoring.FAR, scoring.FAR][: self.radius], scoring.ROWS, factors)


@kernel
def extend(
    context: RankingContext,
    model: Model,
    users: Array,
    scratch: Scratch,
    best: Scored,
    dedup: DedupFilter,
    out: Array,
    kept: Kept,
) -> None:
    """Fill the free places of the users' lists, and name the origins of all entries."""
    network, limit = context.network, max(out.shape[1] + 2, kept.candidates.shape[1] + 1)
    for position in range(len(users)):
        user, following = users[position], users[min(position + 1, len(users) - 1)]
        prefetch_hop(network, users[min(position + 2, len(users) - 1)])
        prefetch_onward(network, model.matrix, following)
        prefetch_bounds(network.tags, row(network.followees, following))
        prefetch_bounds(network.cooccurrence, row(network.own, following))
        entries, given = out[position], 0
        while given < len(entries) and entries[given]["tag"]:
            given += 1
        count = scoring.score(network, model, user, 2 * limit, scratch)
        filled, size = keep_best_of(context, user, scratch.propagation.found, count, best, limit, dedup, entries)
        if count >= 2 * limit and (filled < len(entries) or size < limit):  # Too many of the best have been dropped.
            scoring.release(scratch)
            for entry in entries[given:]:
                entry["tag"] = 0
            count = scoring.score(network, model, user, 0, scratch)
            filled, size = keep_best_of(context, user, scratch.propagation.found, count, best, limit, dedup, entries)
        _name_origins(network, model, user, scratch, entries[:filled])
        if len(kept.summaries):
            keep(network, model, user, scratch, best, size, entries, kept)
        scoring.release(scratch)


@kernel
def _name_origins(network: Network, model: Model, user: int, scratch: Scratch, entries: Array) -> None:
    """A tag's origin is the network or, if `own` is the larger term, the user's tag that speaks for it most."""
    weight, parents, wanted = scoring.weight_of_own(scoring.own_count(network, user)), scratch.parents, 0
    for entry in entries:
        column = model.matrix.column_of[entry["tag"]]
        reach, own = scratch.reach[column], weight * scratch.own.sums[column]
        entry["origin"] = FROM_NETWORK if reach else FROM_POPULARITY
        if own > reach * (1 + TIE):
            parents.tags[entry["tag"]], parents.scores[entry["tag"]] = entry["tag"], 0.0
            wanted += 1
    for parent in row(network.own, user)[: network.own.size[user] if wanted else 0]:
        left, each = wanted, scoring.weight_of_pairs(network, parent)
        for pair in scoring.cooccurring(network, parent):
            tag = pair["tag"]
            if parents.tags[tag]:
                if beats(network.text, parent, pair["count"] * each, parents.tags[tag], parents.scores[tag]):
                    parents.tags[tag], parents.scores[tag] = parent, pair["count"] * each
                if not (left := left - 1):
                    break
    for entry in entries:
        if parents.tags[entry["tag"]]:
            entry["origin"], parents.tags[entry["tag"]] = parents.tags[entry["tag"]], 0
