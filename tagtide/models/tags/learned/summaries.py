"""Short, cached summaries that the learned ranker's signals add up: of a user's followees, of their followers, and
of the tags that co-occur with a tag. Each keeps only its heaviest tags, which bounds the cost of reading it.
"""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.accumulator import Accumulator, accumulator, add
from tagtide.arrays.kernels import Array, PerThread, Threads, inlined, kernel
from tagtide.arrays.ragged import ID, Ragged, Rows, blank, distinct, grown, row, take
from tagtide.arrays.top_k import Scored, allocate
from tagtide.models.tags.learned.follower_samples import FollowerSamples
from tagtide.models.tags.listing import shortlist
from tagtide.models.tags.ranker import RankingContext
from tagtide.state.graph.blocks import any_barred
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.shares import share_at
from tagtide.state.graph.social_graph import Graph, GraphDelta, Network, all_followers

ONE = 2.0**24  # Terms are cut to whole multiples of 1 / ONE, so that they add up alike in any order.
LONGEST = 64
_MOST_SUMMED_ANEW = 2000  # Followees. The summary of more is left out for a user who is barred from one of them.
_WEIGHT = np.dtype([("tag", np.uint32), ("weight", np.float32)])
OF_FOLLOWEES, OF_FOLLOWERS, _OF_COOCCURRING = range(3)


class Views(NamedTuple):
    """The summaries, as kernels read them."""

    followees: Ragged  # By user: Σ P[u,v] / √|tags(v)| over the followees who hold a tag.
    followers: Ragged  # By user: the mean of 1 / √|tags(w)| over the audience.
    cooccurring: Ragged  # By tag: c(p,t) / n(p).
    audience: Ragged  # By user: the sample of their followers.


class SummaryScratch(NamedTuple):
    """One thread's scratch space for computing a summary."""

    vector: Accumulator
    found: Scored
    spare: Scored
    entries: Array  # A summary that is for one user alone.
    barred: Array  # By user: who is left out of it. All false between users.


def _scratch(users: int, tags: int) -> SummaryScratch:
    entries = np.zeros(LONGEST, _WEIGHT)
    return SummaryScratch(accumulator(tags), allocate(tags), allocate(LONGEST), entries, np.zeros(users, bool))


class Summaries:
    """The cache of summaries. A stale one is computed when it is next needed."""

    def __init__(self, graph: Graph, threads: Threads) -> None:
        self._statistics, self._threads = graph.statistics, threads
        self._samples = FollowerSamples(graph.tables.users)
        self._rows = [Rows(_WEIGHT) for _ in range(3)]
        self._fresh = [np.zeros(0, bool)] * 3
        self._suggestible = np.zeros(0, bool)
        self._version = 0
        self.scratch = PerThread(_scratch)

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        network, tags_changed = context.network, delta.tags_changed
        self._grow(len(network.tags.size), len(network.idf))
        if context.version != self._version:
            tags = len(network.idf)
            flipped = np.flatnonzero(self._suggestible[:tags] != (network.idf > 0))
            self._suggestible[flipped] ^= True
            tags_changed = distinct(tags_changed, take(network.held_by, flipped).data)
            self._fresh[_OF_COOCCURRING][np.flatnonzero(self._statistics.revised_in > self._version)] = False
            self._fresh[_OF_COOCCURRING][take(network.cooccurrence, flipped).data["tag"]] = False
            self._version = context.version
        self._fresh[OF_FOLLOWEES][delta.edges_changed] = False
        self._fresh[OF_FOLLOWEES][all_followers(network, tags_changed)] = False
        self._fresh[OF_FOLLOWERS][self._samples.invalidate(network, delta)] = False
        self._fresh[OF_FOLLOWERS][self._samples.sampled.forward.take(tags_changed).data] = False

    def prepare(self, network: Network, users: Array) -> Views:
        """Compute the stale summaries that these users' signals will read."""
        audience = self._samples.sampled.backward.view
        self._fresh[OF_FOLLOWEES][NOBODY] = False  # Each preview has other followees.
        near = np.concatenate([users, take(network.followees, users).data, take(audience, users).data])
        self._compute(network, OF_FOLLOWEES, near)
        self._compute(network, OF_FOLLOWERS, near)
        nearby_tags = self._rows[OF_FOLLOWEES].take(users).data["tag"].astype(ID)
        self._compute(network, _OF_COOCCURRING, np.concatenate([take(network.own, users).data, nearby_tags]))
        return Views._make([*(rows.view for rows in self._rows), audience])

    def _grow(self, users: int, tags: int) -> None:
        for kind, count in enumerate((users, users, tags)):
            self._rows[kind].grow(count)
            self._fresh[kind] = grown(self._fresh[kind], count)
        self._suggestible = grown(self._suggestible, tags)
        self.scratch.grow(users, tags)

    def _compute(self, network: Network, kind: int, owners: Array) -> None:
        stale, audience = distinct(owners[~self._fresh[kind][owners]]), self._samples.sampled.backward.view
        self._fresh[kind][stale] = True

        def compute(thread: int, piece: slice) -> tuple[Array, Ragged]:
            rows = blank(np.full(len(stale[piece]), LONGEST), _WEIGHT)
            _summarise(network, audience, kind, stale[piece], self.scratch[thread], rows)
            return stale[piece], rows

        for piece, rows in self._threads.run(compute, len(stale), smallest=256):
            self._rows[kind].replace(piece, rows)


