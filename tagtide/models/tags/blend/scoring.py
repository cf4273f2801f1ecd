"""The formula, for a user with k tagged followees and m tags that may be suggested. N users have a tag.

S[v,t] = 1 / (1 + |tags(v)| / 30), if v holds t
near   = (PS)[u,t] / the share of P[u] that is on tagged followees
far    = Σ P[u,v] · d(v) / (d(v) + 25) · (PS)[v,t], where v has d(v) followees
own    = the mean over u's tags p of c(p,t) / (n(p) + 3)
π      = n(t) / N
lift   = ((m · own + π) / (m + 1) + 0.01) / (π + 0.01)
score  = (k^¾ · near + 20 · far + 4 · √m · own + 4 · π) · lift · (π + 0.001)^−specificity

A tag that does not reach the user along follows is a candidate only if it is common. Any group of accounts can make a
tag co-occur with whatever it likes, but only a group of √N can make it common.
"""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.accumulator import Accumulator, accumulator, add
from tagtide.arrays.kernels import Array, PerThread, Threads, inlined, kernel
from tagtide.arrays.ragged import row
from tagtide.arrays.top_k import Scored, allocate, bar_for, to_front
from tagtide.models.tags.held import Held
from tagtide.models.tags.popular import TopTags
from tagtide.models.tags.propagation import (
    Matrix,
    Neighbourhoods,
    Propagation,
    RowWeights,
    add_queued,
    add_two_hops,
    hop_from,
    mark_paths,
    queue_hop,
)
from tagtide.models.tags.ranker import RankingContext
from tagtide.state.graph.blocks import first_hop, has_blocks
from tagtide.state.graph.shares import share_at
from tagtide.state.graph.social_graph import GraphDelta, Network

FAR, _OWN, POPULARITY = 20.0, 4.0, 4.0
ROWS = RowWeights(own=0.0, base=1.0, per_tag=1 / 30, unseen_followees=25.0)
_UNSEEN_HOLDERS = 3  # Added to n(p), since what goes with a tag that few hold is uncertain.
_LIFT_FLOOR, _RARITY_FLOOR = 0.01, 0.001
_MOST_COOCCURRING = 64  # That are read for each of the user's tags.
_ALWAYS_COMMON = 32  # So many of the most-held tags, however few hold them.
_MOST_POPULAR = 256  # That are candidates with no other evidence.
_MARGIN = 1e-9  # Well above rounding.
_DONE = -1.0  # In place of the sum of a column that is to be scored no more.


class Model(NamedTuple):
    """What the scores of all users read. `matrix.factors` has (π + 0.001)^−specificity / (π + 0.01)."""

    matrix: Matrix
    radius: int
    popularity: Array  # π by column.
    least_common: float  # The π that makes a tag common.
    popular: Array  # The columns that are everyone's candidates.
    most_popularity: float  # Of the others.
    most_gain: float  # Of a tag that has no `own`.


class Scratch(NamedTuple):
    """One thread's scratch space. A user's terms stand in it from `score` to `release`."""

    propagation: Propagation
    reach: Array  # By column: k^¾ · near + 20 · far.
    own: Accumulator  # By column: m · own.
    own_size: Array  # One number: how many entries that has.
    parents: Scored  # By tag, for naming origins. Its tags are all zero between users.


def _terms(columns: int, tags: int) -> tuple[Array, Accumulator, Array, Scored]:
    return np.zeros(columns), accumulator(columns), np.zeros(1, np.int64), allocate(tags)


