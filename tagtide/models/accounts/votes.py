"""What a user's surroundings say of each account: followees, followers, and users who follow or answer alike."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel
from tagtide.arrays.ragged import ID, Ragged, row
from tagtide.arrays.top_k import TIE, offer
from tagtide.models.accounts.features import AccountGraph
from tagtide.models.accounts.listing import LEAST_SCORE, Workspace, begin, close, is_open
from tagtide.state.graph.blocks import first_hop, mark_barred
from tagtide.state.graph.shares import share_at

VOTES = (
    "influence", "followees_following", "adamic_adar", "followers_following", "follows_user", "followed_by_alike",
    "followed_by_closest", "accepted_by_accepters", "refused_by_accepters", "accepted_by_refusers",
    "refused_by_refusers", "accepted_by_alike", "alike", "co_followed",
)  # fmt: skip
(
    _INFLUENCE, _FOLLOWEES_FOLLOWING, _ADAMIC_ADAR, _FOLLOWERS_FOLLOWING, _FOLLOWS_USER, _FOLLOWED_BY_ALIKE,
    _FOLLOWED_BY_CLOSEST, _ACCEPTED_BY_ACCEPTERS, _REFUSED_BY_ACCEPTERS, _ACCEPTED_BY_REFUSERS,
    _REFUSED_BY_REFUSERS, _ACCEPTED_BY_ALIKE, _ALIKE, _CO_FOLLOWED,
) = range(len(VOTES))  # fmt: skip
# How many candidates each of these votes adds.
NOMINATIONS = (
    (_INFLUENCE, 40), (_FOLLOWED_BY_ALIKE, 40), (_FOLLOWERS_FOLLOWING, 20), (_FOLLOWS_USER, 20), (_ALIKE, 10),
    (_CO_FOLLOWED, 10), (_ACCEPTED_BY_ACCEPTERS, 20),
)  # fmt: skip
_CROWD = 2000  # A longer row says little about anyone in it, and is not read.
_NEIGHBOURS, _ANSWERING_NEIGHBOURS = 48, 250


class Votes(NamedTuple):
    """Scratch space for one user's votes. Row 0 of `votes` stays empty, for accounts that have none."""

    rows: Array  # By user.
    accounts: Array  # By row.
    votes: Array
    used: Array  # How many rows.


def no_votes(users: int) -> Votes:
    return Votes(np.zeros(users, ID), np.zeros(users, ID), np.zeros((users, len(VOTES))), np.zeros(1, ID))


@kernel
def count_votes(
    network: AccountGraph,
    workspace: Workspace,
    users: Array,
    accounts: Ragged,
    nominate: bool,
    counts: Votes,
    out: Array,
) -> None:
    """Write the VOTES of each user's accounts. With `nominate`, first append the best by several of the votes."""
    for position in range(len(users)):
        user, first = users[position], accounts.start[position]
        mark_barred(network.blocks, user, workspace.barred, True)
        _collect(network, workspace, counts, user)
        if nominate:
            size = accounts.size[position]
            accounts.size[position] = _nominate(network, workspace, counts, user, accounts.data[first:], size)
        for index in range(first, first + accounts.size[position]):
            number = 0 if workspace.barred[accounts.data[index]] else counts.rows[accounts.data[index]]
            for column in range(out.shape[1]):
                out[index, column] = counts.votes[number, column]
        mark_barred(network.blocks, user, workspace.barred, False)
        for number in range(1, counts.used[0] + 1):
            counts.rows[counts.accounts[number]] = 0
            for column in range(out.shape[1]):
                counts.votes[number, column] = 0
        counts.used[0] = 0


@inlined
def _votes_of(counts: Votes, account: int) -> Array:
    if counts.rows[account] == 0:
        counts.used[0] += 1
        counts.rows[account], counts.accounts[counts.used[0]] = counts.used[0], account
    return counts.votes[counts.rows[account]]  # type: ignore[no-any-return]


@inlined
def _unless_crowded(rows: Ragged, user: int) -> Array:
    return row(rows, user)[: rows.size[user] if rows.size[user] <= _CROWD else 0]


@kernel
def _vote(counts: Votes, rows: Ragged, voter: int, column: int, weight: float) -> None:
    for account in _unless_crowded(rows, voter):
        _votes_of(counts, account)[column] += weight


