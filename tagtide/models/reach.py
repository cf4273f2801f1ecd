"""Step 1 the other way round: one tag's score for every user whom it reaches."""

import numpy as np

from tagtide.compiled import Array
from tagtide.state.graph import Network
from tagtide.state.ragged import distinct, take


def tag_scores(network: Network, tag: int, radius: int) -> tuple[Array, Array]:
    """The users who lack the tag and are within `radius` of a holder, and s(u,t) for each."""
    holders = users = network.held_by.at(tag)
    scores, layer = np.zeros(len(network.tags.size)), np.zeros(len(network.tags.size))
    layer[holders] = network.idf[tag] / network.tags.size[holders]
    for _ in range(radius):
        users = distinct(take(network.followers, users).data)
        followees, shares = take(network.followees, users), take(network.shares, users)
        sums = np.add.reduceat(layer[followees.data] * shares.data, followees.start) if len(users) else 0.0
        layer[:] = 0
        layer[users] = sums
        scores[users] += sums
    scores[holders] = 0
    reached = np.flatnonzero(scores)
    return reached, scores[reached]