class Scorer:
    """Keeps the cached rows and the tags' factors up to date for `score`."""

    def __init__(
        self, threads: Threads, radius: int, specificity: float, with_popular: bool, megabytes: float = np.inf
    ) -> None:
        self.neighbourhoods, self.radius = Neighbourhoods(threads, ROWS, megabytes), radius
        self.drift_floor: float = 4 * _LIFT_FLOOR * _RARITY_FLOOR**-specificity  # See `greatest_move`.
        self._specificity, self._with_popular = specificity, with_popular
        self._top_tags, self._version = TopTags(), 0
        self._terms = PerThread(_terms)

    @property
    def model(self) -> Model:
        return Model(self.neighbourhoods.matrix, self.radius, *self._statistics, _RARITY_FLOOR**-self._specificity)

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> Held:
        """Returns the rows that T had for `tags_changed`."""
        network, moved, self._version = context.network, context.version != self._version, context.version
        tagged = max(1, int(np.count_nonzero(network.tags.size))) if moved else 0
        before = self.neighbourhoods.invalidate(network, delta, self._factors(network, tagged) if moved else None)
        self._terms.grow(len(self.neighbourhoods.matrix.tags), len(network.idf))
        if moved:
            self._choose_popular(context, tagged)
        return before

    def prepare(self, context: RankingContext, users: Array) -> Model:
        """What `score` needs for these users. Call it from one thread."""
        for hops in range(2, self.radius + 1):
            self.neighbourhoods.prepare(context.network, users, hops)
        return self.model

    def greatest_move(self, before: Array, after: Array) -> float:
        """No ln(score + drift_floor) moves by more when these values of π do, and all other terms stay.

        `lift` and the last factor move by at most specificity / (π + 0.001) + 1 / (π + 0.01) of the score for each unit
        of π. The term 4 · π adds at most 2 / (π + 0.01) of the score, or of the floor where the evidence is slight.
        """
        rarity, lift = (np.log((after + floor) / (before + floor)) for floor in (_RARITY_FLOOR, _LIFT_FLOOR))
        return float(np.abs(self._specificity * rarity + 3 * lift).max(initial=0))

    def scratch(self, thread: int) -> Scratch:
        return Scratch(self.neighbourhoods.scratch[thread], *self._terms[thread])

    def _factors(self, network: Network, tagged: int) -> Array:
        tags = np.flatnonzero(network.idf)
        factors, shares = np.zeros(len(network.idf)), network.holders[tags] / tagged
        factors[tags] = (shares + _RARITY_FLOOR) ** -self._specificity / (shares + _LIFT_FLOOR)
        return factors

    def _choose_popular(self, context: RankingContext, tagged: int) -> None:
        network = context.network
        matrix, top = self.neighbourhoods.matrix, self._top_tags.top(context, _MOST_POPULAR).tags
        least = network.holders[top[:_ALWAYS_COMMON]].min(initial=int(np.ceil(np.sqrt(tagged))))
        popularity, others = network.holders[matrix.tags] / tagged, matrix.factors > 0
        popular = matrix.column_of[top[(network.holders[top] >= least) & self._with_popular]]
        others[popular] = False
        self._statistics = popularity, float(least / tagged), popular, float(popularity[others].max(initial=0))


@kernel
def score(network: Network, model: Model, user: int, wanted: int, scratch: Scratch) -> int:
    """Put the user's candidates with their scores in `scratch.propagation.found`. Returns their number.

    Unless `wanted` is 0, it may keep only the best, but at least so many. Most are reached by one faint path, and can
    be passed over without fetching anything about them from memory.
    """
    (sums, touched), found, column_of = scratch.propagation.vector, scratch.propagation.found, model.matrix.column_of
    size, own_size = _add_network(network, model, user, scratch.propagation), add_own(network, model, user, scratch)
    m, count, likeliest = own_count(network, user), 0, (model.popular, scratch.own.touched[:own_size])
    for tag in row(network.own, user):  # Step 3 would drop these, but only after they had taken the best places.
        sums[column_of[tag]] = _DONE
    for columns in likeliest:
        for column in columns:
            if sums[column] > 0 or (sums[column] == 0 and model.popularity[column] >= model.least_common):
                count = _append(model, column, sums[column], m, scratch, count)
                sums[column] = _DONE
    bar = max(0.0, bar_for(found.scores[:count], wanted, 2 * wanted)) * (1 - _MARGIN) if wanted else 0.0
    least, count = max(0.0, bar / model.most_gain - POPULARITY * model.most_popularity), to_front(found, count, bar)
    for column in touched[:size]:
        reach, sums[column] = sums[column], 0.0
        if reach > least and _append(model, column, reach, m, scratch, count) > count:
            count += found.scores[count] >= bar
    for columns in likeliest:
        for column in columns:
            sums[column] = 0.0
    for tag in row(network.own, user):
        sums[column_of[tag]] = 0.0
    return count


