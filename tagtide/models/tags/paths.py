"""The paths of influence along which a tag reaches a user (Eq. 6), for explanations."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, take
from tagtide.models.tags.propagation import RowWeights
from tagtide.state.graph.blocks import gain
from tagtide.state.graph.shares import with_shares
from tagtide.state.graph.social_graph import Network

_MOST_PATHS = 200_000  # At each hop; beyond it only the most influential paths are followed.


class Route(NamedTuple):
    """One path along which a tag reaches a user."""

    users: list[int]  # From a followee to the holder of the tag.
    score: float  # Its part of the score.


class PathWeights(NamedTuple):
    """A path adds to a score the product of its shares, its length's weight, `rows` and the tag's factor."""

    hops: list[float]
    rows: RowWeights
    factors: Array


def strongest_routes(
    network: Network, user: int, weights: PathWeights, tags: list[int], limit: int
) -> dict[int, list[Route]]:
    """For each tag, up to `limit` paths that end at a holder of it, strongest first.

    None names anyone who is barred from the user, though a path through one who is blocked counts in the score.
    """
    routes: dict[int, list[Route]] = {tag: [] for tag in tags}
    paths, influence = np.array([[user]], ID), np.full(1, gain(network.mutes, user))
    barred = np.concatenate([side.at(user) for side in network.blocks])
    for hop_weight in weights.hops:
        paths, influence = _extend(network, paths, influence, barred)
        held = take(network.tags, paths[:, -1])
        path_of = np.repeat(np.arange(len(paths)), held.size)
        if paths.shape[1] > 2:
            hop_weight = hop_weight * weights.rows.confidence(network.followees.size[paths[:, -2]])
        amounts = hop_weight * influence / weights.rows.divisor(np.maximum(1, held.size))
        for tag in tags:
            ending = path_of[held.data == tag]
            scores = amounts[ending] * weights.factors[tag]
            for best in np.argsort(-scores, kind="stable")[: min(limit, np.count_nonzero(scores))]:
                routes[tag].append(Route(paths[ending[best], 1:].tolist(), float(scores[best])))
    return {tag: sorted(found, key=lambda route: -route.score)[:limit] for tag, found in routes.items()}


def _extend(network: Network, paths: Array, influence: Array, barred: Array) -> tuple[Array, Array]:
    strongest = np.argsort(-influence, kind="stable")
    within = np.cumsum(network.followees.size[paths[strongest, -1]]) <= _MOST_PATHS
    strongest = strongest[: max(1, within.sum())]
    followees, shares = with_shares(network.followees, network.shares, paths[strongest, -1])
    longer = np.column_stack([np.repeat(paths[strongest], followees.size, axis=0), followees.data])
    influence = np.repeat(influence[strongest], followees.size) * shares
    shown = (influence > 0) & ~np.isin(followees.data, barred)
    return longer[shown], influence[shown]
