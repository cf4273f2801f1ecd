"""Edge weights: from a user's facts to the follows that count, and each one's share of the user's attention."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, kernel
from tagtide.arrays.ragged import ID, Ragged, blank, grown, row
from tagtide.settings.ranking import WeightSettings
from tagtide.state.facts import INTERACTION_OF, INTERACTIONS, Kind
from tagtide.state.graph.blocks import Blocks, mark_barred
from tagtide.state.tables import Tables, is_spent

_INTERACTIONS = len(INTERACTIONS)


class Follows(NamedTuple):
    """Some users' follows, a row for each."""

    followees: Ragged
    shares: Ragged  # P[u,v], as `shares` describes.
    suspended: Ragged  # Follows that count for nothing while the user is absent, or the other silent or barred.


class _Rules(NamedTuple):
    follow: float
    interactions: Array  # The weight of each.
    decay: Array  # By day: what a count of that day weighs today.
    absent: Array
    silent: Array
    blocks: Blocks


class _Counts(NamedTuple):
    """One user's decayed counts."""

    places: Array  # By target: its row of `sums`, or 0, a row of zeros. All 0 between users.
    sums: Array  # A column for each kind of interaction.


class Weights:
    """Weighs follows by the decayed counts of interactions."""

    def __init__(self, settings: WeightSettings) -> None:
        self._settings = settings
        self._decay = np.zeros(0)
        self._places = np.zeros(0, ID)
        self._barred = np.zeros(0, bool)

    def follows(self, tables: Tables, users: Array, absent: Array, silent: Array, blocks: Blocks) -> Follows:
        settings = self._settings
        if len(self._decay) != tables.today + 1:
            days = np.arange(tables.today + 1)
            self._decay = 0.5 ** ((tables.today - days) / (settings.half_life_days or np.inf))
            self._decay[is_spent(days, tables.today, settings.half_life_days)] = 0
        self._places, self._barred = grown(self._places, len(absent)), grown(self._barred, len(absent))
        interactions = np.array([getattr(settings, name) for name in INTERACTIONS], np.float64)
        rules = _Rules(float(settings.follow), interactions, self._decay, absent, silent, blocks)
        edges = tables.edges.rows.take(users)
        follows = Follows(blank(edges.size, ID), blank(edges.size, np.float64), blank(edges.size, ID))
        counts = _Counts(self._places, np.zeros((edges.size.max(initial=0) + 1, _INTERACTIONS)))
        _weigh(edges, users, rules, counts, self._barred, follows)
        return follows


@kernel
def _weigh(edges: Ragged, users: Array, rules: _Rules, counts: _Counts, barred: Array, out: Follows) -> None:
    """w(u,v) = follow + Σ weight(kind) · max(0, decayed count), and P[u,v] = w(u,v) / Σ w(u,·)."""
    for position in range(len(users)):
        user, facts = users[position], row(edges, position)
        interacted = _add_counts(facts, rules.decay, counts)
        mark_barred(rules.blocks, user, barred, True)
        followees, shares, suspended = row(out.followees, position), row(out.shares, position), out.suspended
        kept, heavier, set_aside, total = 0, 0, 0, 0.0
        for fact in facts:
            if fact["kind"] != Kind.FOLLOW or fact["value"] == 0:
                continue
            target = fact["key"]
            if rules.absent[user] or rules.silent[target] or barred[target]:
                suspended.data[suspended.start[position] + set_aside] = target
                set_aside += 1
                continue
            weight = rules.follow
            for kind in range(_INTERACTIONS if interacted else 0):
                weight += rules.interactions[kind] * max(0.0, counts.sums[counts.places[target], kind])
            followees[kept], shares[kept] = target, weight
            if weight != rules.follow:
                followees[kept], shares[kept] = followees[heavier], shares[heavier]
                followees[heavier], shares[heavier] = target, weight
                heavier += 1
            kept += 1
            total += weight
        stored = min(kept, heavier + 1)
        for index in range(stored if total > 0 else 0):
            shares[index] /= total
        out.followees.size[position], out.shares.size[position], suspended.size[position] = kept, stored, set_aside
        mark_barred(rules.blocks, user, barred, False)
        for fact in facts[: len(facts) if interacted else 0]:
            counts.places[fact["key"]] = 0


@kernel
def _add_counts(facts: Array, decay: Array, counts: _Counts) -> bool:
    """Sum the decayed counts by target and kind. Returns whether there was any."""
    found = 0
    for fact in facts:
        if INTERACTION_OF[fact["kind"]] >= 0:
            # A replica can see a count before the checkpoint that moves its clock to that day.
            factor = decay[min(int(fact["ts"] // 86_400), len(decay) - 1)] if fact["ts"] > 0 else 1.0
            if counts.places[fact["key"]] == 0:
                found += 1
                counts.places[fact["key"]] = found
                for kind in range(_INTERACTIONS):
                    counts.sums[found, kind] = 0.0
            counts.sums[counts.places[fact["key"]], INTERACTION_OF[fact["kind"]]] += fact["value"] * factor
    return found > 0
