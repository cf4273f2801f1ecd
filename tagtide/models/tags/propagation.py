"""Propagation along follows, as in LTPA's Step 1: s(u,·) = (T + PT + … + PʳT)[u,·] · idf.

G = T + PT is cached for each user whom someone follows, which makes radius 2 a single pass over the followees.
A stale row of G is computed anew, never patched, so rounding does not pile up. Only the tags that may be suggested have
a column in it. They are a small part of the vocabulary, so a vector over the columns stays in the processor's cache.

Past its budget, the cache keeps the rows of the most-followed. The others are summed wherever they are needed, from
rows of T that lie all over memory. So the ends of those paths are queued, and then fetched together.

`blend` uses the same cache with other `RowWeights`.

G is the same for everyone. The paths that end at someone who is barred from u are taken out as u's scores are summed,
and those through someone whom u has muted are not followed.
"""

from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from tagtide.arrays.accumulator import Accumulator, accumulator, add
from tagtide.arrays.kernels import Array, PerThread, Threads, inlined, kernel, prefetch
from tagtide.arrays.ragged import (
    ID,
    Ragged,
    Rows,
    distinct,
    grown,
    packed,
    prefetch_bounds,
    prefetch_whole,
    row,
    take,
)
from tagtide.arrays.top_k import Scored, allocate
from tagtide.models.tags.held import Held, HeldColumns, add_columns, has_columns, prefetch_columns, tag_count
from tagtide.state.graph.blocks import any_barred, first_hop, has_blocks, mark_barred, mark_muted
from tagtide.state.graph.shares import share_at
from tagtide.state.graph.social_graph import GraphDelta, Network, all_followers

_CELL = np.dtype([("column", np.uint32), ("weight", np.float64)])
_ROWS_AHEAD, _ENDS_AHEAD = 3, 32
_MOST_QUEUED = 1024  # Ends of paths, before they are added. Up to as many again can join them.
_REFILLED = 0.9  # The share of its budget that the cache keeps when it has outgrown it.
_BATCH = 2**16  # Cells of G that are computed before they are stored: few enough to stay in the processor's cache.
Hop = tuple[Array, Array]  # Someone's followees, and their row of shares.


class RowWeights(NamedTuple):
    """G[v] = own · T[v] + confidence(v) · (PT)[v], where T[v,t] = 1 / divisor if v holds t. The defaults are LTPA's."""

    own: float = 1.0
    base: float = 0.0
    per_tag: float = 1.0
    unseen_followees: float = 0.0

    def divisor(self, tags: Any) -> Any:
        return self.base + self.per_tag * tags

    def confidence(self, followees: Any) -> Any:
        return followees / np.maximum(1.0, followees + self.unseen_followees)


_divisor, confidence_in = inlined(RowWeights.divisor), inlined(RowWeights.confidence)
LTPA_ROWS = RowWeights()


class Matrix(NamedTuple):
    """T and G, and what their columns stand for."""

    weights: RowWeights
    held: Held  # T.
    rows: Ragged  # G. Empty where they are not cached.
    partial: bool  # Whether the budget has left any out.
    column_of: Array  # By tag, or 0.
    tags: Array  # By column, as are the factors.
    factors: Array


class Propagation(NamedTuple):
    """One thread's scratch space. All but `found` is zero between users."""

    vector: Accumulator
    found: Scored  # The result: every tag with s > 0, in no order.
    barred: Array  # By user, while one with blocks is ranked.
    muted: Array  # Those of the barred whom that user has muted.
    ends: Scored  # Not tags but the users at whom queued paths end, each with its influence.
    queued: Array  # One number: how many of those there are.


def _propagation(users: int, columns: int) -> Propagation:
    barred, muted = np.zeros((2, users), bool)
    ends = allocate(2 * _MOST_QUEUED), np.zeros(1, np.int64)
    return Propagation(accumulator(columns), allocate(columns + 1), barred, muted, *ends)


