"""The recommender of accounts to follow."""

from collections.abc import Sequence

import numpy as np

from tagtide.arrays.kernels import Array, Threads
from tagtide.arrays.ragged import ID, distinct, grouped, grown, packed, pieces
from tagtide.columns import pack_names
from tagtide.engine.account_ranking import AccountRanking
from tagtide.engine.account_rendering import NO_CLASS, render_accounts
from tagtide.engine.change_filter import ChangeFilter
from tagtide.engine.explanation import AccountExplanation, AccountReason
from tagtide.engine.recommender import Recommender, rankings_of
from tagtide.engine.rendering import Rendered
from tagtide.engine.variants import Variants
from tagtide.events import MAX_ID_LENGTH
from tagtide.models.accounts.blend import EVIDENCE, TERMS, Blend
from tagtide.models.accounts.features import CLASSES
from tagtide.models.accounts.hybrid import Hybrid
from tagtide.models.accounts.listing import PLACE, AccountRanker
from tagtide.models.accounts.screen import Screened
from tagtide.models.tags.ranker import RankingContext
from tagtide.output import Account, AccountList
from tagtide.settings import Settings
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.social_graph import Graph, GraphDelta

_RADIUS = 2  # Hops of followers.
_IN_WORDS = {
    "follows_you": "follows this user",
    "interacts_with_you": "interacts with this user",
    "you_interact": "this user interacts with them",
    "popular": "popular",
    "followed_by_followers": "followed by this user's followers",
    "shared_interests": "popular, and shares an interest",
}
_SHOWN_SIGNALS = ("acceptance", "followees_following", "followed_by_alike", "accepted_by_accepters", "fond", "sim")


