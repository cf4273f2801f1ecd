"""What every ranker is given, and what it gives back."""

from typing import NamedTuple, Protocol

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.slots import Slots
from tagtide.models.synonyms.dedup import Synsets
from tagtide.state.graph.languages import Spoken
from tagtide.state.graph.social_graph import GraphDelta, Network

# A place in a list. Its tag is 0 where the list is shorter. Its origin is a parent tag, or one of those below.
ENTRY = np.dtype([("tag", np.int32), ("origin", np.int32), ("score", np.float64)])
FROM_NETWORK = 0
FROM_POPULARITY = -1
FROM_POSTS = -2
FIRST_VALUE = -3  # From here down: the values of facets, whose evidence takes places after the list's.


class RankingContext(NamedTuple):
    """All that a list depends on. It holds until the engine next takes events."""

    network: Network
    synsets: Synsets
    population: int  # M
    version: int  # Changes whenever tag counts, idf or co-occurrence do.
    revised_in: Array  # By tag: the version in which its counts last changed.
    spoken: Spoken  # `listing.fitting` leaves out the tags that do not fit the user's languages.


class Published(Protocol):
    """The lists that were last published, as a screen needs them."""

    tolerance: float
    slots: Slots

    @property
    def scores(self) -> Array:
        """A row for each slot."""


class Ranker(Protocol):
    """What the engine asks of a tag ranker. `tagtide.models.custom` fits a user's own class to it."""

    radius: int  # How many hops of followers a change of tags reaches.

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> bool:
        """Drop what the change outdates. Returns whether lists beyond the radius may have changed too."""

    def rank(self, context: RankingContext, users: Array, length: int) -> Array:
        """The users' lists, as an array of `ENTRY` with a row of `length`, which is at least k, for each.

        A list is the beginning of every longer one.

        Take `dedups[thread]` anew in each call: `explain` puts a filter of its own there, to collect the verdicts.
        """
