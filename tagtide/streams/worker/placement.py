"""Which partition each user belongs to."""

import numpy as np

from tagtide.compiled import Array
from tagtide.state.ragged import ID, grown
from tagtide.state.users import Users
from tagtide.streams.topics import partition_of


class Placement:
    def __init__(self, users: Users, partitions: int) -> None:
        self._users, self._partitions = users, partitions
        self._of = np.zeros(1, np.uint8)
        self._placed = 1

    def of(self, users: Array) -> Array:
        count = self._users.count
        if count > self._placed:
            self._of = grown(self._of, count)
            names = self._users.texts[self._placed : count]
            self._of[self._placed : count] = [partition_of.__wrapped__(name, self._partitions) for name in names]
            self._placed = count
        return np.asarray(self._of[users])

    def users_in(self, partition: int) -> Array:
        everyone = np.arange(1, self._users.count, dtype=ID)
        return np.asarray(everyone[self.of(everyone) == partition])