class Neighbourhoods:
    """The cache of G."""

    def __init__(self, threads: Threads, weights: RowWeights = LTPA_ROWS, megabytes: float = np.inf) -> None:
        self._weights, self._held, self._rows = weights, HeldColumns(), Rows(_CELL)
        self._fresh = np.zeros(0, bool)  # Also a row that is not worth caching.
        self._cells, self._budget, self._least_followers = 0, megabytes * 2**20 / _CELL.itemsize, 0
        self._column_of, self._tags, self._factors = np.zeros(0, np.uint32), np.zeros(1, ID), np.zeros(1)
        self._threads, self._prepared = threads, False
        self._storing = Lock()
        self.scratch = PerThread(_propagation)

    @property
    def matrix(self) -> Matrix:
        columns = self._column_of, self._tags, self._factors
        return Matrix(self._weights, self._held.view, self._rows.view, self._least_followers > 0, *columns)

    def invalidate(self, network: Network, delta: GraphDelta, factors: Array | None) -> Held:
        """Returns the rows that T had for `tags_changed`.

        `factors` has each tag's, such as its idf, if any has changed. The holders of one that was 0 must be in
        `tags_changed`.
        """
        retagged = delta.tags_changed if len(self._fresh) else np.flatnonzero(network.tags.size).astype(ID)
        self._held.grow(len(network.tags.size))
        self._rows.grow(len(network.tags.size))
        self._fresh = grown(self._fresh, len(network.tags.size))
        self._column_of = grown(self._column_of, len(network.idf))
        if factors is not None:
            self._weigh(factors)
        self.scratch.grow(len(self._fresh), len(self._tags))
        if self._prepared:
            for users in (delta.edges_changed, delta.tags_changed, all_followers(network, delta.tags_changed)):
                self._fresh[users] = False
        before = self._held.copy(delta.tags_changed)
        self._held.read(network.tags, self._column_of, retagged)
        return before

    def prepare(self, network: Network, users: Array, radius: int) -> None:
        """Compute the stale rows that these users' scores will read."""
        if radius < 2:
            return
        if radius == 3:
            users = distinct(take(network.followees, users).data)
        stale, self._prepared = np.empty(min(network.followees.size[users].sum(), len(self._fresh)), ID), True
        self._compute(network, np.sort(stale[: _claim_stale(network.followees, users, self._fresh, stale)]))

    def _weigh(self, factors: Array) -> None:
        new = np.flatnonzero((factors > 0) & (self._column_of[: len(factors)] == 0))
        self._column_of[new] = len(self._tags) + np.arange(len(new))
        self._tags = np.concatenate([self._tags, new], dtype=ID)
        self._factors = factors[self._tags]

    def _compute(self, network: Network, stale: Array) -> None:
        if self._least_followers:
            worth = network.followers.size[stale] >= self._least_followers
            self._evict(stale[~worth & (self._rows.size[stale] > 0)])
            stale = stale[worth]
        matrix, before = self.matrix, int(self._rows.size[stale].sum())

        def compute(thread: int, piece: slice) -> None:
            owners, room = stale[piece], np.empty(_BATCH + len(matrix.tags), _CELL)
            while len(owners):
                sizes = np.empty(len(owners), ID)
                count = _neighbourhoods(network, matrix, owners, self.scratch[thread], sizes, room)
                with self._storing:
                    self._rows.replace(owners[:count], packed(sizes[:count], room))
                owners = owners[count:]

        self._threads.run(compute, len(stale), smallest=256)
        self._cells += int(self._rows.size[stale].sum()) - before
        if self._cells > self._budget:
            self._raise_the_bar(network.followers.size)

    def _raise_the_bar(self, followers: Array) -> None:
        users = np.flatnonzero(self._rows.size)
        cells = np.bincount(followers[users], self._rows.size[users])
        self._least_followers = int(np.searchsorted(cells.cumsum(), self._cells - _REFILLED * self._budget)) + 1
        self._evict(users[followers[users] < self._least_followers])

    def _evict(self, users: Array) -> None:
        self._cells -= int(self._rows.size[users].sum())
        self._rows.free(users)


