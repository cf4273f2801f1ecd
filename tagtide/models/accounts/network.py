"""The rankers that need only follows: accounts two hops away by social influence, and the most followed."""

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.ragged import Ragged, row
from tagtide.arrays.top_k import Scored, offer
from tagtide.models.accounts.features import AccountFeatures, AccountGraph
from tagtide.models.accounts.listing import HYBRID, NETWORK, POPULAR, Workspace, Workspaces, begin, consider, finish
from tagtide.state.graph.blocks import first_hop, mark_barred
from tagtide.state.graph.shares import share_at


class TwoHops:
    """`network`: s(u,x) = Σ P[u,v] · P[v,x] over followees v.

    >>> from tagtide.testing import example
    >>> [(each.account, each.score) for each in example({"accounts.ranker": "network"}).accounts("a")]
    [('d', 0.75)]
    """

    def __init__(self, accounts: AccountFeatures, workspaces: Workspaces) -> None:
        self._workspaces = workspaces

    def extend(self, users: Array, lists: Array) -> None:
        self._workspaces.call(_extend, users, lists)

    def scores(self, users: Array, accounts: Ragged) -> Array:
        scores = np.zeros(len(accounts.data))
        self._workspaces.call(_score, users, accounts, scores=scores)
        return scores


class MostFollowed:
    """`popular`: the account's followers / M.

    >>> from tagtide.testing import example
    >>> [(each.account, each.score) for each in example({"accounts.ranker": "popular"}).accounts("a")]
    [('d', 0.1666667)]
    """

    def __init__(self, accounts: AccountFeatures, workspaces: Workspaces) -> None:
        self._accounts, self._workspaces = accounts, workspaces

    def extend(self, users: Array, lists: Array) -> None:
        network = self._accounts.network
        ruled_out = sum(rows.size[users] for rows in (network.followees, network.declined, *network.blocks))
        count = int(np.max(ruled_out, initial=0)) + lists.shape[1] + 1
        restricted = self._accounts.graph.languages.restricted(users)
        while True:
            top = self._accounts.most_followed(count)
            self._workspaces.call(extend_from, users, lists, falling=Scored(top, self._shares(top)))
            if len(top) < count or lists["account"][restricted, -1].all():
                return
            count = 4 * len(top)  # Any number of them may have other languages.

    def scores(self, users: Array, accounts: Ragged) -> Array:
        return self._shares(accounts.data)

    def _shares(self, accounts: Array) -> Array:
        graph = self._accounts.graph
        return np.asarray(graph.follows.backward.size[accounts] / max(1, graph.statistics.population))


@kernel
def extend_from(network: AccountGraph, workspace: Workspace, users: Array, lists: Array, falling: Scored) -> None:
    """Fill the lists from accounts that score the same for everyone."""
    for position in range(len(users)):
        begin(network, workspace, users[position], lists[position])
        for index in range(len(falling.tags)):
            if falling.scores[index] < workspace.bar[0]:
                break
            consider(network.names, network.eligibility, workspace, falling.tags[index], falling.scores[index])
        finish(workspace, lists[position], POPULAR, 0.0)


@kernel
def credit(network: AccountGraph, workspace: Workspace, users: Array, lists: Array) -> None:
    """For each account that the network or the learned ranker chose, name the two followees who add most to s(u,x)."""
    for position in range(len(users)):
        followees, shares = first_hop(network, users[position])
        for place in lists[position]:
            if place["source"] == HYBRID or place["source"] == POPULAR or place["reason"] or not place["account"]:
                continue
            kept, account = 0, place["account"]
            for index in range(len(followees)):
                followee = followees[index]
                onward, found = row(network.followees, followee), -1
                for other in range(len(onward)):
                    found = max(found, other if onward[other] == account else -1)
                onward_share = share_at(row(network.shares, followee), found) if found >= 0 else 0.0
                influence = share_at(shares, index) * onward_share
                if influence > 0:
                    kept = offer(network.names, workspace.best, kept, 2, followee, influence)
            place["first"], place["second"] = workspace.best.tags[0] * (kept > 0), workspace.best.tags[1] * (kept > 1)


@kernel
def _spread(network: AccountGraph, workspace: Workspace, user: int) -> int:
    """Leave s(u,x) = Σ P[u,v] · P[v,x] in the workspace's sums. Returns how many accounts were touched."""
    count, sums = 0, workspace.sums
    followees, own_shares = first_hop(network, user)
    for index in range(len(followees)):
        followee, share = followees[index], share_at(own_shares, index)
        onward, shares = row(network.followees, followee), row(network.shares, followee)
        for other in range(len(onward)):
            influence = share * share_at(shares, other)
            workspace.touched[count] = onward[other]
            count += (sums[onward[other]] == 0) & (influence > 0)
            sums[onward[other]] += influence
    return count


@kernel
def _extend(network: AccountGraph, workspace: Workspace, users: Array, lists: Array) -> None:
    for position in range(len(users)):
        begin(network, workspace, users[position], lists[position])
        for account in workspace.touched[: _spread(network, workspace, users[position])]:
            if workspace.sums[account] >= workspace.bar[0]:
                consider(network.names, network.eligibility, workspace, account, workspace.sums[account])
            workspace.sums[account] = 0
        finish(workspace, lists[position], NETWORK, 0.0)


@kernel
def _score(network: AccountGraph, workspace: Workspace, users: Array, accounts: Ragged, scores: Array) -> None:
    for position in range(len(users)):
        count = _spread(network, workspace, users[position])
        mark_barred(network.blocks, users[position], workspace.barred, True)
        for index in range(accounts.start[position], accounts.start[position] + accounts.size[position]):
            scores[index] = 0.0 if workspace.barred[accounts.data[index]] else workspace.sums[accounts.data[index]]
        mark_barred(network.blocks, users[position], workspace.barred, False)
        for account in workspace.touched[:count]:
            workspace.sums[account] = 0
