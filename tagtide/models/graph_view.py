"""The graph as a ranker of one's own reads it. docs/extending.md is its manual."""

from collections import Counter

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.state.graph.blocks import first_hop_rows
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.shares import with_shares
from tagtide.state.graph.social_graph import Graph


class GraphView:
    """Read-only, in ids and tags as text. Answers are sorted copies, and empty or 0 for what is unknown.

    Any spelling of a tag may be asked for, and answers have the commonest.
    No other user is in it who is hidden, deleted, spam or private, or barred from the user being ranked by a block or
    a mute.
    """

    def __init__(self, graph: Graph) -> None:
        self._network, self._users, self._graph = graph.network, graph.tables.users, graph
        self._ids: dict[str, int] = {}  # Of the names given out, since `Users.find` is slow for one at a time.
        self._ranked = NOBODY
        self._barred: set[int] = set()
        self._read_backwards = False

    def followees(self, user: str) -> dict[str, float]:
        """Whom the user follows, each with their share P[u,v] of the user's attention."""
        if not (number := self._user(user)) and user:
            return {}
        hop = first_hop_rows(self._network, number if number == self._ranked else NOBODY)
        followees, shares = with_shares(*hop, np.array([number]))
        return self._named(followees.data, shares)

    def followers(self, user: str) -> list[str]:
        self._read_backwards = True
        followers = self._network.followers.at(self._user(user))
        return list(self._named(followers, np.ones(len(followers))))

    def tags(self, user: str) -> list[str]:
        """All that the user holds and, for anyone but the one being ranked, their most used hashtags."""
        if not (number := self._user(user)) and user:
            return []
        rows = self._network.own if number == self._ranked else self._network.tags
        return sorted(self._graph.texts(rows.at(number), number).tolist())

    def holders(self, tag: str) -> int:
        """n(t): how many users hold the tag."""
        # Not from the statistics, which lag in a busy worker: a tag that someone holds must never count 0.
        return int(self._network.held_by.size[self._tag(tag)])

    def idf(self, tag: str) -> float:
        """0 for a tag that may not be suggested."""
        return float(self._network.idf[self._tag(tag)])

    def cooccurrence(self, tag: str) -> Counter[str]:
        """c(t,·): for each other tag, how many users hold both."""
        pairs = self._network.cooccurrence.at(self._tag(tag))
        pairs = pairs[self._network.held_by.size[pairs["tag"]] > 0]
        texts = self._graph.texts(pairs["tag"]).tolist()
        return Counter(dict(sorted(zip(texts, pairs["count"].tolist(), strict=True))))

    def _turn_to(self, user: int) -> None:
        self._ranked = self._ids[self._users.texts[user]] = user
        self._barred = {other for side in self._network.blocks for other in side.at(user).tolist()}

    def _user(self, name: str) -> int:
        number = self._ids.get(name) or self._users.find(name)
        unseen = number in self._barred or (number != self._ranked and self._network.silent[number])
        return NOBODY if unseen else number

    def _tag(self, text: str) -> int:
        tag = self._graph.tables.vocabulary.tags.get(text)
        return int(self._graph.pools.of[tag]) if tag else self._graph.pools.find(text)

    def _named(self, users: Array, values: Array) -> dict[str, float]:
        names, numbers = self._users.texts[users].tolist(), users.tolist()
        self._ids.update(zip(names, numbers, strict=True))
        rows = sorted(zip(names, numbers, values.tolist(), strict=True))
        return {name: value for name, number, value in rows if number not in self._barred}
