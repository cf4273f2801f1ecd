"""Step 1, homophily: s(u,·) = (T + PT + … + PʳT)[u,·] · idf.

G = T + PT is cached for each user whom someone follows, which makes radius 2 a single pass over the followees.
A stale row of G is computed anew, never patched, so rounding does not pile up. It leaves out the tags that may
not be suggested, which are most of the vocabulary.
"""

from typing import NamedTuple

import numpy as np

from tagtide.compiled import Array, Threads, kernel
from tagtide.models.selection import Scored
from tagtide.state.graph import Movement, Network
from tagtide.state.ragged import ID, Ragged, Rows, blank, grown, row, summon, take

WEIGHTED_TAG = np.dtype([("tag", np.uint32), ("weight", np.float64)])


class Accumulator(NamedTuple):
    """A sparse vector over tags, being summed."""

    sums: Array  # By tag; all zero between uses.
    touched: Array


def accumulator(tags: int) -> Accumulator:
    return Accumulator(np.zeros(tags), np.zeros(tags + 1, np.uint32))


class Neighbourhoods:
    """The cache of G."""

    def __init__(self, threads: Threads) -> None:
        self.rows = Rows(WEIGHTED_TAG)
        self._fresh = np.zeros(0, bool)
        self._threads = threads

    def notice(self, network: Network, movement: Movement) -> None:
        self.rows.grow(len(network.tags.size))
        self._fresh = grown(self._fresh, len(network.tags.size))
        for users in (movement.rewired, movement.retagged, take(network.followers, movement.retagged).data):
            self._fresh[users] = False

    def prepare(self, network: Network, users: Array, radius: int, accumulators: list[Accumulator]) -> None:
        """Compute the stale rows that these users' scores will read."""
        if radius < 2:
            return
        if radius == 3:
            users = np.unique(take(network.followees, users).data)
        stale = np.empty((2, min(network.followees.size[users].sum(), len(self._fresh))), ID)
        count = _claim_stale(network, users, self._fresh, stale)
        owners, most = stale[0, :count], stale[1, :count]

        def compute(thread: int, piece: slice) -> tuple[Array, Ragged]:
            rows = blank(most[piece], WEIGHTED_TAG)
            _neighbourhoods(network, owners[piece], accumulators[thread], rows)
            return owners[piece], rows

        for piece_owners, rows in self._threads.run(compute, count, smallest=256):
            self.rows.replace(piece_owners, rows)


@kernel
def _claim_stale(network: Network, users: Array, fresh: Array, stale: Array) -> int:
    """List the users' followees whose rows are stale, each with a bound on its row's size, and mark them fresh."""
    count = 0
    for user in users:
        for followee in row(network.followees, user):
            if not fresh[followee]:
                fresh[followee] = True
                most = np.int64(network.tags.size[followee])
                for other in row(network.followees, followee):
                    most += network.tags.size[other]
                stale[0, count], stale[1, count] = followee, min(most, len(network.idf))
                count += 1
    return count


@kernel
def _neighbourhoods(network: Network, users: Array, vector: Accumulator, out: Ragged) -> None:
    """G[u] = T[u] + Σ P[u,v] · T[v]"""
    end = 0
    for position in range(len(users)):
        size = add_one_hop(network, users[position], vector, add_tags(network.tags, users[position], 1.0, vector, 0))
        out.start[position] = end
        for tag in vector.touched[:size]:
            out.data[end]["tag"], out.data[end]["weight"] = tag, vector.sums[tag]
            vector.sums[tag] = 0.0
            end += network.idf[tag] > 0
        out.size[position] = end - out.start[position]


@kernel
def add_tags(tags: Ragged, user: int, influence: float, vector: Accumulator, size: int) -> int:
    """Add influence · T[user] to a vector that has `size` tags. Returns its new size."""
    held = row(tags, user)
    for tag in held[: len(held) if influence > 0 else 0]:
        size = add(vector, size, np.uint32(tag), influence / len(held))
    return size


@kernel
def add_one_hop(network: Network, user: int, vector: Accumulator, size: int) -> int:
    """Add (PT)[user]."""
    followees, shares = row(network.followees, user), row(network.shares, user)
    summon(network.tags, followees)
    for index in range(len(followees)):
        size = add_tags(network.tags, followees[index], shares[index], vector, size)
    return size


@kernel
def _add_two_hops(network: Network, cache: Ragged, user: int, influence: float, vector: Accumulator, size: int) -> int:
    """Add influence · (T + PG)[user]."""
    size = add_tags(network.tags, user, influence, vector, size)
    followees, shares = row(network.followees, user), row(network.shares, user)
    summon(cache, followees)
    for index in range(len(followees)):
        share = influence * shares[index]
        if share > 0:
            for entry in row(cache, followees[index]):
                size = add(vector, size, entry["tag"], share * entry["weight"])
    return size


@kernel
def add(vector: Accumulator, size: int, tag: np.uint32, amount: float) -> int:
    # The tag is always written and only sometimes kept: a branch here would be mispredicted half the time.
    before = vector.sums[tag]
    vector.touched[np.uint64(size)] = tag
    vector.sums[tag] = before + amount
    return size + int(before == 0.0)


@kernel
def propagate(network: Network, cache: Ragged, user: int, radius: int, vector: Accumulator) -> int:
    """Sum the tags within `radius` hops of the user, before idf, in an empty vector. Returns its size."""
    if radius == 2:
        return _add_two_hops(network, cache, user, 1.0, vector, 0)
    size = add_tags(network.tags, user, 1.0, vector, 0)
    if radius == 1:
        return add_one_hop(network, user, vector, size)
    followees, shares = row(network.followees, user), row(network.shares, user)
    for index in range(len(followees)):
        size = _add_two_hops(network, cache, followees[index], shares[index], vector, size)
    return size


@kernel
def drain(vector: Accumulator, size: int, factors: Array, out: Scored) -> int:
    """Empty the vector into `out`, each sum times its tag's factor, keeping the positive. Returns their number."""
    count = 0
    for tag in vector.touched[:size]:
        score = vector.sums[tag] * factors[tag]
        vector.sums[tag] = 0.0
        out.tags[np.uint64(count)], out.scores[np.uint64(count)] = tag, score
        count += score > 0
    return count
