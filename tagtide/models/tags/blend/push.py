"""Adding a change of the graph to the kept candidates of the users whom it reaches.

It is worked out from the rows that were replaced, so it needs no cached row of G. Where a list no longer stands, or the
change reaches too many users to push it, their candidates are dropped.
"""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.accumulator import Accumulator
from tagtide.arrays.kernels import Array, kernel, prefetch
from tagtide.arrays.ragged import Ragged, cheapest, only, prefetch_whole, row, take
from tagtide.models.tags.blend import scoring
from tagtide.models.tags.blend.candidates import STANDS, Kept, column_of, judge, prefetch_kept, revise
from tagtide.models.tags.blend.scoring import Model, Scorer, Scratch
from tagtide.models.tags.held import Held, tag_count
from tagtide.models.tags.propagation import Hop, Propagation, add_tags, confidence_in, hop_from, one_hop, prefetch_hop
from tagtide.state.graph.blocks import first_hop
from tagtide.state.graph.social_graph import GraphDelta, Network, all_followers

_MOST_PUSHED = 400_000  # Follows, for each sort of change in a batch. More would hold up the lists of those who act.
_WIDEST = 2_000_000  # Follows. It is quicker to drop all candidates than those of so many followers.
_AHEAD = 4  # Followers, between the steps in which theirs are fetched from memory.
_NEAR = -1.0  # In place of a weight, for the term `near`, which each user weighs in their own way.


class _Change(NamedTuple):
    """Of a vector over the columns."""

    sums: Array
    rise: float  # The most that it adds to the score of a candidate that was not kept.


def push(network: Network, scorer: Scorer, kept: Kept, delta: GraphDelta, old_tags: Held) -> None:
    """`old_tags` has the rows that T had for `tags_changed`."""
    followers, retagged, sizes = network.followers.size, delta.tags_changed, kept.summaries["size"]
    if scorer.radius != 2 or not delta.old_follows or followers[retagged].sum() > _WIDEST:
        sizes[sizes > 0] = 0  # Rows to spare take no memory until they are written.
        return
    near = take(network.followers, retagged)
    reach = np.bincount(np.repeat(np.arange(len(retagged)), near.size), 1 + followers[near.data], len(retagged))
    by_tags, by_follows = cheapest(reach, _MOST_PUSHED), cheapest(followers[delta.edges_changed], _MOST_PUSHED)
    if not (by_tags.all() and by_follows.all()):
        rows = np.concatenate([delta.edges_changed[~by_follows], retagged[~by_tags], only(near, ~by_tags).data])
        if followers[rows].sum() > _WIDEST:
            sizes[sizes > 0] = 0
            return
        sizes[kept.slots[all_followers(network, rows)]] = 0
    # The drift is a worst case, which would soon put every list at stake.
    model, kept, scratch = scorer.model, kept._replace(drift=0.0), scorer.scratch(0)
    if by_follows.any():
        _push_follows(network, model, kept, delta.edges_changed, *delta.old_follows, by_follows, scratch)
    if by_tags.any():
        _push_tags(network, model, kept, retagged, old_tags, by_tags, scratch)


@kernel
def _push_follows(
    network: Network,
    model: Model,
    kept: Kept,
    users: Array,
    followees: Ragged,
    shares: Ragged,
    chosen: Array,
    scratch: Scratch,
) -> None:
    """The users had these followees and shares. The change of each one's row of G goes to their followers."""
    new, old, into_old = scratch.propagation.vector, scratch.own, Propagation(scratch.own, *scratch.propagation[1:])
    for position in range(len(users)):
        if chosen[position]:
            user = users[position]
            _expect_followers(network, user)
            gone = one_hop(model.matrix, user, (row(followees, position), row(shares, position)), into_old)
            come = one_hop(model.matrix, user, hop_from(network, user), scratch.propagation)
            change = _difference(model, new, come, old, gone)
            _push_to_followers(network, model, kept, user, scoring.FAR, change)
            _clear(new, come, old, gone)