@kernel
def _claim_stale(followees: Ragged, users: Array, fresh: Array, stale: Array) -> int:
    """List the users' followees whose rows are stale, and mark them fresh."""
    count = 0
    for position in range(len(users)):
        prefetch_whole(followees, users[min(position + _ROWS_AHEAD, len(users) - 1)])
        for followee in row(followees, users[position]):
            if not fresh[followee]:
                fresh[followee], stale[count] = True, followee
                count += 1
    return count


@kernel
def _neighbourhoods(
    network: Network, matrix: Matrix, users: Array, scratch: Propagation, sizes: Array, out: Array
) -> int:
    """G[u] = T[u] + Σ P[u,v] · T[v], row after row until `out` holds a batch. Returns how many rows that is."""
    vector, end, last = scratch.vector, 0, len(users) - 1
    for position in range(len(users)):
        prefetch_hop(network, users[min(position + 2, last)])
        for followee in row(network.followees, users[min(position + 1, last)])[:64]:
            prefetch_columns(matrix.held, followee)
        user, start = users[position], end
        for column in vector.touched[: one_hop(matrix, user, hop_from(network, user), scratch)]:
            out[end]["column"], out[end]["weight"] = column, vector.sums[column]
            vector.sums[column] = 0.0
            end += 1
        sizes[position] = end - start
        if end >= _BATCH:
            return position + 1
    return len(users)


@inlined
def add_tags(held: Held, user: int, weights: RowWeights, influence: float, vector: Accumulator, size: int) -> int:
    """Add influence · T[user] to a vector that has `size` columns. Returns its new size."""
    amount = influence / _divisor(weights, max(1, tag_count(held, user)))
    return add_columns(held, user, amount, vector, size) if amount > 0 else size


@kernel
def queue_hop(matrix: Matrix, hop: Hop, influence: float, blocks: bool, scratch: Propagation, size: int) -> int:
    """Have influence · Σ share · T[followee] added, at the latest by `add_queued`. With `blocks`, not the barred."""
    (followees, shares), (users, amounts) = hop, scratch.ends
    for first in range(0, len(followees), _MOST_QUEUED):
        if scratch.queued[0] > _MOST_QUEUED:
            size = add_queued(matrix, scratch, size)
        count = np.uint64(scratch.queued[0])
        for index in range(first, min(first + _MOST_QUEUED, len(followees))):
            users[count], amounts[count] = followees[index], influence * share_at(shares, index)
            if not (blocks and scratch.barred[followees[index]]):
                count += has_columns(matrix.held, followees[index])
        scratch.queued[0] = count
    return size


@kernel
def add_queued(matrix: Matrix, scratch: Propagation, size: int) -> int:
    (users, amounts), count = scratch.ends, scratch.queued[0]
    for user in users[: min(count, _ENDS_AHEAD)]:
        prefetch_columns(matrix.held, user)
    for index in range(count):
        prefetch_columns(matrix.held, users[min(index + _ENDS_AHEAD, count - 1)])
        size = add_tags(matrix.held, users[index], matrix.weights, amounts[index], scratch.vector, size)
    scratch.queued[0] = 0
    return size


@kernel
def _queue_row(
    matrix: Matrix, user: int, hop: Hop, influence: float, blocks: bool, scratch: Propagation, size: int
) -> int:
    """Add or queue influence · G[user], for these followees and shares."""
    weights = matrix.weights
    if weights.own and not (blocks and scratch.barred[user]):
        size = add_tags(matrix.held, user, weights, influence * weights.own, scratch.vector, size)
    return queue_hop(matrix, hop, influence * confidence_in(weights, len(hop[0])), blocks, scratch, size)


@kernel
def one_hop(matrix: Matrix, user: int, hop: Hop, scratch: Propagation) -> int:
    """Sum G[user] in the empty vector."""
    return add_queued(matrix, scratch, _queue_row(matrix, user, hop, 1.0, False, scratch, 0))


