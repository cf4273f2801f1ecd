"""Whose lists by `blend` a batch may have changed.

A list stands while the accounts on it keep their scores and no other account reaches its last place. So each change is
narrowed down to pairs of a user and an account, first by an upper bound of z, and then by z itself.
"""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel, prefetch
from tagtide.arrays.pairs import is_among, pairs_of, rows_of
from tagtide.arrays.ragged import ID, Ragged, cheapest, distinct, grown, prefetch_bounds, prefetch_row, row, take
from tagtide.models.accounts.blend import (
    BY_LINK,
    FLOOR,
    HALFWAY,
    INTERACTED,
    POPULARITY,
    Blend,
    dilution,
    most_interests,
)
from tagtide.models.accounts.features import AccountFeatures, AccountGraph
from tagtide.state.graph.blocks import first_hop
from tagtide.state.graph.recency import SORTS
from tagtide.state.graph.social_graph import GraphDelta

_MOST_ACCOUNTS = 16_384  # A batch that changes more is left to a sweep.
# What a batch may cost for every _BUDGETED users in it. Beyond these a sweep begins, users are queued, and deferred.
_MOST_PATHS, _MOST_FOLLOWERS, _MOST_PAIRS = 500_000, 20_000, 4096
_BUDGETED = 256
_MOST_GAINED = 4  # Followees of one tie. To score more takes as long as a refresh.
_ROUNDING = 1e-6  # Of a published score.
_SUMMING = 1e-3  # The most that sums in single precision fall short.
_ALL_FOLLOWERS = -1
_PREFETCHED = 64  # Of a row.
_NOBODY, _NO_PAIRS = np.zeros(0, ID), np.zeros(0, np.int64)
_BOUNDS = np.dtype(
    [
        ("last", np.float32),  # z of the last place: 0 if it is free or unknown, and infinite once the user is queued.
        ("interests", np.float32),  # The highest that the term can be.
        ("lightest", np.float32),  # √P of a tie, as is the next.
        ("heaviest", np.float32),
        ("heavier", np.uint64),  # A Bloom filter of the ties that are not the lightest.
        ("evidence", np.float32),  # A bound of one account's terms, but for `popular`. 0 between accounts.
        ("tie", ID),  # The last through which a path came, or _ALL_FOLLOWERS for a user who follows nobody.
    ]
)


class Screened(NamedTuple):
    """Users, by how soon their lists are due. All other lists stand, unless there is a sweep."""

    near: Array  # Their lists may well have changed.
    wide: Array  # The same, but by a change that reaches too many to screen them.
    unlikely: Array
    sweep: bool


class _Adjacency(NamedTuple):
    """The rows that lead from an account to the users for whom it is a candidate."""

    followers: Ragged
    silent_followers: Ragged
    followees: Ragged
    links: Ragged  # Of `Recency`.
    approached_by: Ragged  # All who have interacted with it or answered about it.


