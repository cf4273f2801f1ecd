"""What `blend` thinks of an account whoever the user is, and whose lists a change in that outdates.

Counts enter in coarse steps, so most events change nothing here. They are whole numbers, so no order of events shows.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.pairs import pairs_of, rows_of
from tagtide.arrays.ragged import ID, Ragged, Rows, distinct, grown, pieces, row
from tagtide.arrays.top_k import TIE, Scored, allocate, select
from tagtide.state.graph.profile_features import keyword_weights
from tagtide.state.graph.recency import Recency, age_bands

if TYPE_CHECKING:
    from tagtide.models.accounts.features import AccountFeatures

LATELY = np.array([256, 256, 96, 16])  # What a follow adds in each band of age, beside the 1 that it always counts.
_BURST = 4  # Fewer follows in one day count only from the next day on.
_HALF_MOMENTUM = 1024  # Four follows in a week.
_ACTIVITY = np.array([4, 4, 2.2, 1.4, 1])  # By the band of an account's newest event.
_PRIOR_ANSWERS = 20
_PRIOR_ATTENTION = 10_000  # So that a few follows make nobody popular, even in a tiny network.
_MOST_POPULAR = 128
_MOST_VOTED = 2000  # Someone who follows more has no vote, which would be negligible and slow to recount.
_ENOUGH = 10  # Accounts with two votes, for that to be the bar.
_FEW = 10  # Followees and contacts.
CEILINGS = np.append(2 ** (np.arange(255) / 16 - 4), np.inf)  # So that a byte can bound a weight.
FACTORS = ("momentum", "activity", "acceptance")
PRIOR = np.dtype(
    [("weight", np.float64), ("category", ID), ("established", np.bool_), ("credible", np.bool_)], align=True
)


class Touched(NamedTuple):
    """What a batch has changed, for `Priors.invalidate`."""

    linked: Array  # Their edge facts were read again.
    described: Array  # Their profile, posts or day of activity.
    retagged: Array  # Perhaps their tags, stated keywords or category.
    followed: Array  # Their followers.
    answered: Array  # Who accepts or refuses them.
    flipped: Array  # Whether they may be suggested.


class Outdated(NamedTuple):
    """What a batch has changed that lists read."""

    users: Array  # Their own facts or their followers.
    contacts: Array  # Pairs of a user and an account that began or ceased to interact with them.
    accounts: Array  # Their priors, topics or eligibility.
    weights: Array  # Beside each of those: the greater of its weights before and after.
    refiled: Array  # Those of them whose category has changed.
    everyone: bool  # The popular accounts.


_EVERYONE = Outdated(np.zeros(0, ID), np.zeros(0, np.int64), np.zeros(0, ID), np.zeros(0), np.zeros(0, ID), True)


def coarse(counts: Array, bits: int) -> Array:
    """Rounded down to so many significant bits.

    >>> coarse(np.array([0, 3, 5, 7, 1000]), 2).tolist()
    [0, 3, 4, 6, 768]
    """
    dropped = np.maximum(0, np.frexp(counts)[1] - bits)
    return np.asarray(counts >> dropped << dropped)


class Priors:
    """Each account's weight and topics, whether it is established, and the most popular of those that are."""

    def __init__(self, accounts: "AccountFeatures", half_life_days: float) -> None:
        self._accounts, self._graph = accounts, accounts.graph
        self.recency = Recency(accounts.graph, half_life_days)
        self.by_account = np.zeros(0, PRIOR)
        self.topics = Rows(ID)  # The keyword classes of its tags and stated keywords.
        self.ceilings = np.zeros(0, np.uint8)  # By account: its weight, rounded up to one of CEILINGS.
        self.categorised = False  # Whether there has been a category.
        self.popular = np.zeros(0, ID)
        self.share = np.zeros(0)  # By account: its share of all attention if it is among `popular`, else 0.
        self._attention, self._total = np.zeros(0, np.int64), _PRIOR_ATTENTION  # By account, and in all.
        self._appeal = np.zeros(0)  # By account: attention times weight, or 0 if it cannot be among `popular`.
        self._vote, self._level = np.zeros(0), np.zeros(0, np.int8)  # What each gives, and has: see `_count_votes`.
        self._bar = self._rate = self._day = self._count = 0
        self._levels = np.zeros(4, np.int64)  # How many accounts have each level above 0.
        everyone = np.arange(accounts.graph.tables.users.count, dtype=ID)
        self.invalidate(Touched._make([everyone] * len(Touched._fields)))
        self.outdated = _EVERYONE

    def invalidate(self, touched: Touched) -> None:
        """Leaves in `outdated` whom this call concerns."""
        count = self._grow()
        moved, before = self.recency.invalidate(touched.linked), (self._bar, self._rate, self._day)
        followed, self._day = distinct(touched.followed, touched.answered, moved.followed), self._graph.tables.today
        promoted = self._recount_votes(touched.linked, distinct(touched.followed, touched.answered))
        self._recount_attention(followed)
        if len(touched.answered) or not self._rate:
            accepts, refusals = self._accounts.interactions.answers.tolist()
            self._rate = int(coarse(np.array(max(1, 1024 * (accepts + 1) // (accepts + refusals + 2))), 3))
        newcomers, self._count = np.arange(self._count, count), count
        accounts = distinct(followed, promoted, moved.sources, touched.described, touched.flipped, newcomers)
        if before != (self._bar, self._rate, self._day):
            accounts = np.arange(count, dtype=ID)
        old, new = self.by_account[accounts], self._priors_of(accounts)
        changed = distinct(accounts[new != old], touched.flipped, *map(self._retag, pieces(touched.retagged)))
        weights = self.by_account["weight"][changed]
        self.by_account[accounts] = new
        self.ceilings[accounts] = np.searchsorted(CEILINGS, new["weight"])
        self.categorised |= bool(new["category"].any())
        self.outdated = Outdated(
            users=distinct(moved.sources, moved.followed, moved.contacted, touched.followed, touched.described),
            contacts=moved.contacts,
            accounts=changed,
            weights=np.maximum(weights, self.by_account["weight"][changed]),
            refiled=accounts[new["category"] != old["category"]],
            everyone=self._renew_popular(accounts) or bool(self.share[changed].any()),
        )

    def lately(self, accounts: Array) -> Array:
        """Today's follows count in powers of two, so that one follow rarely changes it."""
        followers = self.recency.followers[accounts]
        followers[:, 0] = coarse(followers[:, 0], 1) * (followers[:, 0] >= _BURST)
        return np.asarray(followers @ LATELY)

    def factors(self, accounts: Array) -> tuple[Array, Array, Array]:
        """FACTORS, whose product is the account's weight.

        momentum = 1 + 5 · lately / (lately + 1024)
        acceptance = (((accepts + 20 p) / (answers + 20)) / p)^1.5, where p is the overall rate.
        """
        lately, rate = coarse(np.minimum(self.lately(accounts), 16 * _HALF_MOMENTUM), 2), self._rate
        accepts, refusals = (rows.size[accounts].astype(np.int64) for rows in self._answers)
        lift = 64 * (1024 * accepts + _PRIOR_ANSWERS * rate) // ((accepts + refusals + _PRIOR_ANSWERS) * rate)
        activity = _ACTIVITY[age_bands(self._graph.tables.active[accounts], self._day)]
        return 1 + 5 * lately / (lately + _HALF_MOMENTUM), activity, (coarse(np.maximum(1, lift), 4) / 64) ** 1.5

    @property
    def _answers(self) -> tuple[Rows, Rows]:
        return self._accounts.interactions.accepted.backward, self._accounts.interactions.refused.backward

    def _grow(self) -> int:
        count = self._graph.tables.users.count
        self.ceilings = grown(self.ceilings, count)
        self.topics.grow(count)
        self.by_account, self.share = grown(self.by_account, count), grown(self.share, count)
        self._attention, self._appeal = grown(self._attention, count), grown(self._appeal, count)
        self._vote, self._level = grown(self._vote, count), grown(self._level, count)
        return count

    def _recount_votes(self, voters: Array, accounts: Array) -> Array:
        """Returns the accounts whose level has changed.

        A user who follows and accepts n accounts gives each 1 / (n + 1) of a vote. So accounts that only follow each
        other get less than one vote each, however many they are.
        """
        if not (len(voters) or len(accounts)):
            return accounts
        follows, accepted = self._graph.follows, self._accounts.interactions.accepted
        chosen = follows.forward.size[voters] + accepted.forward.size[voters]
        votes = (chosen <= _MOST_VOTED) / (chosen + 1)
        moved, self._vote[voters] = voters[votes != self._vote[voters]], votes
        accounts = distinct(accounts, follows.forward.take(moved).data, accepted.forward.take(moved).data)
        levels = np.zeros(len(accounts), np.int8)
        _count_votes((follows.backward.view, accepted.backward.view), self._vote, accounts, levels)
        before, self._level[accounts] = self._level[accounts], levels
        self._levels += np.bincount(levels, minlength=4) - np.bincount(before, minlength=4)
        self._bar = 3 if self._levels[3] >= _ENOUGH else 2 if self._levels[2:].any() else 1
        return np.asarray(accounts[levels != before])

    def _recount_attention(self, accounts: Array) -> None:
        if not len(accounts):
            return
        fans = self._graph.follows.backward.size[accounts] + self._answers[0].size[accounts]
        attention = fans + self.lately(accounts)
        self._total += int(attention.sum() - self._attention[accounts].sum())
        self._attention[accounts] = attention

    def _priors_of(self, accounts: Array) -> Array:
        priors = np.zeros(len(accounts), PRIOR)
        priors["weight"] = np.prod(self.factors(accounts), axis=0)
        priors["category"] = self._accounts.profiles.category[accounts]
        priors["established"] = self._level[accounts] >= self._bar
        reach = self._graph.follows.forward.size[accounts] + self.recency.contacts[accounts]
        priors["credible"] = priors["established"] | (reach <= _FEW)
        return priors

    def _retag(self, accounts: Array) -> Array:
        """Returns those whose topics have changed. Words in posts are left out, since they change with every post."""
        pairs = np.unique(self._accounts.interests.by_class(keyword_weights(self._graph, accounts, posts=False))[0])
        before = self.topics.take(accounts)
        self.topics.replace(accounts, rows_of(pairs, len(accounts)))
        return np.asarray(accounts[np.setxor1d(pairs, pairs_of(before, before.data), assume_unique=True) >> 32])

    def _renew_popular(self, accounts: Array) -> bool:
        """Returns whether `share` has changed."""
        priors, features = self.by_account[accounts], self._accounts
        fit = priors["established"] & ~features.profiles.ineligible[accounts] & features.settings.fallback
        appeal = coarse(self._attention[accounts], 3) * priors["weight"] * fit
        least = self._appeal[self.popular[-1]] * (1 - 2 * TIE) if len(self.popular) == _MOST_POPULAR else 0.0
        moved = (appeal != self._appeal[accounts]) & ((appeal >= least) | (self.share[accounts] > 0))
        self._appeal[accounts], before = appeal, (self.popular, self.share[self.popular])
        if moved.any():
            contenders, best = np.flatnonzero(self._appeal).astype(ID), allocate(_MOST_POPULAR)
            scored = Scored(contenders, self._appeal[contenders])
            self.share[self.popular] = 0
            self.popular = best.tags[: select(features.network.names, scored, len(contenders), best, _MOST_POPULAR)]
        self.share[self.popular] = coarse(self._attention[self.popular], 3) / coarse(np.array(self._total), 2)
        return not (np.array_equal(before[0], self.popular) and np.array_equal(before[1], self.share[self.popular]))


@kernel
def _count_votes(voters: tuple[Ragged, Ragged], vote: Array, accounts: Array, levels: Array) -> None:
    """The level is 3 from two votes, 2 from one, and 1 from any. Counting stops at two, so a celebrity costs little."""
    for position in range(len(accounts)):
        votes = 0.0
        for rows in voters:
            for voter in row(rows, accounts[position]):
                votes += vote[voter]
                if votes >= 2:
                    break
        levels[position] = 1 + min(2, int(votes + 1e-9)) if votes > 0 else 0
