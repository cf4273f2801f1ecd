"""Reading P[u,v], the share of u's attention that goes to the followee v.

Most follows have no interactions, and so all weigh the same. They come last in a user's row of followees, and the row
of shares beside it may stop at the first of them.
"""

import numpy as np

from tagtide.arrays.kernels import Array, inlined
from tagtide.arrays.ragged import Ragged, take


@inlined
def share_at(shares: Array, index: int) -> float:
    """Of the followee at this place in the row."""
    return float(shares[min(index, len(shares) - 1)])


def with_shares(followees: Ragged, shares: Ragged, users: Array) -> tuple[Ragged, Array]:
    """A packed copy of the users' followees, and a share beside each."""
    taken = take(followees, users)
    places = np.arange(len(taken.data)) + np.repeat(shares.start[users] - taken.start, taken.size)
    last = np.repeat(shares.start[users] + shares.size[users] - 1, taken.size)
    return taken, shares.data[np.minimum(places, last)]