class Screen:
    """Keeps each user's last place. `listed` is, by user, the accounts of their last list."""

    def __init__(self, accounts: AccountFeatures) -> None:
        self._accounts, self._graph = accounts, accounts.graph
        self._bounds = np.zeros(0, _BOUNDS)

    def remember(self, users: Array, last_scores: Array) -> None:
        """The users have just been ranked."""
        scores, accounts = last_scores * (1 - _ROUNDING), self._accounts
        self._bounds["last"][users] = HALFWAY * scores / (1 - scores)
        _describe(accounts.network, accounts.priors.categorised, users.astype(ID, copy=False), self._bounds)

    def outdated(self, blend: Blend, delta: GraphDelta, listed: Array) -> Screened:
        """After each `AccountFeatures.invalidate` that has changed anything."""
        self._bounds = grown(self._bounds, self._graph.tables.users.count)
        changes, last = self._accounts.priors.outdated, self._bounds["last"]
        if len(changes.accounts) > _MOST_ACCOUNTS:
            return Screened(_NOBODY, _NOBODY, _NOBODY, sweep=True)
        last[changes.users], budgets = np.inf, 1 + min(len(changes.users), _MOST_ACCOUNTS) // _BUDGETED
        follows, links = self._graph.follows, self._accounts.priors.recency.links
        relations = follows.backward, follows.unseen.backward, follows.forward, links
        edges = _Adjacency._make(rows.view for rows in (*relations, self._accounts.interactions.targets.backward))
        backed, unscreened, unlikely, offered = _through_ties(edges, delta, listed, budgets * _MOST_FOLLOWERS)
        last[backed] = np.inf
        promising, too_wide = self._as_candidates(edges, changes.accounts, changes.weights, budgets * _MOST_PATHS)
        pairs = np.concatenate([changes.contacts, offered, promising])
        pairs = pairs[last[pairs >> 32] < np.inf]
        users, accounts = (pairs >> 32).astype(ID), pairs.astype(ID)
        moved = (listed[users] == accounts[:, None]).any(axis=1)
        scored, unscored = np.split(np.flatnonzero(~moved), [budgets * _MOST_PAIRS])
        if len(scored):
            z = blend.z_of(users[scored], accounts[scored])
            moved[scored] = (z > 0) & (z >= last[users[scored]])
            unlikely = np.concatenate([unlikely, users[unscored]])
        last[users[moved]] = np.inf
        choosers = edges.followers, edges.silent_followers, edges.approached_by  # Who like an account's category.
        wide = distinct(unscreened, *(take(rows, changes.refiled).data for rows in choosers))
        return Screened(distinct(changes.users, backed, users[moved]), wide, unlikely, changes.everyone or too_wide)

    def _as_candidates(self, edges: _Adjacency, accounts: Array, weights: Array, budget: int) -> tuple[Array, bool]:
        """Pairs of a user and one of the accounts that was or may be on their list, and whether any is left out.

        The accounts that reach the fewest come first.
        """
        if not len(accounts):
            return _NO_PAIRS, False
        direct = _width(accounts, *edges)
        chosen = np.flatnonzero(cheapest(direct, budget))
        ties = take(edges.followers, accounts[chosen])
        onward = _width(ties.data, edges.followers, edges.silent_followers, edges.followees)
        paths = direct[chosen] + np.bincount(np.repeat(np.arange(len(chosen)), ties.size), onward, len(chosen))
        narrow = np.argsort(paths)[: np.count_nonzero(cheapest(paths, budget))]
        some, pairs = accounts[chosen[narrow]], np.empty(int(paths[narrow].sum()), np.int64)
        floors = FLOOR + POPULARITY * self._accounts.priors.share[some]
        count = _promising(edges, self._bounds, some, floors, weights[chosen[narrow]], pairs)
        return pairs[:count], len(some) < len(accounts)


def _through_ties(
    edges: _Adjacency, delta: GraphDelta, listed: Array, budget: int
) -> tuple[Array, Array, Array, Array]:
    """For the users with a tie whose followees have changed, which makes each path through it weaker or stronger.

    Returns those with such a path to a listed account; those who are too many; those for whom the paths to other
    accounts may be stronger; and pairs of a user and an account to which there may be a new path.
    """
    ties = distinct(delta.followees_gained, delta.followees_lost)
    if not len(ties):
        return _NOBODY, _NOBODY, _NOBODY, _NO_PAIRS
    narrow = cheapest(_width(ties, edges.followers, edges.silent_followers, edges.followees), budget)
    unscreened, ties = _NOBODY if narrow.all() else _tied_to(edges, ties[~narrow]).astype(ID), ties[narrow]
    tied, onward = _tied_to(edges, ties), take(edges.followees, ties)
    users, places, paths = tied.astype(ID), tied >> 32, pairs_of(onward, onward.data)
    lost, theirs = is_among(ties, delta.followees_lost)[places], listed[users]
    backs = is_among(places[:, None] << 32 | theirs, paths) | lost[:, None] & is_among(theirs, delta.followers_changed)
    new = is_among(onward.data, delta.followers_changed) & is_among(ties, delta.followees_gained)[paths >> 32]
    gained = rows_of(paths[new], len(ties))
    backed = backs.any(axis=1) | (gained.size[places] > _MOST_GAINED)
    offers = take(gained, places[~backed])
    offered = np.repeat(users[~backed].astype(np.int64) << 32, offers.size) | offers.data
    return users[backed], unscreened, users[lost & ~backed], offered


