"""Whose list to refresh next.

A user is queued once, at the highest level of need so far. Every level that has users gets a share of each slice, so
the urgent go first and nobody starves. A sweep over all users takes up what changes everyone's scores slightly.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from tagtide.compiled import Array, kernel
from tagtide.state.graph import Movement, Network
from tagtide.state.ragged import ID, Ragged, distinct, grown, row

FAINT, MODERATE, STRONG, SHIELDED, ACTED = range(1, 6)
_SHARES = {ACTED: 8, SHIELDED: 8, STRONG: 4, MODERATE: 2, FAINT: 1}
_SWEEP_SHARE = 2
_ACTED_AT_ONCE = 512  # On top of any limit: somebody is waiting for each of these.
_THRESHOLDS = [0.01, 0.1]  # The piled-up influence that makes a need moderate, and strong.
_WIDEST_HOP = 2_000_000  # Follows. A change that reaches further is left to a sweep.

Filter = Callable[[Array], Array]  # From users to a mask.


class Scheduler:
    def __init__(self, wanted: Filter) -> None:
        self.backlog = 0  # Users in the queues.
        self.drifted = False  # A sweep is owed.
        self.urgent = False  # The sweep that is owed or running is not to be held back.
        self.sweeps = 0  # How many have begun.
        self.refreshes = 0  # Users given out so far.
        self._wanted = wanted
        self._queues: dict[int, deque[Array]] = {level: deque() for level in _SHARES}
        self._level = np.zeros(0, np.int8)
        self._influence = np.zeros(0, np.float32)
        self._refreshed_in = np.zeros(0, ID)  # By user: `sweeps` at their last refresh.
        self._sums = np.zeros(0)
        self._unswept = range(0)
        self._users = 0

    @property
    def sweeping(self) -> bool:
        return len(self._unswept) > 0

    @property
    def idle(self) -> bool:
        return not (self.backlog or self.sweeping or self.drifted)

    def waiting_at(self, level: int) -> bool:
        return bool(self._queues[level])

    def drift(self, urgent: bool = False) -> None:
        self.drifted = True
        self.urgent |= urgent

    def notice(self, network: Network, movement: Movement, radius: int, users: int) -> None:
        """Queue the users within the radius of a change."""
        self._users = users
        self._level, self._influence = grown(self._level, users), grown(self._influence, users)
        self._refreshed_in, self._sums = grown(self._refreshed_in, users), grown(self._sums, users)
        if not (len(movement.acted) or len(movement.rewired) or len(movement.retagged)):
            return
        self._queue(movement.acted, ACTED)
        self._queue(movement.shielded, SHIELDED)
        self._queue(movement.rewired, STRONG)
        # A change of tags travels one hop further than a change of follows, which moves one followee's share.
        one_share = 1 / np.maximum(1, network.followees.size[movement.rewired])
        for sources, influence, hops in (
            (movement.retagged, np.ones(len(movement.retagged)), radius),
            (movement.rewired, one_share, radius - 1),
        ):
            private = np.isin(sources, movement.shielded) if len(movement.shielded) else np.zeros(len(sources), bool)
            self._spread(network, sources[private], influence[private], hops, private=True)
            self._spread(network, sources[~private], influence[~private], hops, private=False)

    def take(self, limit: int, may_sweep: bool = True) -> Array:
        """About `limit` users, who are then taken to be refreshed."""
        may_sweep |= self.urgent
        if self.drifted and may_sweep and not self.sweeping:
            self.drifted, self._unswept = False, range(1, self._users)
            self.sweeps += 1
        acted = self._dequeue(ACTED, _ACTED_AT_ONCE)
        shares = {level: share for level, share in _SHARES.items() if self._queues[level]}
        sweep_share = _SWEEP_SHARE * (self.sweeping and may_sweep)
        unit = -(-limit // max(1, sum(shares.values()) + sweep_share))
        taken = [self._dequeue(level, unit * share) for level, share in shares.items()]
        return self._give_out(distinct(self._sweep(unit * sweep_share), acted, *taken))

    def take_actors(self) -> Array:
        """The same for those alone who have acted."""
        return self._give_out(distinct(self._dequeue(ACTED, _ACTED_AT_ONCE)))

    def _give_out(self, users: Array) -> Array:
        self.backlog -= int(np.count_nonzero(self._level[users]))
        self._level[users], self._influence[users], self._refreshed_in[users] = 0, 0, self.sweeps
        if not self.backlog:
            for queue in self._queues.values():
                queue.clear()
        self.urgent &= self.drifted or self.sweeping
        users = users[self._wanted(users)]
        self.refreshes += len(users)
        return users

    def _spread(self, network: Network, users: Array, influence: Array, hops: int, private: bool) -> None:
        for _ in range(hops if len(users) else 0):
            width = int(network.followers.size[users].sum())
            if width > _WIDEST_HOP:
                self.drift(urgent=private)
                return
            reached = np.empty(min(width, self._users), ID)
            count = _reach(network.followers, network.followees.size, users, influence, self._sums, reached)
            users = reached[:count]
            influence = self._sums[users]
            self._sums[users] = 0
            self._influence[users] += influence
            if private:
                self._queue(users, SHIELDED)
                continue
            levels = FAINT + np.searchsorted(_THRESHOLDS, self._influence[users])
            for level in (FAINT, MODERATE, STRONG):
                self._queue(users[levels == level], level)

    def _queue(self, users: Array, level: int) -> None:
        users = users[self._level[users] < level]
        if len(users) and len(users := users[self._wanted(users)]):
            self.backlog += len(users) - int(np.count_nonzero(self._level[users]))
            self._level[users] = level
            self._queues[level].append(users)

    def _dequeue(self, level: int, limit: int) -> Array:
        queue, taken = self._queues[level], [np.zeros(0, ID)]
        while queue and limit > 0:
            users = queue.popleft()
            if len(users) > limit:
                queue.appendleft(users[limit:])
            # Those who have since been refreshed or promoted are passed over.
            taken.append(users[:limit][self._level[users[:limit]] == level])
            limit -= len(taken[-1])
        return np.concatenate(taken)

    def _sweep(self, limit: int) -> Array:
        piece, self._unswept = self._unswept[:limit], self._unswept[limit:]
        users = np.arange(piece.start, piece.stop, dtype=ID)
        return np.asarray(users[self._refreshed_in[users] < self.sweeps])


@kernel
def _reach(followers: Ragged, degrees: Array, users: Array, influence: Array, sums: Array, reached: Array) -> int:
    """List the users' followers, and sum the influence on each as if they weighed their followees alike."""
    count = 0
    for position in range(len(users)):
        for follower in row(followers, users[position]):
            if sums[follower] == 0:
                reached[count] = follower
                count += 1
            sums[follower] += influence[position] / degrees[follower]
    return count
