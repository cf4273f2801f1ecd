"""The default account ranker, which needs no training."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tagtide.arrays.hashed_sums import HashedSums, add_to, begin_sums, clear_sums, hashed_sums, place_of, sum_of
from tagtide.arrays.kernels import Array, PerThread, inlined, kernel, prefetch
from tagtide.arrays.ragged import ID, Ragged, prefetch_bounds, prefetch_row, prefetch_whole, row
from tagtide.arrays.top_k import Scored, allocate, offer
from tagtide.models.accounts.features import AccountFeatures, AccountGraph
from tagtide.models.accounts.listing import (
    NETWORK,
    POPULAR,
    REASONS,
    Workspace,
    Workspaces,
    appended,
    begin,
    consider,
    finish,
    is_open,
)
from tagtide.models.accounts.priors import CEILINGS, FACTORS, LATELY
from tagtide.state.graph.blocks import first_hop, mark_barred
from tagtide.state.graph.recency import AGES, SORTS, UNDATED_CONTACT, links_to
from tagtide.state.graph.shares import share_at

EVIDENCE = ("network", "follows_you", "interacts_with_you", "you_interact", "popular")
TERMS = np.dtype([(name, np.float64) for name in (*EVIDENCE, "interests", *FACTORS, "score")])
_BY_FOLLOWEES, _BY_FOLLOWERS, _SHARED_INTERESTS = map(
    REASONS.index, ("followed_by_followees", "followed_by_followers", "shared_interests")
)
FLOOR = 0.05  # So that any pair has a score.
HALFWAY = 4  # The z that scores 0.5.
POPULARITY = 30
_NEW_FOLLOWER = np.array([0, 0, *(2 * LATELY / LATELY[0])])  # By `follows_you` of _CONTACT.
_INTERACTS, INTERACTED = 0.5, 1.0  # The account with the user, and the user with the account.
BY_LINK = np.array([*_NEW_FOLLOWER[2:], _INTERACTS, _INTERACTS])  # The most that each sort of link to the user adds.
_SHARED_TOPICS, _SHARED_CATEGORY = 8, 4
_CROWD = 2000  # Followers. Whoever has more does not know them.
_HUB, _MOST_READ = 5000, 1_000_000  # Follows: of one tie, and of all of a user's ties.
_BANDS = len(AGES)
# Each is 0 for no, 1 for some time, and from 2 on for each band of age.
_CONTACT = np.dtype([(name, np.uint8) for name in ("follows_you", "interacts_with_you", "you_interact")])


class _Known(NamedTuple):
    """`Priors`, as kernels read them."""

    priors: Array
    topics: Ragged
    popular: Array
    share: Array
    ceilings: Array
    categorised: bool
    links: Ragged  # Of `Recency`.
    approached_by: Ragged  # By account: all who interact with it, and others.


class _User(NamedTuple):
    """Scratch space for one user. All but `met` and `strengths` is 0 between users."""

    contacts: Array  # _CONTACT, by account.
    met: Array  # The accounts whose contact is not all 0.
    met_count: Array
    interest: Array  # c(u,C), scaled to length 1, by keyword class.
    categories: Array  # Whether each is theirs, or that of an account which they follow or have accepted.
    openness: Array  # 1 / (1 + their followees): how much counts what they might have acted on long ago.
    strengths: Array  # Of their ties.
    network: HashedSums  # The term, by account.
    backers: Scored  # Two for each place of their list.


class Blend:
    """z / (z + 4), with z = (0.05 + the sum of the EVIDENCE) · interests · momentum · activity · acceptance.

    >>> from tagtide.testing import example
    >>> [(each.account, each.reason) for each in example({}).accounts("a")]
    [('d', 'followed_by_followees'), ('e', 'follows_you')]
    """

    def __init__(self, accounts: AccountFeatures, workspaces: Workspaces) -> None:
        self._accounts, self._workspaces, self._users = accounts, workspaces, PerThread(_user)

    def extend(self, users: Array, lists: Array) -> None:
        self._run(_extend, lists.shape[1], users, lists)

    def scores(self, users: Array, accounts: Ragged) -> Array:
        return np.asarray(self.terms(users, accounts)["score"])

    def terms(self, users: Array, accounts: Ragged) -> Array:
        """TERMS for each of a user's accounts."""
        terms = np.zeros(len(accounts.data), TERMS)
        self._run(partial(_terms, out=terms), 0, users, accounts)
        for name, values in zip(FACTORS, self._accounts.priors.factors(accounts.data), strict=True):
            terms[name] = values
        return terms

    def z_of(self, users: Array, accounts: Array) -> Array:
        """z for each user and the account beside them, or 0 if it may not be suggested. Quicker than `terms`."""
        z = np.zeros(len(users))
        self._run(_z_of, 0, users, accounts, z)
        return z

    def _run(self, function: Callable[..., None], places: int, *by_user: Array | Ragged) -> None:
        priors = self._accounts.priors
        links, approached_by = priors.recency.links.view, self._accounts.interactions.targets.backward.view
        limits = priors.ceilings, priors.categorised
        known = _Known(
            priors.by_account, priors.topics.view, priors.popular, priors.share, *limits, links, approached_by
        )
        self._users.grow(len(priors.share), self._accounts.interests.count, places)

        def work(network: AccountGraph, workspace: Workspace, *some: Array | Ragged) -> None:
            function(network, workspace, known, self._users[id(workspace)], *some)

        self._workspaces.call(work, *by_user)


