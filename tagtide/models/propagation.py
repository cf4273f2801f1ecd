"""Step 1, homophily: s(u,·) = (T + PT + … + PʳT)[u,·] · idf.

G = T + PT is cached for each user whom someone follows, which makes radius 2 a single pass over the followees.
A stale row of G is computed anew, never patched, so rounding does not pile up. It leaves out the tags that may
not be suggested, which are most of the vocabulary.
"""

from threading import Lock
from typing import NamedTuple

import numpy as np

from tagtide.compiled import Array, Threads, kernel
from tagtide.models.selection import Scored
from tagtide.state.graph import Movement, Network
from tagtide.state.ragged import ID, Ragged, Rows, grown, packed, row, summon, summon_bounds, summon_whole, take

WEIGHTED_TAG = np.dtype([("tag", np.uint32), ("weight", np.float64)])
_ROWS_AHEAD = 3
_BATCH = 2**16  # Entries of G that are computed before they are stored: few enough to stay in the processor's cache.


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
        self._storing = Lock()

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
        stale = np.empty(min(network.followees.size[users].sum(), len(self._fresh)), ID)
        stale = np.sort(stale[: _claim_stale(network.followees, users, self._fresh, stale)])

        def compute(thread: int, piece: slice) -> None:
            owners, room = stale[piece], np.empty(_BATCH + len(network.idf), WEIGHTED_TAG)
            while len(owners):
                sizes = np.empty(len(owners), ID)
                count = _neighbourhoods(network, owners, accumulators[thread], sizes, room)
                with self._storing:
                    self.rows.replace(owners[:count], packed(sizes[:count], room))
                owners = owners[count:]

        self._threads.run(compute, len(stale), smallest=256)


@kernel
def _claim_stale(followees: Ragged, users: Array, fresh: Array, stale: Array) -> int:
    """List the users' followees whose rows are stale, and mark them fresh."""
    count = 0
    for position in range(len(users)):
        summon_whole(followees, users[min(position + _ROWS_AHEAD, len(users) - 1)])
        for followee in row(followees, users[position]):
            if not fresh[followee]:
                fresh[followee], stale[count] = True, followee
                count += 1
    return count


@kernel
def _neighbourhoods(network: Network, users: Array, vector: Accumulator, sizes: Array, out: Array) -> int:
    """G[u] = T[u] + Σ P[u,v] · T[v], row after row until `out` holds a batch. Returns how many rows that is."""
    end, last = 0, len(users) - 1
    for position in range(len(users)):
        # Each of these needs what the one before has fetched.
        summon_whole(network.followees, users[min(position + 3, last)])
        summon_whole(network.shares, users[min(position + 3, last)])
        summon_bounds(network.tags, row(network.followees, users[min(position + 2, last)]))
        summon(network.tags, row(network.followees, users[min(position + 1, last)]))
        size = add_one_hop(network, users[position], vector, add_tags(network.tags, users[position], 1.0, vector, 0))
        start = end
        for tag in vector.touched[:size]:
            out[end]["tag"], out[end]["weight"] = tag, vector.sums[tag]
            vector.sums[tag] = 0.0
            end += network.idf[tag] > 0
        sizes[position] = end - start
        if end >= _BATCH:
            return position + 1
    return len(users)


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
        if index + _ROWS_AHEAD < len(followees):
            summon_whole(cache, followees[index + _ROWS_AHEAD])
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
