"""One variant's ranking of accounts."""

from functools import partial

import numpy as np

from tagtide.arrays.kernels import Array, Threads
from tagtide.engine.impressions import Impressions
from tagtide.engine.json_text import rounded
from tagtide.engine.ranking import Ranking
from tagtide.models.accounts.blend import Blend
from tagtide.models.accounts.features import AccountFeatures
from tagtide.models.accounts.hybrid import Hybrid
from tagtide.models.accounts.listing import HYBRID, PLACE, AccountRanker, Workspaces
from tagtide.models.accounts.network import MostFollowed, TwoHops, credit
from tagtide.models.accounts.screen import Screen
from tagtide.resources.accounts import account_ranker, read_classes
from tagtide.resources.registry import forest_for
from tagtide.settings import Settings
from tagtide.state.graph.social_graph import Graph


class AccountRanking(Ranking):
    """The ranker's accounts, with the followees who speak for them."""

    place = PLACE

    def __init__(self, settings: Settings, graph: Graph, threads: Threads) -> None:
        self.k, self._settings = settings.accounts.k, settings.accounts
        self.features = features = AccountFeatures(settings, graph, *read_classes(self._settings.classes))
        self.workspaces = workspaces = Workspaces(features, threads)
        self.ranker = account_ranker(self._settings.ranker, features, workspaces)
        self.screen = Screen(features)  # Only of use with `blend`.
        self.impressions = Impressions(graph, "accounts", settings.feedback)
        self.uses_classes: bool = getattr(self.ranker, "uses_classes", False)
        self._filler = TwoHops(features, workspaces)
        self._fallback = MostFollowed(features, workspaces) if self._settings.fallback else None

    def rank(self, users: Array, length: int) -> Array:
        return self.rank_by(self.ranker, users, length)

    def rank_by(self, first: AccountRanker, users: Array, length: int) -> Array:
        rank, network = partial(self._undiscounted, first), self.features.network
        lists = self.impressions.lists(users, length, rank, *(() if isinstance(first, Blend) else (_by_source,)))
        self.workspaces.run(lambda workspace, piece: credit(network, workspace, users[piece], lists[piece]), len(users))
        lists["score"] = rounded(lists["score"])
        return lists

    def reload(self) -> None:
        chosen = self._settings
        classes, forest = read_classes(chosen.classes), forest_for(self.ranker, chosen.model, "accounts.model")
        if chosen.classes or forest:
            self.features.regroup(*classes)
            self.ranker = account_ranker(chosen.ranker, self.features, self.workspaces, forest)

    def _undiscounted(self, first: AccountRanker, users: Array, length: int) -> Array:
        lists, filler = np.zeros((len(users), length), PLACE), self._filler if isinstance(first, Hybrid) else None
        fallback = None if isinstance(first, Blend) else self._fallback  # It has popular accounts of its own.
        # The filler completes lists whose last place is free; the fallback is for those whose first is.
        for ranker, place in ((first, 0), (filler, -1), (fallback, 0)):
            if ranker is not None and len(short := np.flatnonzero(lists["account"][:, place] == 0)):
                some = lists[short]
                ranker.extend(users[short], some)
                lists[short] = some
        return lists


def _by_source(lists: Array) -> tuple[Array, Array]:
    """The hybrid's scores begin at −1. The first account of a later source counts as level with the one before it."""
    floor = np.where(lists["source"] == HYBRID, -1.0, 0.0)
    heights, steps = np.maximum(lists["score"] - floor, 1e-100), np.ones(lists.shape)
    steps[:, 1:] = np.where(np.diff(lists["source"]) != 0, heights[:, :-1] / heights[:, 1:], 1)
    return floor, steps.cumprod(axis=1)
