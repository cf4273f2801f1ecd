"""Which lists a change can have altered, told from each user's best candidates without ranking them.

A change of the graph is pushed to the candidates of the users whom it reaches. That is an estimate, and only decides
who is refreshed first. For a change of the statistics it is a proof, and the users whom it clears are not refreshed.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.ragged import grown, row
from tagtide.models.tags.blend import scoring
from tagtide.models.tags.blend.candidates import (
    CANDIDATE,
    CHANGED,
    IN_DOUBT,
    NOTHING_KEPT,
    STANDS,
    SUMMARY,
    Kept,
    column_of,
    judge,
    own_digest,
    prefetch_kept,
    revise,
)
from tagtide.models.tags.blend.push import push
from tagtide.models.tags.blend.scoring import Model, Scorer, Scratch
from tagtide.models.tags.held import Held
from tagtide.models.tags.ranker import Published, RankingContext
from tagtide.state.graph.languages import wanted
from tagtide.state.graph.social_graph import GraphDelta, Network

_SPARE = 4  # Candidates that are kept beyond the list's places.


class Screen:
    """Keeps the candidates of the users who are refreshed, and answers the scheduler from them."""

    def __init__(self, scorer: Scorer, k: int, published: Published) -> None:
        self._scorer, self._published = scorer, published
        self._summaries, self._candidates = np.zeros(0, SUMMARY), np.zeros((0, k + _SPARE), CANDIDATE)
        self._digests, self._drift = np.zeros(0, np.int64), 0.0
        self._popularity, self._common = np.zeros(0), np.zeros(0, np.intp)  # As of `_version`.
        self._version = 0
        self.to_fill = NOTHING_KEPT  # Where the ranker keeps the candidates that it finds.

    @contextmanager
    def refreshing(self, users: Array) -> Iterator[None]:
        """Around the ranking of lists that will count as published. A look-up must leave the candidates alone."""
        slots = self._published.slots.take(users)
        self._grow()
        self._summaries["size"][slots], self.to_fill = 0, self._kept
        try:
            yield
        finally:
            self.to_fill = NOTHING_KEPT

    def invalidate(self, context: RankingContext, delta: GraphDelta, old_tags: Held) -> bool:
        """`old_tags` has the rows that T had for `tags_changed`. Returns whether `check` may miss a list."""
        self._context = context
        if not len(self._summaries):
            return False
        regrouped = self._take_statistics()
        if len(delta.edges_changed) or len(delta.tags_changed):
            self._grow()
            push(context.network, self._scorer, self._kept, delta, old_tags)
        return regrouped

    def at_stake(self, users: Array) -> Array:
        """Whose lists the changes that were pushed to them have probably altered."""
        if not len(self._summaries):
            return np.ones(len(users), bool)
        return np.asarray(self._summaries["size"][self._published.slots.of[users]] == 0)

    def check(self, users: Array) -> tuple[Array, Array]:
        """Whose lists the statistics have probably altered since their refresh, and whose they may have."""
        self._grow()
        verdicts, scorer = np.empty(len(users), np.int8), self._scorer
        _check(self._context, scorer.model, self._kept, users, scorer.scratch(0), verdicts)
        return verdicts == CHANGED, verdicts != STANDS

    @property
    def _kept(self) -> Kept:
        published, drift = self._published, (self._drift, self._scorer.drift_floor)
        by_slot = self._summaries, self._candidates, published.scores
        return Kept(published.slots.of, *by_slot, published.tolerance, self._digests, *drift)

    def _grow(self) -> None:
        slots = self._published.slots
        slots.grow(len(self._context.network.tags.size))
        self._summaries, self._candidates = slots.fitted(self._summaries), slots.fitted(self._candidates)
        self._take_statistics()

    def _take_statistics(self) -> bool:
        """Returns whether other tags are now candidates for being common."""
        context, network = self._context, self._context.network
        self._digests = grown(self._digests, len(network.idf))
        if context.version == self._version:
            return False
        model, digests = self._scorer.model, self._digests[: len(network.idf)]
        revised = np.flatnonzero((context.revised_in > self._version) | ((digests != 0) != (network.idf > 0)))
        _digest(network, revised, self._digests)
        self._drift += self._scorer.greatest_move(self._popularity, model.popularity[: len(self._popularity)])
        common = np.flatnonzero((model.popularity >= model.least_common) & (model.matrix.factors > 0))
        before, self._common = self._common, np.concatenate([common, [-1], np.sort(model.popular)])
        self._version, self._popularity = context.version, model.popularity
        return not np.array_equal(before, self._common)


@kernel
def _digest(network: Network, tags: Array, out: Array) -> None:
    """The sum of a hash of n(p) and of each count that scores read. 0 for a tag that may not be suggested."""
    for tag in tags:
        digest = _hash(tag, 0, network.holders[tag])
        for pair in scoring.cooccurring(network, tag):
            digest += _hash(tag, pair["tag"], pair["count"])
        out[tag] = digest | 1 if network.idf[tag] > 0 else 0


@kernel
def _hash(tag: int, other: int, count: int) -> int:
    mixed = np.int64(1)
    for number in (np.int64(tag), np.int64(other), np.int64(count), np.int64(0)):
        mixed = (mixed ^ mixed >> 29 ^ number) * 0x2545F4914F6CDD1D
    return int(mixed)


@kernel
def _check(context: RankingContext, model: Model, kept: Kept, users: Array, scratch: Scratch, verdicts: Array) -> None:
    """Where the counts of a user's own tags have moved, the kept candidates follow, but nothing bounds the others."""
    network, factors = context.network, model.matrix.factors
    for position in range(len(users)):
        prefetch_kept(kept, kept.slots[users[min(position + 4, len(users) - 1)]])
        user, slot = users[position], kept.slots[users[position]]
        summary, verdicts[position] = kept.summaries[slot], IN_DOUBT
        if not summary["size"]:
            continue
        digest, same = own_digest(row(network.own, user), kept.digests), True
        exact = digest == summary["own"] and not len(wanted(context.spoken.stated, user))
        if digest != summary["own"]:
            summary["own"], summary["m"] = digest, scoring.own_count(network, user)
            scoring.add_own(network, model, user, scratch)
            for candidate in kept.candidates[slot, : summary["size"]]:
                same &= revise(candidate, summary["m"], candidate["reach"], scratch.own.sums[column_of(candidate)])
            scoring.release(scratch)
        verdict = judge(model.popularity, factors, kept, slot)
        verdicts[position] = max(verdict, STANDS if exact else IN_DOUBT) if same else CHANGED
