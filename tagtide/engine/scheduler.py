"""Whose list to refresh next.

A user joins the queue of each level of need that they reach, and leaves them all with one refresh. Every level that has
users gets a share of each slice, so the urgent go first and nobody starves. A sweep takes up, as time allows, the users
whose lists have probably not changed, and what changes everyone's scores slightly.
"""

from collections import deque
from collections.abc import Callable
from typing import Protocol

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.ragged import ID, Ragged, distinct, grown, row
from tagtide.state.graph.social_graph import GraphDelta, Network
from tagtide.state.graph.user_ids import Users

DEFERRED, WIDE, FAINT, MODERATE, STRONG, PRIVACY, ACTED = range(1, 8)
_SHARES = {ACTED: 16, PRIVACY: 16, STRONG: 8, MODERATE: 2, FAINT: 12, WIDE: 1}
_CHECKS_EACH = 32  # Lists that a sweep checks for each that it may refresh.
_ACTED_AT_ONCE = 512  # On top of any limit: somebody is waiting for each of these.
_THRESHOLDS = [0.01, 0.1]  # The piled-up influence that makes a need moderate, and strong.
_LEAST = 1e-30  # Influence, so that no sum is 0.
_WIDE_REACH = 10_000  # Lists. Those of a change that reaches more wait apart, so as not to hold up all later changes.
_FOLLOWERS_EACH = 30  # To guess the reach of further hops.
_WIDEST_HOP = 2_000_000  # Follows. A change that reaches further is left to a sweep.

Filter = Callable[[Array], Array]  # From users to a mask.


class Screen(Protocol):
    """Tells, far more cheaply than a refresh, whose lists have changed."""

    def at_stake(self, users: Array) -> Array:
        """Of these followers of a change, whose lists it has probably altered."""

    def check(self, users: Array) -> tuple[Array, Array]:
        """The same after a slight drift, and whose lists are not proven to stand."""