@kernel
def _collect(network: AccountGraph, workspace: Workspace, counts: Votes, user: int) -> None:
    """Each voter adds a weight to every account that they follow, accept or refuse.

    A followee v adds P[u,v] · P[v,x], 1, and 1 / ln(2 + v's follows in both directions). A follower v adds
    1 / (v's followees · u's followers). A neighbour adds a power of the cosine of their row with the user's.
    """
    followees, own_shares = first_hop(network, user)
    for index in range(len(followees)):
        followee, share = followees[index], share_at(own_shares, index)
        onward, shares = row(network.followees, followee), row(network.shares, followee)
        rarity = 1 / np.log(2 + len(onward) + network.followers.size[followee])
        for other in range(len(onward)):
            votes = _votes_of(counts, onward[other])
            votes[_INFLUENCE] += share * share_at(shares, other)
            votes[_FOLLOWEES_FOLLOWING] += 1
            votes[_ADAMIC_ADAR] += rarity
    for follower in _unless_crowded(network.followers, user):
        if workspace.barred[follower]:
            continue
        _votes_of(counts, follower)[_FOLLOWS_USER] = 1 / np.sqrt(network.followees.size[follower])
        weight = 1 / network.followees.size[follower] / network.followers.size[user]
        _vote(counts, network.followees, follower, _FOLLOWERS_FOLLOWING, weight)
    for index in range(_neighbours(network.followees, network.followers, network.names, workspace, user, _NEIGHBOURS)):
        other, cosine = workspace.best.tags[index], workspace.best.scores[index]
        _votes_of(counts, other)[_ALIKE] = cosine
        _vote(counts, network.followees, other, _FOLLOWED_BY_ALIKE, cosine * cosine)
        _vote(counts, network.followees, other, _FOLLOWED_BY_CLOSEST, (cosine / workspace.best.scores[0]) ** 8)
        _vote(counts, network.accepted, other, _ACCEPTED_BY_ALIKE, cosine)
    for index in range(_neighbours(network.followers, network.followees, network.names, workspace, user, _NEIGHBOURS)):
        _votes_of(counts, workspace.best.tags[index])[_CO_FOLLOWED] = workspace.best.scores[index]
    for answers, answerers, column in (
        (network.accepted, network.accepters, _ACCEPTED_BY_ACCEPTERS),
        (network.refused, network.refusers, _ACCEPTED_BY_REFUSERS),
    ):
        for index in range(_neighbours(answers, answerers, network.names, workspace, user, _ANSWERING_NEIGHBOURS)):
            other, cosine = workspace.best.tags[index], workspace.best.scores[index]
            _vote(counts, network.accepted, other, column, cosine)
            _vote(counts, network.refused, other, column + 1, cosine)  # Refused by them.


@kernel
def _neighbours(forward: Ragged, backward: Ragged, names: Ragged, workspace: Workspace, user: int, limit: int) -> int:
    """Leave as the workspace's best the users whose rows have the highest cosine with the user's. Returns how many.

    Nobody who is barred is among them.
    """
    count, kept, bar = 0, 0, 0.0
    for shared in _unless_crowded(forward, user):
        for other in _unless_crowded(backward, shared):
            workspace.touched[count] = other
            count += workspace.sums[other] == 0
            workspace.sums[other] += 1
    for other in workspace.touched[:count]:
        cosine = workspace.sums[other] / np.sqrt(1.0 * forward.size[user] * forward.size[other])
        workspace.sums[other] = 0
        if cosine >= bar and other != user and not workspace.barred[other]:
            kept = offer(names, workspace.best, kept, limit, other, cosine)
            bar = workspace.best.scores[kept - 1] * (1 - 2 * TIE) if kept == limit else 0.0
    return kept


@kernel
def _nominate(network: AccountGraph, workspace: Workspace, counts: Votes, user: int, accounts: Array, size: int) -> int:
    """Append the best by each of NOMINATIONS to the first `size` accounts. Returns the new size."""
    begin(network, workspace, user, workspace.nothing)
    for account in accounts[:size]:
        close(workspace, account)
    for column, limit in NOMINATIONS:
        kept, bar = 0, LEAST_SCORE
        for number in range(1, counts.used[0] + 1):
            account, votes = counts.accounts[number], counts.votes[number, column]
            if votes >= bar and is_open(network.eligibility, workspace, account):
                kept = offer(network.names, workspace.best, kept, limit, account, votes)
                bar = workspace.best.scores[kept - 1] * (1 - 2 * TIE) if kept == limit else bar
        for account in workspace.best.tags[:kept]:
            close(workspace, account)
            accounts[size] = account
            size += 1
    return size
