"""Events that carry an id count once."""

import time
from collections.abc import Callable, Sequence

from tagtide.columns import Columns

Recall = Callable[[list[bytes]], list[float | None]]  # The `ts` with which each digest was taken, if it was.


def find_duplicates(batch: Columns, recall: Recall, window: float) -> tuple[list[int], dict[bytes, float]]:
    """The positions of the stamped events that have counted before, and the ids of the others, to remember.

    An event that is dated more than `window` after its namesake is a new one. That depends on the two events alone,
    so a replay and a worker agree.
    """
    if not batch.digests:
        return [], {}
    digests = list(batch.digests.values())
    earlier = dict(zip(digests, recall(digests), strict=True))
    duplicates, taken = [], {}
    for (position, digest), ts in zip(batch.digests.items(), batch.times[list(batch.digests)].tolist(), strict=True):
        first = earlier[digest]
        if first is not None and (first == 0 or ts <= first + window):
            duplicates.append(position)
        else:
            earlier[digest] = taken[digest] = ts
    return duplicates, taken


class RecentIds:
    """Ids in memory, each for one to two windows of the wall clock."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._current: dict[bytes, float] = {}
        self._previous: dict[bytes, float] = {}
        self._since = time.monotonic()

    def recall(self, digests: Sequence[bytes]) -> list[float | None]:
        return [self._current.get(digest, self._previous.get(digest)) for digest in digests]

    def remember(self, taken: dict[bytes, float]) -> None:
        if time.monotonic() - self._since > self._window:
            self._current, self._previous, self._since = {}, self._current, time.monotonic()
        self._current.update(taken)