class Scheduler:
    """Queues the users whose lists of one kind a change affects, and gives them out by need."""

    def __init__(self, users: Users, wanted: Filter) -> None:
        self.backlog = 0  # Users in the queues.
        self.urgent = False  # The sweep that is owed or running is not to be held back.
        self.sweeps = 0  # How many have begun that refresh everyone.
        self.slices = 0  # How often users have been given out,
        self.refreshes = 0  # and how many.
        self.owns: Filter | None = None  # A worker refreshes only the users of its partitions.
        self.screen: Screen | None = None
        self._users, self._has_work = users, wanted
        # Groups of users, each with the number of the slice after which it was queued.
        self._queues: dict[int, deque[tuple[int, Array]]] = {level: deque() for level in _SHARES}
        self._level = np.zeros(0, np.int8)
        self._influence, self._sums = np.zeros((2, 0), np.float32)
        self._refreshed_in = np.zeros(0, np.int64)  # By user: the number of their last slice.
        self._all_due = self._some_deferred = self._check_due = False
        self._unswept, self._unchecked = np.zeros(0, ID), range(0)
        self._sweep_began = self._check_began = 0  # In slices, as are these:
        self._checked_through = self._sweep_covers = self._swept_through = 0

    @property
    def sweeping(self) -> bool:
        """Whether a sweep is owed or running."""
        return self._all_due or self._some_deferred or self._checking or len(self._unswept) > 0

    @property
    def pressing(self) -> int:
        """About the backlog, without the audiences of wide changes."""
        return max(0, self.backlog - sum(len(users) for _, users in self._queues[WIDE]))

    @property
    def idle(self) -> bool:
        return not (self.backlog or self.sweeping)

    def has_passed(self, slices: int) -> bool:
        """Whether all have been given out who were due after that many slices."""
        return self.idle or self._swept_through >= slices

    def waiting_at(self, level: int) -> bool:
        return bool(self._queues[level])

    def drift(self, urgent: bool = False, slight: bool = False) -> None:
        """Any list may have changed. After a `slight` drift, a screen can tell which have not."""
        if slight and self.screen:
            self._check_due = True
        else:
            self._all_due = True
        self.urgent |= urgent

    def invalidate(self, network: Network, delta: GraphDelta, radius: int) -> None:
        """Queue the users within the radius of a change."""
        self._grow()
        if not (len(delta.acted) or len(delta.edges_changed) or len(delta.tags_changed)):
            return
        self._queue(delta.acted, ACTED)
        self._queue(distinct(delta.privacy_changed, delta.barred), PRIVACY)
        self._queue(delta.edges_changed, STRONG)
        # A change of tags travels one hop further than a change of follows, which moves one followee's share.
        one_share = 1 / np.maximum(1, network.followees.size[delta.edges_changed], dtype=np.float32)
        for sources, influence, hops in (
            (delta.tags_changed, np.ones(len(delta.tags_changed), np.float32), radius),
            (delta.edges_changed, one_share, radius - 1),
        ):
            private = (
                np.isin(sources, delta.privacy_changed) if len(delta.privacy_changed) else np.zeros(len(sources), bool)
            )
            self._spread(network, sources[private], influence[private], hops, PRIVACY)
            self._spread(network, sources[~private], influence[~private], hops, None)

    def queue(self, outdated: Array) -> None:
        """Queue distinct users whom a recommender has found itself, since they need not be followers of a change."""
        self._grow()
        self._queue(outdated, WIDE if len(outdated) > _WIDE_REACH else FAINT)

    def defer(self, users: Array) -> None:
        """Leave to a sweep those whose lists may have changed, but probably have not."""
        if len(users):
            self._grow()
            self._level[users] = np.maximum(self._level[users], DEFERRED)
            self._some_deferred = True

    def take(self, limit: int, may_sweep: bool = True) -> Array:
        """About `limit` users, who are then taken to be refreshed: from the queues or, if they are empty, a sweep."""
        if not self.backlog and (may_sweep or self.urgent):
            return self.sweep(limit)
        acted = self._dequeue(ACTED, _ACTED_AT_ONCE)
        shares = {level: share for level, share in _SHARES.items() if self._queues[level]}
        unit = -(-limit // max(1, sum(shares.values())))
        return self._give_out(distinct(acted, *(self._dequeue(level, unit * share) for level, share in shares.items())))

    def sweep(self, limit: int) -> Array:
        """The same from the sweep, with those who have acted."""
        self._grow()
        found = self._check(_CHECKS_EACH * limit)
        if not len(self._unswept) and (self._all_due or self._some_deferred):
            self._begin_sweep()
        users, self._unswept = self._unswept[:limit], self._unswept[limit:]
        if not len(self._unswept):
            self._swept_through, self.urgent = (
                max(self._swept_through, self._sweep_covers),
                self.urgent and self._all_due,
            )
        users = users[self._refreshed_in[users] <= self._sweep_began]
        return self._give_out(distinct(found, users, self._dequeue(ACTED, _ACTED_AT_ONCE)))

    def take_actors(self) -> Array:
        """The same for those alone who have acted."""
        return self._give_out(distinct(self._dequeue(ACTED, _ACTED_AT_ONCE)))

    def _grow(self) -> None:
        if (users := self._users.count) > len(self._level):
            self._level, self._influence = grown(self._level, users), grown(self._influence, users)
            self._refreshed_in, self._sums = grown(self._refreshed_in, users), grown(self._sums, users)

    def _wanted(self, users: Array) -> Array:
        return self._has_work(users) if self.owns is None else np.asarray(self._has_work(users) & self.owns(users))

    def _give_out(self, users: Array) -> Array:
        self.backlog -= int(np.count_nonzero(self._level[users] > DEFERRED))
        self.slices += 1
        self._level[users], self._influence[users], self._refreshed_in[users] = 0, 0, self.slices
        if not self.backlog:
            for queue in self._queues.values():
                queue.clear()
        users = users[self._wanted(users)]
        self.refreshes += len(users)
        return users

    def _spread(self, network: Network, users: Array, influence: Array, hops: int, level: int | None) -> None:
        """Queue the users' followers within `hops`: at `level`, or else by the influence that has piled up on each."""
        if hops < 1 or not len(users):
            return
        if level is None:
            wide = network.followers.size[users] > _WIDE_REACH / _FOLLOWERS_EACH ** (hops - 1)
            self._spread(network, users[wide], influence[wide], hops, WIDE)
            users, influence = users[~wide], influence[~wide]
        width = int(network.followers.size[users].sum() + network.silent_followers.size[users].sum())
        if width > _WIDEST_HOP:
            self.drift(urgent=level == PRIVACY)
            return
        reached, sides = np.empty(min(width, self._users.count), ID), (network.followers, network.silent_followers)
        reached = reached[: _reach(sides, network.followees.size, users, influence, self._sums, reached)]
        influence = self._sums[reached]
        self._sums[reached] = 0
        if level is None:
            self._influence[reached] += influence
            users = self._screened(reached)
            levels = FAINT + np.searchsorted(_THRESHOLDS, self._influence[users])
            for need in (FAINT, MODERATE, STRONG):
                self._queue(users[levels >= need], need)
        else:
            self._queue(reached if level == PRIVACY else self._screened(reached), level)
        self._spread(network, reached, influence, hops - 1, level)

    def _screened(self, users: Array) -> Array:
        """Those at stake. The others are deferred."""
        if not self.screen:
            return users
        self.defer(users)
        return np.asarray(users[self.screen.at_stake(users)])

    def _queue(self, users: Array, level: int) -> None:
        # Privacy has a queue of its own even for those who have acted, or it would wait behind a backfill.
        users = users[self._level[users] != level if level == PRIVACY else self._level[users] < level]
        if len(users) and len(users := users[self._wanted(users)]):
            self.backlog += len(users) - int(np.count_nonzero(self._level[users] > DEFERRED))
            self._level[users] = np.maximum(self._level[users], level)
            self._queues[level].append((self.slices, users))

    def _dequeue(self, level: int, limit: int) -> Array:
        queue, taken = self._queues[level], [np.zeros(0, ID)]
        while queue and limit > 0:
            queued_after, users = queue.popleft()
            if len(users) > limit:
                queue.appendleft((queued_after, users[limit:]))
            # Those who have since been refreshed have lost their place, even if they are waiting again.
            taken.append(users[:limit][self._refreshed_in[users[:limit]] <= queued_after])
            limit -= len(taken[-1])
        return np.concatenate(taken)

    @property
    def _checking(self) -> bool:
        return self._check_due or len(self._unchecked) > 0

    def _check(self, count: int) -> Array:
        """Have the screen look at the next users. Returns those at stake, and defers the others in doubt."""
        if not (self.screen and self._checking):
            return np.zeros(0, ID)
        if not self._unchecked:
            self._check_due, self._unchecked, self._check_began = False, range(1, self._users.count), self.slices
        piece, self._unchecked = self._unchecked[:count], self._unchecked[count:]
        if not self._unchecked:
            self._checked_through, self._some_deferred = self._check_began, True
        users = np.arange(piece.start, piece.stop, dtype=ID)
        at_stake, unproven = self.screen.check(users)
        self.defer(users[unproven])
        return np.asarray(users[at_stake])

    def _begin_sweep(self) -> None:
        """It takes those in the queues too, so that its end vouches for all that was due at its start."""
        if self._all_due:
            self._unswept, self.sweeps = np.arange(1, self._users.count, dtype=ID), self.sweeps + 1
            self._check_due, self._unchecked = False, range(0)
        else:
            self._unswept = np.flatnonzero(self._level).astype(ID)
        self._all_due = self._some_deferred = False
        self._sweep_began, self._sweep_covers = self.slices, self._checked_through if self._checking else self.slices


@kernel
def _reach(
    sides: tuple[Ragged, Ragged], degrees: Array, users: Array, influence: Array, sums: Array, reached: Array
) -> int:
    """List the users' followers, and sum the influence on each as if they weighed their followees alike."""
    count = 0
    for position in range(len(users)):
        for followers in sides:
            for follower in row(followers, users[position]):
                if sums[follower] == 0:
                    reached[count] = follower
                    count += 1
                sums[follower] += max(_LEAST, influence[position] / degrees[follower])
    return count
