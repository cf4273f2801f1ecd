"""The account recommender's part of the engine: ranking, which lists are worth publishing, and why."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from tagtide.columns import pack_names
from tagtide.compiled import Array, Threads
from tagtide.engine.explanation import AccountExplanation, AccountReason
from tagtide.engine.ledger import Ledger
from tagtide.engine.rendering import Rendered, rounded
from tagtide.engine.scheduler import Scheduler
from tagtide.events import MAX_ID_LENGTH
from tagtide.models.accounts.hybrid import Hybrid
from tagtide.models.accounts.listing import PLACE, SOURCES, AccountRanker, Desks
from tagtide.models.accounts.network import MostFollowed, TwoHops, credit
from tagtide.models.accounts.society import CLASSES, Society
from tagtide.output import Account, AccountList
from tagtide.resources.accounts import account_ranker, read_classes
from tagtide.settings import Settings
from tagtide.state.graph import Graph, Movement
from tagtide.state.names import NOBODY
from tagtide.state.ragged import ID, distinct, grouped, grown, packed, pieces

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder(AccountList).decode_lines
_NAMING = ("account", "first", "second")  # The fields of a place that are users.
_SHOWN_SIGNALS = ("acceptance", "followees_following", "followed_by_alike", "accepted_by_accepters", "fond", "sim")


class AccountFeed:
    radius = 2

    def __init__(self, settings: Settings, graph: Graph, threads: Threads) -> None:
        chosen = settings.accounts
        self.society = society = Society(settings, graph, *read_classes(chosen.classes))
        self.desks = desks = Desks(society, threads)
        self.ranker = account_ranker(chosen.ranker, society, desks)
        self.ledger = Ledger(chosen.k, settings.publish.tolerance)
        self._named = np.zeros((0, len(_NAMING) * chosen.k), ID)  # By user: who is in their last list.
        self._filler = TwoHops(society, desks)
        self._fallback = MostFollowed(society, desks) if chosen.fallback else None
        self._graph, self._users, self._k = graph, graph.tables.users, chosen.k

    def notice(self, movement: Movement, scheduler: Scheduler) -> Movement:
        """Returns the movement with the users added whose account lists it makes urgent."""
        version, shunned = self.society.version, self.society.notice(movement)
        self.ledger.grow(self._users.count)
        self._named = grown(self._named, self._users.count)
        if version == self.society.version:
            return movement
        scheduler.drift()  # Ranks, rates and the mapping of keywords to categories reach everyone.
        gone = distinct(shunned, movement.toggled)
        naming = np.flatnonzero(np.isin(self._named, gone).any(axis=1)) if len(gone) else gone
        shielded = distinct(movement.shielded, naming)
        return movement._replace(acted=distinct(movement.acted, movement.posted), shielded=shielded)

    def entitled(self, users: Array) -> Array:
        """Those who get a tag list, and those who have only posted or answered."""
        society = self.society
        answered = society.dealings.accepted.forward.size[users] | society.dealings.refused.forward.size[users]
        known = (society.standing.posts[users] | society.interests.rows.size[users] | answered) > 0
        return np.asarray(self._graph.listed[users] | known)

    def wanted(self, users: Array) -> Array:
        return np.asarray(self.entitled(users) | self.ledger.has_list(users))

    def rank(self, users: Array, entitled: Array) -> Array:
        """A row of k PLACEs for each user."""
        return self.rank_by(self.ranker, users, entitled, self._k)

    def rank_by(self, first: AccountRanker, users: Array, entitled: Array, k: int) -> Array:
        lists, filler = np.zeros((len(users), k), PLACE), self._filler if isinstance(first, Hybrid) else None
        # The filler completes lists whose last place is free; the fallback is for those whose first is.
        for ranker, place in ((first, 0), (filler, -1), (self._fallback, 0)):
            short = np.flatnonzero(entitled & (lists["account"][:, place] == 0))
            if ranker is not None and len(short):
                some = lists[short]
                ranker.extend(users[short], some)
                lists[short] = some
        ties = self.society.ties
        self.desks.run(lambda desk, piece: credit(ties, desk, users[piece], lists[piece]), len(users))
        lists["score"] = rounded(lists["score"])
        return lists

    def refresh(self, users: Array) -> Rendered:
        lists = self.rank(users, self.entitled(users))
        self._named[users] = np.hstack([lists[field] for field in _NAMING])
        return self.ledger.enter(self._render(users, lists))

    def lists(self, users: Array) -> Rendered:
        """Those of these users' lists that are not empty."""
        lists = self.rank(users, np.ones(len(users), bool))
        filled = lists["account"][:, 0] != 0
        return self._render(users[filled], lists[filled])

    def record(self, name: str) -> AccountList:
        users = np.array([self._users.find(name)], ID)
        (record,) = self.records(self._render(users, self.rank(users, ~self._graph.absent[users])))
        record.user = name
        return record

    def score(self, pairs: Sequence[Sequence[str]]) -> tuple[Array, int]:
        """The score of each pair of user and account, and how many pairs name somebody unknown."""
        ids = self._users.unpack(
            pack_names([name[: MAX_ID_LENGTH + 1] for pair in pairs for name in pair]), add=False
        ).reshape(-1, 2)
        scores = np.zeros(len(ids))
        for piece in pieces(np.argsort(ids[:, 0]), 100_000):
            users, places = grouped(ids[piece, 0], piece)
            scores[places.data] = self.ranker.scores(users, places._replace(data=ids[places.data, 1]))
        return scores, int((ids == NOBODY).any(axis=1).sum())

    @staticmethod
    def records(rendered: Rendered) -> list[AccountList]:
        return _decode_lines(rendered.text)

    def explain(self, name: str) -> AccountExplanation:
        user, society = self._users.find(name), self.society
        if self._graph.absent[user]:
            return AccountExplanation(name, known=True, absent=True)
        kind = CLASSES[society.classes(np.array([user]))[0]]
        reasons = [self._reason(user, kind, entry) for entry in self.record(name).accounts]
        counts = int(society.standing.posts[user]), int(society.dealings.interactions[user])
        return AccountExplanation(name, user != NOBODY, False, kind, *counts, reasons)

    def _reason(self, user: int, kind: str, entry: Account) -> AccountReason:
        account = self._users.find(entry.account)
        pair = np.array([user], ID), packed(np.ones(1, ID), np.array([account], ID))
        category = self._graph.tables.vocabulary.tags.texts[self.society.standing.category[account]] or None
        why = f"followed by {' and '.join(entry.followed_by)}" if entry.followed_by else "among the most followed"
        terms = {}
        if entry.source == "hybrid" and isinstance(self.ranker, Hybrid):
            (found,) = self.ranker.terms(*pair)
            terms = {
                term: found[term] for term in (("fond", "HOT") if kind == "fake" else ("fond", "hot", "sim", "alpha"))
            }
            why = f"fits an interest in {category}" if found["fond"] else f"popular in {category}"
        elif entry.source == "learned" and hasattr(self.ranker, "features"):
            terms = {name: value for name, value in self.ranker.features.named(*pair).items() if name in _SHOWN_SIGNALS}
            why = why if entry.followed_by else "chosen by users like this one"
        followers = int(self._graph.follows.backward.size[account])
        return AccountReason(
            entry, why, category, followers, {term: float(f"{value:.6g}") for term, value in terms.items()}
        )

    def _render(self, users: Array, lists: Array) -> Rendered:
        names, filled = self._users.texts, lists["account"] != 0
        places, ends = lists[filled], filled.sum(axis=1).cumsum().tolist()
        backers = zip(names[places["first"]].tolist(), names[places["second"]].tolist(), strict=True)
        sources: Any = np.array(SOURCES, object)[places["source"]].tolist()
        followed_by = ([first, second] if second else [first] if first else [] for first, second in backers)
        entries = list(map(Account, names[places["account"]].tolist(), places["score"].tolist(), sources, followed_by))
        classes: Any = np.array(CLASSES, object)[self.society.classes(users)]
        classes[~filled[:, 0]] = msgspec.UNSET
        own = map(entries.__getitem__, map(slice, [0, *ends], ends))
        return Rendered(users, filled[:, 0], _encode_lines(list(map(AccountList, names[users].tolist(), classes, own))))