def _user(users: int, classes: int, places: int) -> _User:
    contacts = np.zeros(users, _CONTACT), np.zeros(users, ID), np.zeros(1, ID)
    interests = np.zeros(classes), np.zeros(classes, bool), np.zeros(1)
    return _User(*contacts, *interests, np.zeros(users), hashed_sums(min(users, _MOST_READ)), allocate(2 * places))


@inlined
def _known_followers(network: AccountGraph, rows: Ragged, user: int) -> Array:
    return row(rows, user)[: rows.size[user] if network.followers.size[user] <= _CROWD else 0]


@inlined
def _is_met(contact: Any) -> bool:
    return bool(contact["follows_you"] | contact["interacts_with_you"] | contact["you_interact"])


@inlined
def _meet(own: _User, account: int) -> Any:
    """The account's contact, which the caller must leave above 0."""
    if not _is_met(own.contacts[account]):
        own.met[own.met_count[0]] = account
        own.met_count[0] += 1
    return own.contacts[account]


@kernel
def _mark_contacts(known: _Known, barred: Array, own: _User, user: int, followers: Array, others: Array) -> None:
    """Of these followers, of those of the others who interact with the user, and of whom the user interacts with."""
    for accounts in (followers, others):
        prefetch_bounds(known.links, accounts)
        prefetch_row(known.links, accounts)
    for account in followers:
        if not barred[account]:
            links = links_to(known.links, account, user)
            _meet(own, account)["follows_you"] = 2 + links[0] % SORTS if len(links) and links[0] % SORTS < _BANDS else 1
    for account in others:
        links = links_to(known.links, account, user)
        if len(links) and links[-1] % SORTS >= UNDATED_CONTACT:
            _meet(own, account)["interacts_with_you"] = 1 + links[-1] % SORTS - UNDATED_CONTACT
    for link in row(known.links, user):
        if link % SORTS >= UNDATED_CONTACT:
            _meet(own, link // SORTS)["you_interact"] = 1 + link % SORTS - UNDATED_CONTACT


@inlined
def _mark_all(network: AccountGraph, known: _Known, barred: Array, own: _User, user: int) -> None:
    """Fill `own` for the user."""
    _mark(network, known, barred, own, user, True)
    followers = _known_followers(network, network.followers, user)
    _mark_contacts(known, barred, own, user, followers, _known_followers(network, known.approached_by, user))


@kernel
def _mark(network: AccountGraph, known: _Known, barred: Array, own: _User, user: int, on: Any) -> None:
    """Fill `own` for the user, but for the contacts, or clear all of it."""
    mark_barred(network.blocks, user, barred, True)
    own.openness[0] = on / (1 + network.followees.size[user])
    if on:
        prefetch_bounds(network.followees, row(network.followees, user))
    else:
        for account in own.met[: own.met_count[0]]:
            contact = own.contacts[account]
            contact["follows_you"] = contact["interacts_with_you"] = contact["you_interact"] = 0
        own.met_count[0] = 0
    if known.categorised:
        for rows in (network.followees, network.accepted):
            for account in row(rows, user):
                if not barred[account]:
                    own.categories[known.priors[account]["category"]] = on
        own.categories[known.priors[user]["category"]], own.categories[0] = on, False
    length = 0.0
    for interest in row(network.interests, user):
        length += interest["value"] ** 2
    for interest in row(network.interests, user):
        own.interest[interest["key"]] = on * interest["value"] / np.sqrt(length)
    mark_barred(network.blocks, user, barred, on)


@inlined
def _ties(network: AccountGraph, user: int) -> Array:
    """The user's followees or, if they have none, their followers."""
    if network.followees.size[user]:
        return first_hop(network, user)[0]
    return _known_followers(network, network.followers, user)


@inlined
def dilution(followees: int) -> float:
    """What a path is divided by, if it passes through someone who follows so many."""
    return float(np.cbrt(1.0 + followees))


@inlined
def _strength(network: AccountGraph, own: _User, user: int, ties: Array, index: int) -> float:
    """√P[u,v] / ∛(1 + v's followees), doubled if they follow each other. 0 for a hub."""
    follows = network.followees.size[ties[index]]
    if follows > min(_HUB, _MOST_READ // len(ties)):
        return 0.0
    mutual = own.contacts[ties[index]]["follows_you"] > 0  # Not if they are muted.
    if not network.followees.size[user]:
        return float(mutual * np.sqrt(1 / len(ties)) / dilution(follows))
    return float((1 + mutual) * np.sqrt(share_at(first_hop(network, user)[1], index)) / dilution(follows))


@kernel
def _spread(network: AccountGraph, known: _Known, own: _User, user: int) -> int:
    """Sum each account's `network`. Returns how many accounts were touched."""
    ties, paths, count = _ties(network, user), 0, 0
    chosen = network.followees.size[user] > 0  # Anyone can become a follower, so theirs must be established.
    prefetch_row(network.followees, ties)
    for index in range(len(ties)):
        own.strengths[index] = _strength(network, own, user, ties, index)
        if own.strengths[index] > 0:
            prefetch_whole(network.followees, ties[index])
            paths += network.followees.size[ties[index]]
    begin_sums(own.network, paths)
    for index in range(len(ties)):
        strength = own.strengths[index]
        if strength > 0:
            for account in row(network.followees, ties[index]):
                if chosen or known.priors[account]["established"]:
                    prefetch(known.ceilings, account)
                    count = add_to(own.network, count, account, strength)
    return count


@inlined
def _evidence(known: _Known, own: _User, account: int) -> tuple[float, float, float, float, float]:
    contact, old = own.contacts[account], own.openness[0]
    return (
        sum_of(own.network, account),
        _NEW_FOLLOWER[contact["follows_you"]] + old * (contact["follows_you"] > 0),
        _INTERACTS * (1.0 if contact["interacts_with_you"] > 1 else old * contact["interacts_with_you"]),
        INTERACTED * (1.0 if contact["you_interact"] > 1 else old * contact["you_interact"]),
        POPULARITY * known.share[account],
    )


@inlined
def _before_interests(known: _Known, own: _User, account: int) -> float:
    network, follows, interacts, interacted, popular = _evidence(known, own, account)
    return float((FLOOR + network + follows + interacts + interacted + popular) * known.priors[account]["weight"])


@kernel
def _interests(topics: Ragged, own: _User, account: int, category: int) -> float:
    """1 + openness · (8 √cosine of the user's interests and the account's topics + 4 for a category they like)."""
    overlap = 0.0
    for topic in row(topics, account):
        overlap += own.interest[topic]
    cosine = overlap / np.sqrt(max(1, topics.size[account]))
    return float(1 + own.openness[0] * (_SHARED_TOPICS * np.sqrt(cosine) + _SHARED_CATEGORY * own.categories[category]))


@inlined
def most_interests(network: AccountGraph, categorised: bool, user: int) -> float:
    """The highest that `interests` can be for the user."""
    shared = _SHARED_TOPICS * (network.interests.size[user] > 0) + _SHARED_CATEGORY * categorised + 1e-6
    return float(1 + shared / (1 + network.followees.size[user]))


@kernel
def _nominate(
    network: AccountGraph, workspace: Workspace, known: _Known, own: _User, accounts: Array, most: float
) -> None:
    """Consider those of the accounts that are candidates. `most` is the highest that `interests` can be."""
    for account in accounts:
        prior, z = known.priors[account], _before_interests(known, own, account)
        if z * most < workspace.bar[0] or not is_open(network.eligibility, workspace, account):
            continue
        if prior["credible"] or sum_of(own.network, account) > 0 or own.contacts[account]["you_interact"] > 0:
            z *= _interests(known.topics, own, account, prior["category"])
            consider(network.names, network.eligibility, workspace, account, z)


@kernel
def _extend(network: AccountGraph, workspace: Workspace, known: _Known, own: _User, users: Array, lists: Array) -> None:
    for position in range(len(users)):
        user, places, following = users[position], lists[position], users[min(position + 1, len(users) - 1)]
        for rows in (network.followees, network.followers, known.approached_by, known.links):
            prefetch_whole(rows, following)
        begin(network, workspace, user, places)
        _mark_all(network, known, workspace.barred, own, user)
        size, most = _spread(network, known, own, user), most_interests(network, known.categorised, user)
        for accounts in (own.met[: own.met_count[0]], known.popular):
            _nominate(network, workspace, known, own, accounts, most)
        ids, sums = own.network.ids, own.network.sums
        for place in own.network.touched[:size]:  # Those that are left have no other evidence.
            if (FLOOR + sums[place]) * CEILINGS[known.ceilings[ids[place]]] * most >= workspace.bar[0]:
                _nominate(network, workspace, known, own, ids[place:][:1], most)
        finish(workspace, places, NETWORK, 0.0)
        added = appended(workspace, places)
        _give_reasons(known, own, network.followees.size[user] > 0, added)
        _credit(network, own, user, added)
        clear_sums(own.network, size)
        _mark(network, known, workspace.barred, own, user, False)


@kernel
def _give_reasons(known: _Known, own: _User, follows: bool, places: Array) -> None:
    """The reason is the largest of the EVIDENCE. This also turns z into the score."""
    for place in places:
        account, largest = place["account"], 0
        evidence = _evidence(known, own, account)
        for index in range(len(evidence)):
            largest = index if evidence[index] > evidence[largest] * (1 + 1e-9) else largest
        place["score"] /= place["score"] + HALFWAY
        place["reason"] = _BY_FOLLOWEES + largest if largest or follows else _BY_FOLLOWERS
        if largest == len(evidence) - 1:
            place["source"] = POPULAR
            if _interests(known.topics, own, account, known.priors[account]["category"]) > 1:
                place["reason"] = _SHARED_INTERESTS


@kernel
def _credit(network: AccountGraph, own: _User, user: int, places: Array) -> None:
    """Name the two followees who add most to each place's `network`. That gives way to the place's number, negated."""
    table = own.network
    for number in range(len(places)):
        if sum_of(table, places[number]["account"]):
            table.sums[place_of(table, places[number]["account"])] = -1 - number
    followees, backers = first_hop(network, user)[0], own.backers
    for index in range(len(followees)):
        strength = own.strengths[index]
        if strength > 0:
            for account in row(network.followees, followees[index]):
                if sum_of(table, account) < 0:
                    first = 2 * int(-1 - sum_of(table, account))
                    two = Scored(backers.tags[first:], backers.scores[first:])
                    offer(network.names, two, 2, 2, followees[index], strength)
    for number in range(len(places)):
        place, first = places[number], 2 * number
        place["first"], place["second"] = backers.tags[first], backers.tags[first + 1]
        for index in (first, first + 1):
            backers.tags[index], backers.scores[index] = 0, 0


@kernel
def _z_of(
    network: AccountGraph, workspace: Workspace, known: _Known, own: _User, users: Array, accounts: Array, out: Array
) -> None:
    """Of the user's followers, only the account and the ties that follow it are marked."""
    barred = workspace.barred
    begin_sums(own.network, 1)
    for position in range(len(users)):
        user, account = users[position], accounts[position]
        begin(network, workspace, user, workspace.nothing)
        if not is_open(network.eligibility, workspace, account):
            continue
        _mark(network, known, barred, own, user, True)
        ties, known_of, size = _ties(network, user), int(network.followers.size[user] <= _CROWD), 0
        prefetch_row(network.followees, ties)
        for index in range(len(ties)):
            if network.followees.size[ties[index]] <= _HUB and _follows(network.followees, ties[index], account):
                mutual = ties[index : index + known_of * _follows(network.followees, ties[index], user)]
                if len(mutual):
                    _mark_contacts(known, barred, own, user, mutual, mutual[:0])
                size = add_to(own.network, size, account, _strength(network, own, user, ties, index))
        one = accounts[position : position + known_of]
        _mark_contacts(known, barred, own, user, one[: int(_follows(network.followees, account, user))], one)
        interests = _interests(known.topics, own, account, known.priors[account]["category"])
        out[position] = _before_interests(known, own, account) * interests
        clear_sums(own.network, size)
        _mark(network, known, barred, own, user, False)


@kernel
def _follows(followees: Ragged, user: int, account: int) -> bool:
    accounts, found = row(followees, user), False
    for index in range(len(accounts)):
        found |= accounts[index] == account
    return found


@kernel
def _terms(
    network: AccountGraph, workspace: Workspace, known: _Known, own: _User, users: Array, accounts: Ragged, out: Array
) -> None:
    """Write the TERMS of each user's accounts, but for the FACTORS."""
    for position in range(len(users)):
        _mark_all(network, known, workspace.barred, own, users[position])
        size = _spread(network, known, own, users[position])
        for index in range(accounts.start[position], accounts.start[position] + accounts.size[position]):
            account, terms = accounts.data[index], out[index]
            if workspace.barred[account]:
                continue
            evidence = _evidence(known, own, account)
            terms["network"], terms["follows_you"], terms["interacts_with_you"] = evidence[:3]
            terms["you_interact"], terms["popular"] = evidence[3:]
            terms["interests"] = _interests(known.topics, own, account, known.priors[account]["category"])
            z = _before_interests(known, own, account) * terms["interests"]
            terms["score"] = z / (z + HALFWAY)
        clear_sums(own.network, size)
        _mark(network, known, workspace.barred, own, users[position], False)
