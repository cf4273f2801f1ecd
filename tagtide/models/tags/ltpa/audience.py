"""Step 1 the other way round: one tag's score for every user whom it reaches."""

from collections.abc import Iterator

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.pairs import rows_of
from tagtide.arrays.ragged import ID, Ragged, distinct, pieces, row, take
from tagtide.state.graph.blocks import gain, mark_barred, mark_muted
from tagtide.state.graph.shares import with_shares
from tagtide.state.graph.social_graph import Network

_USERS_AT_ONCE = 1024


def tag_scores(network: Network, tag: int, radius: int) -> Iterator[tuple[Array, Array, float]]:
    """The users who lack the tag and have s(u,t) > 0, their scores, and the most that a later user scores.

    They come in pieces, the best first, since a block or a mute calls for a walk of the user's own.
    """
    holders = users = network.held_by.at(tag)
    layers = np.zeros((4, len(network.tags.size)))  # By hops and user: (PʰT)[u,t] · idf.
    layers[0, holders] = network.idf[tag] / network.tags.size[holders]
    for hop in range(radius):
        users = distinct(take(network.followers, users).data)
        followees, shares = with_shares(network.followees, network.shares, users)
        if len(users):
            layers[hop + 1, users] = np.add.reduceat(layers[hop][followees.data] * shares, followees.start)
    gains = gain(network.mutes, np.arange(layers.shape[1]))
    totals = layers[1 : radius + 1].sum(axis=0) * gains
    totals[holders] = 0
    reached = np.flatnonzero(totals).astype(ID)
    ordered = pieces(reached[np.argsort(-totals[reached], kind="stable")], _USERS_AT_ONCE)
    concerned, marks = network.mutes.muted.size > 0, np.zeros((2, len(totals)), bool)
    for side in network.blocks:
        concerned[take(side, holders).data] = True
    links: list[Ragged] = []
    for number, users in enumerate(ordered, 1):
        scores, anew = totals[users], concerned[users]
        if anew.any():
            links = links or [_links(network, layers, hops) for hops in (1, 2, 3)]
            exact = np.empty(anew.sum())
            _walk(network, tuple(links), layers[0], users[anew], marks, exact)
            scores[anew] = exact * gains[users[anew]]
        yield users[scores > 0], scores[scores > 0], totals[ordered[number][0]] if number < len(ordered) else 0.0


def _links(network: Network, layers: Array, hops: int) -> Ragged:
    """By user: the followees with whom a path of so many hops to a holder begins, and their shares."""
    users = np.flatnonzero(layers[hops])
    followees, shares = with_shares(network.followees, network.shares, users)
    leading = layers[hops - 1][followees.data] > 0
    pairs = np.repeat(users << 32, followees.size) | followees.data
    return rows_of(pairs[leading], layers.shape[1], shares[leading])


@kernel
def _walk(network: Network, links: tuple[Ragged, ...], held: Array, users: Array, marks: Array, out: Array) -> None:
    """s(u,t) without the paths that end at someone who is barred from u, or pass someone whom u has muted."""
    barred, muted = marks[0], marks[1]
    for position in range(len(users)):
        user = users[position]
        mark_barred(network.blocks, user, barred, True)
        mark_muted(network.mutes, user, muted, True)
        out[position] = _one_hop(links[0], held, user, barred) + _two_hops(links, held, user, barred, muted)
        for link in row(links[2], user):
            if not muted[link["key"]]:
                out[position] += link["value"] * _two_hops(links, held, link["key"], barred, muted)
        mark_barred(network.blocks, user, barred, False)
        mark_muted(network.mutes, user, muted, False)


@kernel
def _two_hops(links: tuple[Ragged, ...], held: Array, user: int, barred: Array, muted: Array) -> float:
    total = 0.0
    for link in row(links[1], user):
        if not muted[link["key"]]:
            total += link["value"] * _one_hop(links[0], held, link["key"], barred)
    return total


@kernel
def _one_hop(links: Ragged, held: Array, user: int, barred: Array) -> float:
    total = 0.0
    for link in row(links, user):
        total += 0.0 if barred[link["key"]] else link["value"] * held[link["key"]]
    return total
