"""The evidence for each tag around one user, summed in integers so that the order of events leaves no trace."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel
from tagtide.arrays.ragged import ID, row
from tagtide.arrays.top_k import precedes
from tagtide.models.tags.learned.summaries import (
    OF_FOLLOWEES,
    OF_FOLLOWERS,
    ONE,
    SummaryScratch,
    Views,
    rounded_share,
    without_barred,
)
from tagtide.state.graph.blocks import any_barred, first_hop, has_blocks, mark_barred
from tagtide.state.graph.shares import share_at
from tagtide.state.graph.social_graph import Network

# docs/rankers.md says what each means. A model is only good for the signals that it was trained on, so one whose
# meaning changes must get a new name.
SIGNALS = (
    *("influence", "followees", "followers", "mutuals", "small_accounts", "similar_tags", "same_circle"),
    *("two_hops", "co_followers", "followers_followees", "followers_followers"),
    *("with_own", "with_own_rare", "with_own_most", "with_nearby", "popularity"),
)
INFLUENCE, FOLLOWEES, FOLLOWERS, MUTUALS, SMALL, SIMILAR, CIRCLE = range(7)
TWO_HOPS, CO_FOLLOWERS, FOLLOWERS_FOLLOWEES, FOLLOWERS_FOLLOWERS = range(7, 11)
WITH_OWN, WITH_OWN_RARE, WITH_OWN_MOST, WITH_NEARBY, POPULARITY = range(11, 16)
WIDTH = len(SIGNALS)
_FOLLOWEE, _FOLLOWER = 1, 2
_WIDEST_CIRCLE = 1000  # Whoever follows more accounts shares a circle with nobody.


class SignalSums(NamedTuple):
    """Each tag that turns up takes the next slot. Slot 0 takes the tags that may not be suggested to the user."""

    slots: Array  # By tag: its slot + 1; all zero between users.
    tags: Array  # By slot.
    sums: Array  # By slot and signal; all zero between users.
    parents: Array  # By slot: the user's own tag that speaks for it most.
    totals: Array  # By signal: what a tag would get if every source held it.
    own: Array  # By tag: whether the user holds it.
    links: Array  # By user: _FOLLOWEE and _FOLLOWER bits; all zero between users.


def signal_sums(users: int, tags: int) -> SignalSums:
    slots, sums = np.zeros(tags + 1, np.uint32), np.zeros((tags + 1, WIDTH), np.int64)
    own, links = np.zeros(tags, np.uint8), np.zeros(users, np.uint8)
    return SignalSums(slots, slots.astype(ID), sums, slots.astype(ID), np.zeros(WIDTH), own, links)


@kernel
def gather(
    network: Network, views: Views, popular: Array, population: int, user: int, scratch: SummaryScratch, out: SignalSums
) -> int:
    """Sum all signals for the user. Returns how many slots are taken; `release` frees them."""
    for signal in range(WIDTH):
        out.totals[signal] = 0
    _mark(network, views, user, out, 1)
    mark_barred(network.blocks, user, scratch.barred, True)
    size, (followees, shares) = 1, first_hop(network, user)
    for index in range(len(followees)):
        other, share = followees[index], rounded_share(share_at(shares, index))
        size = _add_neighbour(network, user, other, share, out, size)
        weight = _inverse_root(network.followers.size[other])
        for kind, signal, factor in ((OF_FOLLOWEES, TWO_HOPS, share), (OF_FOLLOWERS, CO_FOLLOWERS, weight)):
            size = _add_summary(_seen_by(user, network, views, kind, other, scratch), signal, factor, out, size)
    for other in row(views.audience, user):
        if scratch.barred[other]:
            continue
        if out.links[other] == _FOLLOWER:
            size = _add_neighbour(network, user, other, 0.0, out, size)
        weight = _inverse_root(network.followees.size[other])
        for kind, signal in ((OF_FOLLOWEES, FOLLOWERS_FOLLOWEES), (OF_FOLLOWERS, FOLLOWERS_FOLLOWERS)):
            size = _add_summary(_seen_by(user, network, views, kind, other, scratch), signal, weight, out, size)
    if not any_barred(scratch.barred, row(network.followees, user)):  # Or the summary would have a muted one's tags.
        size = _add_nearby(views, user, out, size)
    size = _add_cooccurring(network, views, user, out, size)
    for tag in popular:
        size = _open(out, tag, size)
    for slot in range(1, size):
        out.sums[slot, POPULARITY] = network.holders[out.tags[slot]] * ONE / population
    out.totals[POPULARITY], out.totals[WITH_OWN_MOST] = ONE, ONE
    _mark(network, views, user, out, 0)
    mark_barred(network.blocks, user, scratch.barred, False)
    return size


@inlined
def _seen_by(user: int, network: Network, views: Views, kind: int, owner: int, scratch: SummaryScratch) -> Array:
    """A neighbour's summary, without the tags of those who are barred from the user."""
    size = without_barred(network, views.audience, kind, owner, scratch) if has_blocks(network.blocks, user) else -1
    cached = views.followees if kind == OF_FOLLOWEES else views.followers
    return row(cached, owner) if size < 0 else scratch.entries[:size]