@kernel
def _push_tags(
    network: Network, model: Model, kept: Kept, users: Array, tags: Held, chosen: Array, scratch: Scratch
) -> None:
    """The users had these rows of T. The change goes to their followers, and through each to the next."""
    new, old, weights = scratch.propagation.vector, scratch.own, model.matrix.weights
    for position in range(len(users)):
        if chosen[position]:
            user, near = users[position], row(network.followers, users[position])
            gone = add_tags(tags, position, weights, 1.0, old, 0)
            come = add_tags(model.matrix.held, user, weights, 1.0, new, 0)
            change = _difference(model, new, come, old, gone)
            if tag_count(tags, position) and network.tags.size[user]:
                _push_to_followers(network, model, kept, user, _NEAR, change)
            else:  # They have one tagged followee more or fewer, which weighs all others anew.
                for side in (network.followers, network.silent_followers):
                    for follower in row(side, user):
                        kept.summaries[kept.slots[follower]]["size"] = 0
            for index in range(len(near)):
                _expect_followers(network, near[min(index + 1, len(near) - 1)])
                hop = hop_from(network, near[index])
                weight = scoring.FAR * confidence_in(weights, len(hop[0])) * _share_of(hop, user)
                _push_to_followers(network, model, kept, near[index], weight, change)
            _clear(new, come, old, gone)


@kernel
def _difference(model: Model, new: Accumulator, come: int, old: Accumulator, gone: int) -> _Change:
    """Subtract in place."""
    for column in old.touched[:gone]:
        new.sums[column] -= old.sums[column]
    rise = 0.0
    for column in new.touched[:come]:
        gain = scoring.gain_of(0.0, 0, model.popularity[column], model.matrix.factors[column])
        rise = max(rise, new.sums[column] * gain)
    return _Change(new.sums, rise)


@kernel
def _clear(new: Accumulator, come: int, old: Accumulator, gone: int) -> None:
    for columns in (new.touched[:come], old.touched[:gone]):
        for column in columns:
            new.sums[column] = old.sums[column] = 0.0


@kernel
def _push_to_followers(
    network: Network, model: Model, kept: Kept, followee: int, weight: float, change: _Change
) -> None:
    for side in (network.followers, network.silent_followers):
        followers = row(side, followee)
        for index in range(-2 * _AHEAD, len(followers)):
            # Each of these needs what the one before has fetched.
            if index + 2 * _AHEAD < len(followers):
                _expect_bounds(network, kept, followers[index + 2 * _AHEAD])
            if 0 <= index + _AHEAD < len(followers):
                _expect_rows(network, kept, followers[index + _AHEAD])
            if index >= 0 and kept.summaries[kept.slots[followers[index]]]["size"]:
                user = followers[index]
                own = scoring.weight_of_near(network, user) if weight == _NEAR else weight
                _push_to(model, kept, kept.slots[user], own * _share_of(first_hop(network, user), followee), change)


@kernel
def _push_to(model: Model, kept: Kept, slot: int, weight: float, change: _Change) -> None:
    summary, same = kept.summaries[slot], True
    summary["bound"] += weight * change.rise
    for candidate in kept.candidates[slot, : summary["size"]]:
        reach = candidate["reach"] + weight * change.sums[column_of(candidate)]
        same &= revise(candidate, summary["m"], reach, candidate["together"])
    summary["size"] *= same and judge(model.popularity, model.matrix.factors, kept, slot) == STANDS


@kernel
def _expect_followers(network: Network, user: int) -> None:
    prefetch_hop(network, user)
    prefetch_whole(network.followers, user)


@kernel
def _expect_bounds(network: Network, kept: Kept, user: int) -> None:
    prefetch(kept.slots, user)
    prefetch(network.mutes.muted.size, user)
    for start, size in (network.followees[:2], network.shares[:2]):
        prefetch(start, user)
        prefetch(size, user)


@kernel
def _expect_rows(network: Network, kept: Kept, user: int) -> None:
    slot = kept.slots[user]
    if slot:
        prefetch_kept(kept, slot)
        prefetch(network.followees.data, network.followees.start[user])
        prefetch_whole(network.shares, user)


@kernel
def _share_of(hop: Hop, followee: int) -> float:
    """Of someone who is among the followees, unless they are muted."""
    followees, shares = hop
    for index in range(len(shares)):
        if followees[index] == followee:
            return float(shares[index])
    return float(shares[-1]) if len(shares) < len(followees) else 0.0
