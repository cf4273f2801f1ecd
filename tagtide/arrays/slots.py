"""Dense numbers for some of the users, so that what a worker keeps of its own users takes no room for the others."""

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, grown


class Slots:
    """A user keeps their slot for good. Slot 0 stands for all who have none, and its rows must stay zero."""

    def __init__(self) -> None:
        self.of = np.zeros(0, ID)  # By user.
        self._count = 1

    def grow(self, users: int) -> None:
        self.of = grown(self.of, users)

    def take(self, users: Array) -> Array:
        """The slots of these distinct users, given out as needed."""
        self.grow(users.max(initial=0) + 1)
        if not (slots := self.of[users]).all():
            new = users[slots == 0]
            self.of[new], self._count = np.arange(self._count, self._count + len(new)), self._count + len(new)
            slots = self.of[users]
        return np.asarray(slots)

    def fitted(self, rows: Array) -> Array:
        """The array with a row for every slot. It gets many to spare, which take no memory, where a copy would."""
        return rows if len(rows) >= self._count else grown(rows, 2 * len(self.of))