@inlined
def _append(model: Model, column: np.uint32, reach: float, m: int, scratch: Scratch, count: int) -> int:
    """Score a column, and add it to the `count` that have been found, if it may be suggested."""
    value = value_of(reach, scratch.own.sums[column], m, model.popularity[column], model.matrix.factors[column])
    found, scratch.reach[column] = scratch.propagation.found, reach
    found.tags[np.uint64(count)], found.scores[np.uint64(count)] = model.matrix.tags[column], value
    return count + int(value > 0)


@kernel
def value_of(reach: float, together: float, m: int, popularity: float, factor: float) -> float:
    """The score, from k^¾ · near + 20 · far and from m · own."""
    return (reach + weight_of_own(m) * together + POPULARITY * popularity) * gain_of(together, m, popularity, factor)


@kernel
def gain_of(together: float, m: int, popularity: float, factor: float) -> float:
    """lift · (π + 0.001)^−specificity"""
    return ((together + popularity) * (1 / (m + 1)) + _LIFT_FLOOR) * factor


@kernel
def add_own(network: Network, model: Model, user: int, scratch: Scratch) -> int:
    """Sum m · own in `scratch.own`. Returns its size."""
    size = 0
    for tag in row(network.own, user):
        share = weight_of_pairs(network, tag)
        for pair in cooccurring(network, tag):
            size = add(scratch.own, size, model.matrix.column_of[pair["tag"]], pair["count"] * share)
    scratch.own_size[0] = size
    return size


@kernel
def release(scratch: Scratch) -> None:
    for column in scratch.own.touched[: scratch.own_size[0]]:
        scratch.own.sums[column] = 0.0


@kernel
def _add_network(network: Network, model: Model, user: int, scratch: Propagation) -> int:
    """Sum k^¾ · near + 20 · far in the empty vector. Radius 1 has no `far`, and radius 3 adds the followees'."""
    (followees, shares), matrix = first_hop(network, user), model.matrix
    blocks, size = has_blocks(network.blocks, user), 0
    if blocks:
        mark_paths(network, user, scratch, True)
    if model.radius > 1:
        size = add_two_hops(network, matrix, (followees, shares), FAR, blocks, scratch, size)
    size = queue_hop(matrix, (followees, shares), weight_of_near(network, user), False, scratch, size)
    for index in range(len(followees) if model.radius == 3 else 0):
        hop = hop_from(network, followees[index])
        size = add_two_hops(network, matrix, hop, FAR * share_at(shares, index), blocks, scratch, size)
    if blocks:
        mark_paths(network, user, scratch, False)
    return add_queued(matrix, scratch, size)


@kernel
def weight_of_near(network: Network, user: int) -> float:
    """What (PS)[u] is multiplied by."""
    (followees, shares), k, total = first_hop(network, user), 0, 0.0
    for index in range(len(followees)):
        share = share_at(shares, index)
        tagged = (network.tags.size[followees[index]] > 0) & (share > 0)
        k, total = k + tagged, total + tagged * share
    return np.sqrt(k * np.sqrt(k)) / total if k else 0.0


@kernel
def weight_of_own(m: int) -> float:
    """What m · own is multiplied by."""
    return float(_OWN / np.sqrt(max(1, m)))


@kernel
def weight_of_pairs(network: Network, tag: int) -> float:
    """What c(tag,·) is multiplied by in m · own."""
    return float(1 / (network.holders[tag] + _UNSEEN_HOLDERS))


@kernel
def own_count(network: Network, user: int) -> int:
    m = 0
    for tag in row(network.own, user):
        m += network.idf[tag] > 0
    return m


@inlined
def cooccurring(network: Network, tag: int) -> Array:
    """The tag's counts from the least power of two that leaves at most 64. None, if it may not be suggested."""
    pairs = row(network.cooccurrence, tag)
    size = len(pairs) if network.idf[tag] > 0 else 0
    if size > _MOST_COOCCURRING:
        # The row is in bands of counts, so this drops the band of the first pair that does not fit.
        size, floor = _MOST_COOCCURRING, 1
        while floor <= pairs[_MOST_COOCCURRING]["count"]:
            floor *= 2
        while size and pairs[size - 1]["count"] < floor:
            size -= 1
    return pairs[:size]