@inlined
def rounded_share(share: float) -> float:
    """P[u,v] without the rounding noise that the order of events leaves. No simple fraction lies on a step."""
    return float(np.floor(share * ONE + 1 / np.pi) / ONE)


@kernel
def _summarise(
    network: Network, audience: Ragged, kind: int, owners: Array, scratch: SummaryScratch, out: Ragged
) -> None:
    for position in range(len(owners)):
        if kind == _OF_COOCCURRING:
            count = _cooccurring(network, owners[position], scratch.found)
        else:
            count = _neighbours(network, audience, kind, owners[position], scratch)
        out.size[position] = _heaviest(network.text, scratch, count, row(out, position))


@kernel
def without_barred(network: Network, audience: Ragged, kind: int, owner: int, scratch: SummaryScratch) -> int:
    """Write a user's summary to `scratch.entries` as if the barred held no tags, and return its length.

    Returns -1 if none of them is in it, so that the cached one will do.
    """
    others = row(network.followees if kind == OF_FOLLOWEES else audience, owner)
    if not any_barred(scratch.barred, others):
        return -1
    if len(others) > _MOST_SUMMED_ANEW:
        return 0
    return _heaviest(network.text, scratch, _neighbours(network, audience, kind, owner, scratch), scratch.entries)


@kernel
def _heaviest(text: Ragged, scratch: SummaryScratch, count: int, entries: Array) -> int:
    size = shortlist(text, scratch.found, count, LONGEST // 2, LONGEST, scratch.spare)
    for index in range(size):
        entries[index]["tag"], entries[index]["weight"] = scratch.found.tags[index], scratch.found.scores[index]
    return size


@kernel
def _neighbours(network: Network, audience: Ragged, kind: int, user: int, scratch: SummaryScratch) -> int:
    others, size, count = row(network.followees if kind == OF_FOLLOWEES else audience, user), 0, 0
    for index in range(len(others)):
        held = row(network.tags, others[index])
        share = rounded_share(share_at(row(network.shares, user), index)) if kind == OF_FOLLOWEES else 1 / len(others)
        term = np.ceil(share / np.sqrt(max(1, len(held))) * ONE)
        for tag in held[: len(held) if term and not scratch.barred[others[index]] else 0]:
            size = add(scratch.vector, size, np.uint32(tag), term)
    for tag in scratch.vector.touched[:size]:
        scratch.found.tags[count], scratch.found.scores[count] = tag, scratch.vector.sums[tag] / ONE
        scratch.vector.sums[tag] = 0.0
        count += network.idf[tag] > 0
    return count


@kernel
def _cooccurring(network: Network, tag: int, found: Scored) -> int:
    """Whole bands of the tag's row of co-occurrence, until there are enough."""
    count, floor = 0, 1
    for pair in row(network.cooccurrence, tag):
        if pair["count"] < floor:
            break
        found.tags[count], found.scores[count] = pair["tag"], pair["count"] / network.holders[tag]
        count += network.idf[pair["tag"]] > 0
        while count > LONGEST and 2 * floor <= pair["count"]:
            floor *= 2
    return count
