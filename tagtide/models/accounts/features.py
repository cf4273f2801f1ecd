"""All that the account rankers read, kept current, and the classes of user."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import ID, Ragged, Rows, distinct
from tagtide.models.accounts.catalogue import CatalogueBuilder
from tagtide.models.accounts.interests import Interests
from tagtide.models.accounts.priors import Priors, Touched
from tagtide.settings import Settings
from tagtide.state.graph.blocks import Blocks, Mutes
from tagtide.state.graph.interactions import Interactions
from tagtide.state.graph.languages import Stated
from tagtide.state.graph.posts import with_keywords
from tagtide.state.graph.profile_features import ProfileFeatures
from tagtide.state.graph.social_graph import Graph, GraphDelta

CLASSES = ("active", "inactive", "fake")
ACTIVE, INACTIVE, FAKE = range(3)


class Eligibility(NamedTuple):
    """Who may be suggested to whom, apart from the ties between the two."""

    ineligible: Array  # Whether the account may be suggested to nobody.
    languages: Stated


class AccountGraph(NamedTuple):
    """The graph as the account kernels read it. Everything is by user."""

    followees: Ragged
    shares: Ragged  # P[u,v]. Read it through `state.graph.shares`.
    followers: Ragged
    declined: Ragged  # Dismissed, or answered and not undismissed since.
    accepted: Ragged
    accepters: Ragged
    refused: Ragged
    refusers: Ragged
    familiar: Ragged  # fami(u,n), for the followees where it is not 0.
    interests: Ragged  # c(u,C)
    names: Ragged  # UTF-8, by which ties are broken.
    eligibility: Eligibility
    blocks: Blocks
    mutes: Mutes  # Read the followees of the user being ranked through `first_hop`.


class AccountFeatures:
    """What the account rankers derive from the graph: profiles, interactions, interests and the catalogue."""

    def __init__(
        self, settings: Settings, graph: Graph, classes: Sequence[Sequence[str]], traits: Sequence[str]
    ) -> None:
        self.traits = traits
        self.listeners: list[Callable[[Array], None]] = []  # Told whose keywords or answers may have changed.
        self.graph, self.settings = graph, settings.accounts
        self.interactions = Interactions(graph, settings.weights.half_life_days)
        self.profiles = ProfileFeatures(graph, self.interactions, settings.accounts.max_idle_days)
        self.interests = Interests(graph, classes)
        self.catalogue_builder = CatalogueBuilder(graph, self.profiles, self.interests)
        self.version = 0  # Rises whenever any list may have changed.
        self._priors: Priors | None = None
        self._half_life, self._day = settings.weights.half_life_days, 0
        self._names, self._named = Rows(np.uint8), 0
        self._wanted = 0  # How many of the most followed were last chosen.
        self._top, self._least = np.zeros(0, ID), 2**31 - 1  # All who may be suggested and have so many followers.

    @property
    def network(self) -> AccountGraph:
        network, interactions = self.graph.network, self.interactions
        rows = (
            interactions.declined, interactions.accepted.forward, interactions.accepted.backward,
            interactions.refused.forward, interactions.refused.backward, interactions.familiar,
            self.interests.rows, self._names,
        )  # fmt: skip
        views: list[Ragged] = [network.followees, network.shares, network.followers, *(each.view for each in rows)]
        eligibility = Eligibility(self.profiles.ineligible, self.graph.languages.stated)
        return AccountGraph._make([*views, eligibility, network.blocks, network.mutes])

    @property
    def priors(self) -> Priors:
        """Only kept from their first use on, so that other rankers do not pay for them."""
        self._priors = self._priors or Priors(self, self._half_life)
        return self._priors

    def invalidate(self, delta: GraphDelta) -> Array:
        """Returns the accounts that may no longer be suggested."""
        described, tables = distinct(delta.profiled, delta.posted), self.graph.tables
        unchanged = self._named == tables.users.count and self._day == tables.today
        if unchanged and not (len(described) or len(delta.edges_changed)):
            return described
        self._day = tables.today
        self._name_newcomers()
        linked, answered = self.interactions.invalidate(delta)
        flipped = self.profiles.invalidate(described, linked)
        for listener in self.listeners:
            listener(distinct(linked, described))
        self.interests.invalidate(distinct(delta.profiled, with_keywords(self.graph.tables, delta.posted)))
        moved = distinct(delta.followers_changed, flipped)
        self.catalogue_builder.invalidate(described, moved)
        self._top = self._above_bar(distinct(self._top, moved))
        if self._priors:
            retagged = distinct(delta.profiled, delta.tags_changed)
            self._priors.invalidate(Touched(linked, described, retagged, delta.followers_changed, answered, flipped))
        self.version += 1
        return np.asarray(flipped[self.profiles.ineligible[flipped]])

    def regroup(self, classes: Sequence[Sequence[str]], traits: Sequence[str]) -> None:
        """Go on with other keyword classes and traits. Rankers must then be made anew."""
        self.traits, self._priors, self.listeners = traits, None, []
        everyone = np.arange(self.graph.tables.users.count, dtype=ID)
        self.interests = Interests(self.graph, classes)
        self.interests.invalidate(everyone)
        self.catalogue_builder = CatalogueBuilder(self.graph, self.profiles, self.interests)
        self.catalogue_builder.invalidate(everyone, everyone)

    def classes(self, users: Array) -> Array:
        """Nobody is fake for lack of posts in a network that reports none, nor at all if it reports only follows."""
        profiles, interactions, posts = self.profiles, self.interactions, self.profiles.posts[users]
        interactions.keep_counts()
        reported = bool(interactions.interacting or profiles.posting)
        quiet = (interactions.interactions[users] < self.settings.min_interaction) & reported
        fake = profiles.spam[users] | quiet | ((posts == 0) & bool(profiles.posting))
        return np.where(fake, FAKE, np.where(posts > self.settings.min_tweet, ACTIVE, INACTIVE))

    def most_followed(self, count: int) -> Array:
        """At least `count` accounts that may be suggested, if so many have followers, from the most followed."""
        followers = self.graph.follows.backward.size
        if (len(self._top) < count and self._least > 1) or len(self._top) > 4 * self._wanted:
            everyone = np.arange(self.graph.tables.users.count, dtype=ID)
            counts = np.sort(followers[everyone] * ~self.profiles.ineligible[everyone])
            self._least = max(1, int(counts[max(0, len(counts) - 2 * count)]))
            self._top = self._above_bar(everyone)
            self._wanted = max(2 * count, len(self._top))
        return np.asarray(self._top[np.argsort(-followers[self._top])])

    def _above_bar(self, users: Array) -> Array:
        followers = self.graph.follows.backward.size[users]
        return np.asarray(users[(followers >= self._least) & ~self.profiles.ineligible[users]])

    def _name_newcomers(self) -> None:
        users = self.graph.tables.users
        first = max(1, self._named)  # Id 0 has no name.
        self._names.grow(users.count)
        self._names.replace(np.arange(first, users.count), users.encoded(first))
        self._named = users.count
