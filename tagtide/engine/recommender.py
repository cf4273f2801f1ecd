"""What the recommenders of tags and of accounts have in common: rank, compare with what was published, render."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Generic, TypeVar

import msgspec
import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, pieces, rows_of_bytes
from tagtide.engine.change_filter import ChangeFilter
from tagtide.engine.ranking import Ranking
from tagtide.engine.rendering import Rendered, with_variants
from tagtide.engine.scheduler import Scheduler
from tagtide.engine.variants import Variants
from tagtide.errors import UsageError
from tagtide.models.tags.ranker import RankingContext
from tagtide.output import AccountList, TagList
from tagtide.settings import Settings
from tagtide.state.graph.social_graph import Graph, GraphDelta

Record = TypeVar("Record", bound=TagList | AccountList)
Ranked = TypeVar("Ranked", bound=Ranking)
_REFRESHED_AT_ONCE = 16_384


def rankings_of(settings: Settings, kind: str, make: Callable[[Settings], Ranked]) -> list[Ranked]:
    """One for each variant."""
    made: dict[object, Ranked] = {}
    keys = [(getattr(each, kind), each.feedback) for each in settings.variants]
    for key, each, name in zip(keys, settings.variants, [None, *settings.experiments], strict=True):
        try:
            made[key] = made.get(key) or make(each)
        except UsageError as error:
            raise UsageError(f"experiments.{name.name}: {error}" if name else str(error)) from None
    return [made[key] for key in keys]


class Recommender(ABC, Generic[Record]):
    """One kind of list. Lists are arrays, with a row for each user, until `render` makes records of them."""

    item: str  # The field of a list that holds what is suggested, or 0 in an empty place.
    uses_synonyms = False

    def __init__(
        self,
        graph: Graph,
        variants: Variants,
        rankings: Sequence[Ranking],
        change_filter: ChangeFilter,
        record: type[Record],
    ) -> None:
        self.change_filter, self._graph, self._users = change_filter, graph, graph.tables.users
        self.rankings = list(dict.fromkeys(rankings))
        self._variants, self.by_variant, self._k = variants, rankings, max(each.k for each in rankings)
        self._decoder = msgspec.json.Decoder(record)
        self.scheduler = Scheduler(self._users, lambda users: self.entitled(users) | change_filter.has_list(users))

    @abstractmethod
    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        """Drop what the delta outdates, and tell the scheduler whose lists those are."""

    @abstractmethod
    def entitled(self, users: Array) -> Array:
        """Which of the users get a published list."""

    @abstractmethod
    def _render(self, users: Array, lists: Array, variants: Array) -> Rendered: ...

    @abstractmethod
    def explain(self, name: str) -> msgspec.Struct:
        """One user's list, with the reasons for it."""

    def rank(self, users: Array, entitled: Array, length: int = 0, variants: Array | None = None) -> Array:
        """The users' lists as of the last `invalidate`. Those who are not entitled get empty ones.

        Each has `length` places, and at least the k of its user's variant. It is the beginning of every longer list of
        the same user.
        """
        variants = self._variants.of(users) if variants is None else variants
        lists = np.zeros((len(users), max(length, self._k)), self.rankings[0].place)
        for variant, ranking in enumerate(self.by_variant):
            if len(chosen := np.flatnonzero(entitled & (variants == variant))):
                ranked = ranking.rank(users[chosen], max(length, ranking.k)).view(np.uint8)
                lists.view(np.uint8)[chosen, : ranked.shape[1]] = ranked
        return lists

    def render(self, users: Array, lists: Array, variants: Array | None = None) -> Rendered:
        """The lists as JSON Lines."""
        variants = self._variants.of(users) if variants is None else variants
        rendered = self._render(users, lists, variants)
        return rendered._replace(text=with_variants(rendered.text, self._variants.labels[variants].tolist()))

    def refresh(self, users: Array) -> Rendered:
        """Rank these distinct users. Returns the records that differ from their last, which then count as published."""
        return self._render_changed(users, self.rank(users, self.entitled(users)))

    def changes(self) -> list[Record]:
        """Refresh all who are due. Returns the records that have changed, sorted by user."""
        changed = []
        while not self.scheduler.idle:
            if len(users := self.scheduler.take(_REFRESHED_AT_ONCE)):
                changed += self.decode(self.refresh(users))
        return sorted(changed, key=attrgetter("user"))

    def restore(self, published: Mapping[bytes, bytes | None]) -> None:
        """Take these values of an output topic, by user, as the last published."""
        found = self.change_filter.fingerprints(rows_of_bytes([value or b"" for value in published.values()]))
        self.change_filter.restore(self._users.ids(map(bytes.decode, published)), found)

    def record(self, name: str, length: int = 0) -> Record:
        """One user's list, even if no event names them."""
        users, variants = np.array([self._users.find(name)], ID), np.array([self._variants.of_name(name)])
        lists = self.rank(users, ~self._graph.absent[users], length, variants)
        (record,) = self.decode(self.render(users, lists, variants))
        record.user = name
        return record

    def lists(self) -> Iterator[Rendered]:
        """Every list that is not empty, sorted by user, in pieces."""
        names, everyone = self._users.texts[:].tolist(), np.flatnonzero(self.entitled(np.arange(self._users.count)))
        for users in pieces(np.array(sorted(everyone.tolist(), key=names.__getitem__), ID)):
            lists = self.rank(users, np.ones(len(users), bool))
            filled = np.flatnonzero(lists[self.item].any(axis=1))
            yield self.render(users[filled], lists.take(filled, axis=0))

    def records(self) -> Iterator[Record]:
        return chain.from_iterable(map(self.decode, self.lists()))

    def decode(self, rendered: Rendered) -> list[Record]:
        return self._decoder.decode_lines(rendered.text)

    def _render_changed(self, users: Array, lists: Array) -> Rendered:
        rendered = self.render(users, lists)
        lines = rendered.lines()
        found = self.change_filter.fingerprints(lines._replace(size=lines.size * rendered.filled))
        return rendered.only(self.change_filter.update(users, found), lines)
