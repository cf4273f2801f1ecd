"""The most-held tags, scored n(t) / M: the fallback for an empty list."""

import numpy as np

from tagtide.compiled import Array, kernel
from tagtide.models.ranker import ENTRY, FROM_POPULARITY, Scene
from tagtide.models.redundancy import Sieve, Sieves, admit, begin
from tagtide.models.selection import Scored, room_for, select
from tagtide.state.graph import Movement
from tagtide.state.ragged import ID


class Leaders:
    """The most-held tags that may be suggested, in order, as far as anyone has needed them."""

    def __init__(self) -> None:
        self._version = 0
        self._candidates = self._chosen = room_for(0)

    def top(self, scene: Scene, limit: int) -> Scored:
        if scene.version != self._version:
            tags = np.flatnonzero(scene.network.idf).astype(ID)
            self._candidates = Scored(tags, scene.network.holders[tags] / max(1, scene.population))
            self._version, self._chosen = scene.version, room_for(0)
        count = len(self._candidates.tags)
        if len(self._chosen.tags) < min(limit, count):
            self._chosen = room_for(min(limit, count))
            select(scene.network.text, self._candidates, count, self._chosen, min(limit, count))
        return Scored(self._chosen.tags[:limit], self._chosen.scores[:limit])


class Popular:
    radius = 0

    def __init__(self, k: int, sieves: Sieves) -> None:
        self._k = k
        self._sieves = sieves
        self._leaders = Leaders()

    def notice(self, scene: Scene, movement: Movement) -> bool:
        return False

    def rank(self, scene: Scene, users: Array) -> Array:
        limit = 4 * self._k
        while True:
            lists, leaders = np.zeros((len(users), self._k), ENTRY), self._leaders.top(scene, limit)
            _fill(scene, users, leaders, self._sieves[0], lists)
            if lists["tag"][:, -1].all() or len(leaders.tags) < limit:
                return lists
            limit *= 4


@kernel
def _fill(scene: Scene, users: Array, leaders: Scored, sieve: Sieve, lists: Array) -> None:
    for position in range(len(users)):
        begin(sieve, scene.network, scene.senses, users[position])
        kept = 0
        for index in range(len(leaders.tags)):
            if admit(sieve, scene.senses, leaders.tags[index]):
                entry = lists[position, kept]
                entry["tag"], entry["origin"], entry["score"] = (
                    leaders.tags[index],
                    FROM_POPULARITY,
                    leaders.scores[index],
                )
                kept += 1
                if kept == lists.shape[1]:
                    break