class AccountRecommender(Recommender[AccountList]):
    """Suggests accounts to follow. A list is a row of `PLACE`."""

    item = "account"

    def __init__(self, settings: Settings, graph: Graph, threads: Threads, variants: Variants) -> None:
        self._rankings = rankings = rankings_of(settings, "accounts", lambda each: AccountRanking(each, graph, threads))
        change_filter = ChangeFilter(max(each.k for each in rankings), settings.publish.tolerance)
        super().__init__(graph, variants, rankings, change_filter, AccountList)
        self.features, self.workspaces = rankings[0].features, rankings[0].workspaces  # The control's.
        self._listed = np.zeros((0, self._k), ID)  # By user: the accounts of their last list.
        self._statistics = 0  # Their version. A ranker of one's own may read them.

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        version, rankings = self.features.version, dict.fromkeys(self._rankings)
        ineligible = distinct(*(each.features.invalidate(delta) for each in rankings))
        self._listed = grown(self._listed, self._users.count)
        if version == self.features.version and context.version == self._statistics:
            return
        self._statistics, all_screened = context.version, True
        for ranking in rankings:
            if not isinstance(ranking.ranker, Blend):
                # Ranks, rates and the mapping of keywords to categories reach everyone.
                self.scheduler.drift()
                all_screened = False
            elif version != self.features.version:
                self._schedule(ranking.screen.outdated(ranking.ranker, delta, self._listed))
        if all_screened:  # Then only privacy has the followers of a change queued.
            delta = delta._replace(edges_changed=delta.privacy_changed, tags_changed=delta.tags_changed[:0])
        gone = distinct(ineligible, delta.visibility_changed)
        naming = np.flatnonzero(np.isin(self._listed, gone)) // self._k if len(gone) else gone
        privacy_changed = distinct(delta.privacy_changed, naming)
        delta = delta._replace(acted=distinct(delta.acted, delta.posted), privacy_changed=privacy_changed)
        self.scheduler.invalidate(context.network, delta, _RADIUS)

    def _schedule(self, screened: Screened) -> None:
        self.scheduler.queue(screened.near)
        self.scheduler.queue(screened.wide)
        self.scheduler.defer(screened.unlikely)
        if screened.sweep:
            self.scheduler.drift()

    def entitled(self, users: Array) -> Array:
        """Those who get a tag list, and those who have only posted or answered."""
        features, interactions = self.features, self.features.interactions
        answered = interactions.accepted.forward.size[users] | interactions.refused.forward.size[users]
        known = (features.profiles.posts[users] | features.interests.rows.size[users] | answered) > 0
        return np.asarray(self._graph.listed[users] | known)

    def rank_by(self, first: AccountRanker, users: Array, entitled: Array, k: int) -> Array:
        """The control's lists, if it had another ranker."""
        lists = np.zeros((len(users), k), PLACE)
        lists[entitled] = self._rankings[0].rank_by(first, users[entitled], k)
        return lists

    def refresh(self, users: Array) -> Rendered:
        lists = self.rank(users, self.entitled(users))
        self._listed[users], variants = lists["account"], self._variants.of(users)
        for variant, ranking in enumerate(self._rankings):
            if isinstance(ranking.ranker, Blend):
                own = variants == variant
                ranking.screen.remember(users[own], lists["score"][own, ranking.k - 1])
        return self._render_changed(users, lists)

    def score(self, pairs: Sequence[Sequence[str]]) -> tuple[Array, int]:
        """The score of each pair of user and account, and how many pairs name somebody unknown."""
        ids = self._users.unpack(
            pack_names([name[: MAX_ID_LENGTH + 1] for pair in pairs for name in pair]), add=False
        ).reshape(-1, 2)
        scores = np.zeros(len(ids))
        for piece in pieces(np.argsort(ids[:, 0]), 100_000):
            users, places = grouped(ids[piece, 0], piece)
            scores[places.data] = self._rankings[0].ranker.scores(users, places._replace(data=ids[places.data, 1]))
        return scores, int((ids == NOBODY).any(axis=1).sum())

    def explain(self, name: str) -> AccountExplanation:
        user, ranking = self._users.find(name), self._rankings[self._variants.of_name(name)]
        if self._graph.absent[user]:
            return AccountExplanation(name, known=True, absent=True)
        features, record = ranking.features, self.record(name)
        kind = CLASSES[features.classes(np.array([user]))[0]] if ranking.uses_classes else None
        reasons = [self._reason(ranking, user, kind, entry) for entry in record.accounts]
        counts = int(features.profiles.posts[user]), features.interactions.count_of(user)
        return AccountExplanation(name, user != NOBODY, False, kind, *counts, reasons, record.variant or None)

    def _reason(self, ranking: AccountRanking, user: int, kind: str | None, entry: Account) -> AccountReason:
        account = self._users.find(entry.account)
        pair = np.array([user], ID), packed(np.ones(1, ID), np.array([account], ID))
        category = self._graph.tables.vocabulary.tags.texts[ranking.features.profiles.category[account]] or None
        unbacked = "scored by your own ranker" if entry.source == "network" else "among the most followed"
        why = f"followed by {' and '.join(entry.followed_by)}" if entry.followed_by else unbacked
        terms = {}
        if entry.reason and isinstance(ranking.ranker, Blend):
            (found,) = ranking.ranker.terms(*pair)
            terms = {term: found[term] for term in (TERMS.names or ())[:-1] if found[term] or term not in EVIDENCE}
            why = _IN_WORDS.get(entry.reason, why)
        elif entry.source == "hybrid" and isinstance(ranking.ranker, Hybrid):
            (found,) = ranking.ranker.terms(*pair)
            terms = {
                term: found[term] for term in (("fond", "HOT") if kind == "fake" else ("fond", "hot", "sim", "alpha"))
            }
            why = f"fits an interest in {category}" if found["fond"] else f"popular in {category}"
        elif entry.source == "learned" and hasattr(ranking.ranker, "features"):
            terms = {
                name: value for name, value in ranking.ranker.features.named(*pair).items() if name in _SHOWN_SIGNALS
            }
            why = why if entry.followed_by else "chosen by users like this one"
        followers = int(self._graph.follows.backward.size[account])
        terms = {term: float(f"{value:.6g}") for term, value in terms.items()}
        return AccountReason(entry, why, category, followers, terms, *ranking.impressions.of(user, account))

    def _render(self, users: Array, lists: Array, variants: Array) -> Rendered:
        text = render_accounts(users.astype(ID, copy=False), self._classes(users, variants), lists, self._users.table)
        return Rendered(users, lists["account"][:, 0] != 0, text)

    def _classes(self, users: Array, variants: Array) -> Array:
        classes = np.full(len(users), NO_CLASS)
        for variant, ranking in enumerate(self._rankings):
            if ranking.uses_classes:
                classes[variants == variant] = ranking.features.classes(users[variants == variant])
        return classes