@kernel
def add_two_hops(
    network: Network, matrix: Matrix, hop: Hop, influence: float, blocks: bool, scratch: Propagation, size: int
) -> int:
    """Add or queue influence · Σ share · G[followee]. With `blocks`, leave out what `mark_paths` has ruled out."""
    (followees, shares), vector, cached = hop, scratch.vector, matrix.rows.size
    for followee in followees[:64]:
        if cached[followee]:
            prefetch(matrix.rows.data, matrix.rows.start[followee])
        if blocks or not cached[followee]:
            prefetch_hop(network, followee)
    for index in range(len(followees)):
        if index + _ROWS_AHEAD < len(followees) and cached[followees[index + _ROWS_AHEAD]]:
            prefetch_whole(matrix.rows, followees[index + _ROWS_AHEAD])
        followee, share = followees[index], influence * share_at(shares, index)
        if share == 0 or (blocks and scratch.muted[followee]):
            continue
        if cached[followee] and not (blocks and _meets_barred(network, followee, scratch.barred)):
            for cell in row(matrix.rows, followee):
                size = add(vector, size, cell["column"], share * cell["weight"])
        else:
            size = _queue_row(matrix, followee, hop_from(network, followee), share, blocks, scratch, size)
    return size


@inlined
def _meets_barred(network: Network, user: int, barred: Array) -> bool:
    return bool(barred[user]) or any_barred(barred, row(network.followees, user))


@kernel
def prefetch_hop(network: Network, user: int) -> None:
    prefetch_whole(network.followees, user)
    prefetch_whole(network.shares, user)


@kernel
def prefetch_onward(network: Network, matrix: Matrix, user: int) -> None:
    """What `add_two_hops` reads first, for the user who is ranked next."""
    followees = row(network.followees, user)
    prefetch_bounds(matrix.rows, followees)
    if matrix.partial:
        prefetch_bounds(network.followees, followees)
        prefetch_bounds(network.shares, followees)


@inlined
def hop_from(network: Network, user: int) -> Hop:
    """The followees and shares of someone along a path."""
    return row(network.followees, user), row(network.shares, user)


@kernel
def mark_paths(network: Network, user: int, scratch: Propagation, value: bool) -> None:
    """Set the marks of those at whom the user's paths may not end, and of those whom they may not pass."""
    mark_barred(network.blocks, user, scratch.barred, value)
    mark_muted(network.mutes, user, scratch.muted, value)


@kernel
def propagate(network: Network, matrix: Matrix, user: int, radius: int, scratch: Propagation) -> int:
    """Put the tags with s(user,·) > 0 in `scratch.found`. Returns their number."""
    vector, out, blocks = scratch.vector, scratch.found, has_blocks(network.blocks, user)
    if blocks:
        mark_paths(network, user, scratch, True)
    own, size, (followees, shares) = row(network.own, user), 0, first_hop(network, user)
    for tag in own:
        size = add(vector, size, matrix.column_of[tag], 1 / _divisor(matrix.weights, len(own)))
    if radius == 2:
        size = add_two_hops(network, matrix, (followees, shares), 1.0, blocks, scratch, size)
    else:
        size = queue_hop(matrix, (followees, shares), 1.0, False, scratch, size)
    for index in range(len(followees) if radius == 3 else 0):
        hop = hop_from(network, followees[index])
        size = add_two_hops(network, matrix, hop, share_at(shares, index), blocks, scratch, size)
    size = add_queued(matrix, scratch, size)
    if blocks:
        mark_paths(network, user, scratch, False)
    count = 0
    for column in vector.touched[:size]:
        score = vector.sums[column] * matrix.factors[column]
        vector.sums[column] = 0.0
        out.tags[np.uint64(count)], out.scores[np.uint64(count)] = matrix.tags[column], score
        count += score > 0
    return count