@kernel
def release(out: SignalSums, size: int) -> None:
    for slot in range(size):
        out.slots[out.tags[slot]], out.parents[slot] = 0, 0
        for signal in range(WIDTH):
            out.sums[slot, signal] = 0


@kernel
def _mark(network: Network, views: Views, user: int, out: SignalSums, on: int) -> None:
    for tag in row(network.own, user):
        out.slots[tag], out.own[tag] = on, on
    for tag in row(network.dismissed, user):
        out.slots[tag] = on
    for other in row(network.followees, user):
        out.links[other] = on * _FOLLOWEE
    for other in row(views.audience, user):
        out.links[other] = on * (out.links[other] | _FOLLOWER)


@inlined
def _inverse_root(degree: int) -> float:
    """1 / √(1 + degree), since an account with few follows says more about each of them."""
    return float(1 / np.sqrt(1.0 + degree))


@inlined
def _open(out: SignalSums, tag: int, size: int) -> int:
    new = out.slots[tag] == 0
    out.tags[np.uint64(size)] = tag
    out.slots[tag] += new * (size + 1)
    return size + int(new)


@inlined
def _slot(out: SignalSums, tag: int) -> np.uint64:
    return np.uint64(out.slots[tag]) - np.uint64(1)


@kernel
def _add_neighbour(network: Network, user: int, other: int, share: float, out: SignalSums, size: int) -> int:
    held, theirs, link = row(network.tags, other), row(network.followees, other), out.links[other]
    if not len(held):
        return size
    same_tags, same_accounts = 0, 0
    for tag in held:
        same_tags += out.own[tag]
    for account in theirs[: len(theirs) if len(theirs) <= _WIDEST_CIRCLE else 0]:
        same_accounts += out.links[account] != 0
    circle = same_accounts / np.sqrt((1.0 + len(theirs)) * (1.0 + network.followees.size[user]))
    terms = (
        int(ONE * share / len(held)),
        int(ONE * (link & _FOLLOWEE)),
        int(ONE * (link >= _FOLLOWER)),
        int(ONE * (link == _FOLLOWEE | _FOLLOWER)),
        int(ONE * _inverse_root(network.followers.size[other] + len(theirs)) / np.sqrt(len(held))),
        int(ONE * same_tags * same_tags / (len(held) * (1.0 + network.own.size[user]))),
        int(ONE * circle * circle / np.sqrt(len(held))),
    )
    for signal in range(len(terms)):
        out.totals[signal] += terms[signal]
    for tag in held:
        if network.idf[tag] > 0:
            size = _open(out, tag, size)
            for signal in range(len(terms)):
                out.sums[_slot(out, tag), signal] += terms[signal]
    return size


@kernel
def _add_summary(summary: Array, signal: int, weight: float, out: SignalSums, size: int) -> int:
    out.totals[signal] += int(ONE * weight) * (len(summary) > 0)
    for entry in summary:
        size = _open(out, entry["tag"], size)
        out.sums[_slot(out, entry["tag"]), np.uint64(signal)] += int(ONE * weight * entry["weight"])
    return size


@kernel
def _add_nearby(views: Views, user: int, out: SignalSums, size: int) -> int:
    """The tags that co-occur with those that are nearly the heaviest among the user's followees."""
    heaviest = 0.0
    for entry in row(views.followees, user):
        heaviest = max(heaviest, entry["weight"])
    for entry in row(views.followees, user):
        if 2 * entry["weight"] > heaviest:
            size = _add_summary(row(views.cooccurring, entry["tag"]), WITH_NEARBY, entry["weight"], out, size)
    return size


@kernel
def _add_cooccurring(network: Network, views: Views, user: int, out: SignalSums, size: int) -> int:
    for own in row(network.own, user):
        if network.idf[own] == 0:
            continue
        # Co-occurrence with a tag that few hold is uncertain, and with one that many hold says little.
        holders = network.holders[own]
        trust, rarity = ONE * holders / (holders + 3), ONE * _inverse_root(holders)
        out.totals[WITH_OWN] += ONE
        out.totals[WITH_OWN_RARE] += int(rarity)
        for entry in row(views.cooccurring, own):
            size = _open(out, entry["tag"], size)
            slot, term = _slot(out, entry["tag"]), int(trust * entry["weight"])
            out.sums[slot, WITH_OWN] += term
            out.sums[slot, WITH_OWN_RARE] += int(rarity * entry["weight"])
            most = out.sums[slot, WITH_OWN_MOST]
            if term > most or (term == most and precedes(network.text, own, out.parents[slot])):
                out.sums[slot, WITH_OWN_MOST], out.parents[slot] = term, own
    return size
