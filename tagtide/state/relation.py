"""A relation from users to users or tags, which can be read from both ends."""

import numpy as np

from tagtide.compiled import Array, kernel
from tagtide.state.ragged import ID, Ragged, Rows, distinct, grouped, grown, row


class Relation:
    def __init__(self) -> None:
        self.forward = Rows(ID)
        self.backward = Rows(ID)
        self._marks = np.zeros(0, bool)

    def grow(self, users: int, targets: int) -> None:
        self.forward.grow(users)
        self.backward.grow(targets)
        self._marks = grown(self._marks, max(users, targets))

    def replace(self, users: Array, targets: Ragged) -> Array:
        """Set whom each of `users` points at. Returns the targets that gained or lost a user."""
        if not targets.size.any() and not self.forward.size[users].any():
            return users[:0]
        before = self.forward.take(users)
        losers, lost = self._only_in(users, before, targets)
        gainers, gained = self._only_in(users, targets, before)
        self.forward.replace(users, targets)
        _remove(self.backward.view, losers, lost, self._marks)
        self.backward.extend(gainers, gained)
        return distinct(losers, gainers)

    def _only_in(self, users: Array, these: Ragged, those: Ragged) -> tuple[Array, Ragged]:
        pairs = np.empty((2, these.size.sum()), ID)
        count = _difference(users, these, those, self._marks, pairs)
        return grouped(pairs[1, :count], pairs[0, :count])


@kernel
def _mark(marks: Array, ids: Array, value: bool) -> None:
    for item in ids:
        marks[item] = value


@kernel
def _difference(users: Array, these: Ragged, those: Ragged, marks: Array, pairs: Array) -> int:
    """Write (user, target) for each target in a row of `these` that the same row of `those` lacks."""
    count = 0
    for position in range(len(users)):
        _mark(marks, row(those, position), True)
        for target in row(these, position):
            if not marks[target]:
                pairs[0, count], pairs[1, count] = users[position], target
                count += 1
        _mark(marks, row(those, position), False)
    return count


@kernel
def _remove(rows: Ragged, indices: Array, unwanted: Ragged, marks: Array) -> None:
    for position in range(len(indices)):
        _mark(marks, row(unwanted, position), True)
        items, size = row(rows, indices[position]), 0
        for item in items:
            if not marks[item]:
                items[size] = item
                size += 1
        rows.size[indices[position]] = size
        _mark(marks, row(unwanted, position), False)