def _tied_to(edges: _Adjacency, ties: Array) -> Array:
    """Pairs of a tie's position and a user who follows them, or who follows nobody and is followed by them."""
    followed, *followers = (take(rows, ties) for rows in (edges.followees, edges.followers, edges.silent_followers))
    alone = pairs_of(followed, followed.data)[edges.followees.size[followed.data] == 0]
    return np.concatenate([alone, *(pairs_of(rows, rows.data) for rows in followers)])


def _width(users: Array, *relations: Ragged) -> Array:
    return np.asarray(sum(rows.size[users] for rows in relations))


@kernel
def _describe(network: AccountGraph, categorised: bool, users: Array, bounds: Array) -> None:
    for user in users:
        own, alone = bounds[user], network.followees.size[user] == 0
        heaviest = 1 / max(1, network.followers.size[user]) if alone else 0.0
        (followees, shares), heavier = first_hop(network, user), np.uint64(0)
        lightest = shares[-1] if len(shares) else heaviest
        for index in range(len(shares)):
            heaviest = max(heaviest, shares[index])
            heavier |= _bit(followees[index]) * np.uint64(shares[index] > lightest)
        own["lightest"], own["heaviest"], own["heavier"] = np.sqrt(lightest), np.sqrt(heaviest), heavier
        own["interests"] = most_interests(network, categorised, user)
        own["tie"] = _ALL_FOLLOWERS if alone else 0


@kernel
def _promising(edges: _Adjacency, bounds: Array, accounts: Array, floors: Array, weights: Array, pairs: Array) -> int:
    """Pair each account with the users for whom a bound of its z reaches the last place. Returns how many."""
    count = 0
    for position in range(len(accounts)):
        for user in pairs[count : _push(edges, bounds, accounts[position], pairs, count)]:
            own = bounds[user]
            most = (floors[position] + own["evidence"]) * weights[position] * own["interests"]
            if own["evidence"] > 0 and most * (1 + _SUMMING) >= own["last"]:
                pairs[count] = user << 32 | accounts[position]
                count += 1
            own["evidence"] = 0
    return count


@kernel
def _push(edges: _Adjacency, bounds: Array, account: int, reached: Array, count: int) -> int:
    """Leave the account's `evidence` with each user, who joins the `count` in `reached`. Returns the new count."""
    ties = row(edges.followers, account)
    for rows in (edges.followers, edges.followees):
        prefetch_bounds(rows, ties)
        prefetch_row(rows, ties)
    for index in range(len(ties)):
        tie, strength = ties[index], 1 / dilution(edges.followees.size[ties[index]])
        for rows in (edges.followers, edges.followees):
            for user in row(rows, ties[min(index + 1, len(ties) - 1)])[:_PREFETCHED]:
                prefetch(bounds, user)
        for rows in (edges.followers, edges.silent_followers):
            for user in row(rows, tie):
                count = _add(bounds, reached, count, user, _attention(bounds[user], tie) * strength)
                bounds[user]["tie"] = tie
        for user in row(edges.followees, tie):  # A mutual tie counts twice.
            if bounds[user]["tie"] == tie or bounds[user]["tie"] == _ALL_FOLLOWERS:
                count = _add(bounds, reached, count, user, _attention(bounds[user], tie) * strength)
    for user in row(edges.followees, account):
        count = _add(bounds, reached, count, user, 1 / (1 + edges.followees.size[user]))
    for link in row(edges.links, account):
        count = _add(bounds, reached, count, link // SORTS, BY_LINK[link % SORTS])
    for user in row(edges.approached_by, account):
        count = _add(bounds, reached, count, user, INTERACTED)
    for tie in ties:  # They follow the account already.
        bounds[tie]["evidence"] = 0
    return count


@inlined
def _bit(tie: int) -> np.uint64:
    return np.uint64(1) << np.uint64(tie & 63)


@inlined
def _attention(own: np.void, tie: int) -> float:
    """At least √P of the tie."""
    return float(own["heaviest"] if own["heavier"] & _bit(tie) else own["lightest"])


@inlined
def _add(bounds: Array, reached: Array, count: int, user: int, evidence: float) -> int:
    before, reached[count] = bounds[user]["evidence"], user
    bounds[user]["evidence"] = before + evidence
    return count + int(before == 0)
