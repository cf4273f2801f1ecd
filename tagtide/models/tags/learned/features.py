"""The learned ranker's candidates and their features. Training and serving both get them here."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, PerThread, Threads, kernel
from tagtide.arrays.ragged import ID
from tagtide.arrays.top_k import Scored, allocate
from tagtide.models.forest import CODE, code
from tagtide.models.tags.blend import scoring
from tagtide.models.tags.learned import signals as sg
from tagtide.models.tags.learned.signals import SIGNALS, WIDTH, SignalSums, gather, release, signal_sums
from tagtide.models.tags.learned.summaries import ONE, Summaries, SummaryScratch, Views
from tagtide.models.tags.listing import shortlist
from tagtide.models.tags.popular import TopTags
from tagtide.models.tags.ranker import FROM_NETWORK, FROM_POPULARITY, RankingContext
from tagtide.state.graph.social_graph import Graph, GraphDelta, Network

_LIFTED = (sg.SMALL, sg.CO_FOLLOWERS, sg.FOLLOWERS_FOLLOWEES, sg.WITH_OWN)
_COUNTED = (sg.FOLLOWEES, sg.FOLLOWERS, sg.SMALL, sg.SIMILAR, sg.CIRCLE)
FIRST_FEATURES = (  # Those of 0.2.0's models. Its `blend` is the overall strength, and not the ranker of that name.
    *SIGNALS,
    *(f"{signal}_to_best" for signal in SIGNALS),
    *(f"{SIGNALS[signal]}_lift" for signal in _LIFTED),
    *(f"{SIGNALS[signal]}_sum" for signal in _COUNTED),
    *("blend", "own_tags", "own_followees", "own_followers", "tagged_neighbours"),
)
FEATURES = (*FIRST_FEATURES, "blend_score", "blend_score_to_best")
_CANDIDATES = 64
_OFF_THE_STEP = 1 + 1e-9  # A round score must not get one code or the next by the order in which it was summed.


class Candidates(NamedTuple):
    """The candidate tags of some users, end to end, with their features."""

    ends: Array  # By user.
    tags: Array
    origins: Array
    codes: Array  # By feature and candidate.


class Prepared(NamedTuple):
    """What `candidates` reads."""

    views: Views
    popular: Array
    blend: scoring.Model


class _Scratch(NamedTuple):
    signals: SignalSums
    found: Scored
    spare: Scored
    scales: Array  # By signal: 1 / the largest sum.


class Features:
    """Chooses each user's candidates by their summed signals, and computes their FEATURES."""

    def __init__(self, k: int, graph: Graph, threads: Threads) -> None:
        self.most = max(_CANDIDATES, 3 * k)  # Candidates for a user.
        self._summaries = Summaries(graph, threads)
        self._top_tags, self.blend = TopTags(), scoring.Scorer(threads, 2, 0.0, True)
        self._scratch = PerThread(
            lambda users, tags: _Scratch(signal_sums(users, tags), allocate(tags), allocate(self.most), np.zeros(WIDTH))
        )

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        self._summaries.invalidate(context, delta)
        self.blend.invalidate(context, delta)
        self._scratch.grow(len(context.network.tags.size), len(context.network.idf))

    def prepare(self, context: RankingContext, users: Array) -> Prepared:
        """What `candidates` needs for these users. Call it from one thread."""
        views, popular = self._summaries.prepare(context.network, users), self._top_tags.top(context, self.most // 2)
        return Prepared(views, popular.tags, self.blend.prepare(context, users))

    def candidates(self, context: RankingContext, prepared: Prepared, users: Array, thread: int = 0) -> Candidates:
        # An odd multiple of the cache line, so that the features of a candidate do not evict each other.
        room = (len(users) * self.most + 63) // 64 * 64 + 32
        out = Candidates(
            np.empty(len(users), ID), np.empty(room, ID), np.empty(room, ID), np.empty((len(FEATURES), room), CODE)
        )
        summarising, scratch = self._summaries.scratch[thread], self._scratch[thread]
        _describe_all(context, prepared.views, prepared.popular, users, summarising, scratch, out)
        _add_blend(context.network, prepared.blend, users, self.blend.scratch(thread), scratch.found.scores, out)
        return out


@kernel
def _describe_all(
    context: RankingContext,
    views: Views,
    popular: Array,
    users: Array,
    summarising: SummaryScratch,
    scratch: _Scratch,
    out: Candidates,
) -> None:
    network, end, most = context.network, 0, len(scratch.spare.tags)
    for position in range(len(users)):
        size = gather(network, views, popular, context.population, users[position], summarising, scratch.signals)
        _sum_signals(size, scratch)
        count = shortlist(network.text, scratch.found, size - 1, most * 3 // 4, most, scratch.spare)
        for index in range(count):
            _describe(network, users[position], index, scratch, out, np.uint64(end + index))
        out.ends[position] = end = end + count
        release(scratch.signals, size)


@kernel
def _add_blend(
    network: Network, model: scoring.Model, users: Array, scratch: scoring.Scratch, by_tag: Array, out: Candidates
) -> None:
    """Write the last two features."""
    start, found = 0, scratch.propagation.found
    for position in range(len(users)):
        end, best = out.ends[position], 1e-12
        for tag in out.tags[start:end]:
            by_tag[tag] = 0.0
        for index in range(scoring.score(network, model, users[position], 0, scratch)):
            by_tag[found.tags[index]] = found.scores[index]
        scoring.release(scratch)
        for tag in out.tags[start:end]:
            best = max(best, by_tag[tag])
        for at in range(start, end):
            score = by_tag[out.tags[at]] * _OFF_THE_STEP
            out.codes[-2, at], out.codes[-1, at] = code(score), code(score / best)
        start = end


@kernel
def _sum_signals(size: int, scratch: _Scratch) -> None:
    """Score every tag roughly, by the sum of its signals, each as a share of the best tag's."""
    sums, scales = scratch.signals.sums, scratch.scales
    for signal in range(WIDTH):
        sums[0, signal] = 1
    for slot in range(1, size):
        for signal in range(WIDTH):
            sums[0, signal] = max(sums[0, signal], sums[slot, signal])
    for signal in range(WIDTH):
        scales[signal] = 1 / sums[0, signal]
    for slot in range(1, size):
        blend = 1e-9
        for signal in range(WIDTH):
            blend += sums[slot, signal] * scales[signal]
        scratch.found.tags[slot - 1], scratch.found.scores[slot - 1] = scratch.signals.tags[slot], blend


@kernel
def _describe(network: Network, user: int, index: int, scratch: _Scratch, out: Candidates, at: np.uint64) -> None:
    tag, totals, codes = scratch.found.tags[index], scratch.signals.totals, out.codes
    slot = scratch.signals.slots[tag] - 1
    sums, linked = scratch.signals.sums[slot], False
    for signal in range(WIDTH):
        codes[signal, at] = code(sums[signal] / max(1.0, totals[signal]))
        codes[WIDTH + signal, at] = code(sums[signal] * scratch.scales[signal])
        linked |= sums[signal] > 0 and (signal < sg.WITH_OWN or signal == sg.WITH_NEARBY)
    feature = 2 * WIDTH
    for signal in _LIFTED:
        codes[feature, at] = code(sums[signal] / max(1.0, totals[signal]) * ONE / max(1, sums[sg.POPULARITY]))
        feature += 1
    for signal in _COUNTED:
        codes[feature, at] = code(sums[signal] / ONE)
        feature += 1
    for value in (
        scratch.found.scores[index],
        float(network.own.size[user]),
        float(network.followees.size[user]),
        float(network.followers.size[user]),
        (totals[sg.FOLLOWEES] + totals[sg.FOLLOWERS] - totals[sg.MUTUALS]) / ONE,
    ):
        codes[feature, at] = code(value)
        feature += 1
    parent, near = scratch.signals.parents[slot], sums[sg.FOLLOWEES] + sums[sg.FOLLOWERS] > 0
    out.tags[at], out.origins[at] = tag, parent if parent and not near else FROM_NETWORK if linked else FROM_POPULARITY
