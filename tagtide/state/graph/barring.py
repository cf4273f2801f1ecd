"""Who is barred from whom, read from the facts of blocks and mutes."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.pairs import pairs_of, rows_of
from tagtide.arrays.ragged import ID, Rows, differ, distinct, grown, pieces
from tagtide.arrays.relation import Relation
from tagtide.state.facts import Kind, of_kinds
from tagtide.state.graph.blocks import Blocks, Mutes
from tagtide.state.graph.expiry import Expiry, keys_in_force
from tagtide.state.graph.shares import with_shares
from tagtide.state.graph.weights import Follows
from tagtide.state.tables import Tables


class Barred(NamedTuple):
    """Those for whom a block or a mute began or ended."""

    blockers: Array
    blocked: Array
    muters: Array


class Barring:
    """A block cuts the follows between two users. A mute changes only what the one who mutes is shown."""

    def __init__(self, tables: Tables) -> None:
        self.expiry = Expiry()  # Of mutes, and of the dismissals of accounts.
        self._tables, self._blocks = tables, Relation()
        self._muted, self._blocked_or_muted = Rows(ID), Rows(ID)
        self._followees, self._shares, self._gain = Rows(ID), Rows(np.float64), np.zeros(0)

    @property
    def blocks(self) -> Blocks:
        return Blocks(self._blocked_or_muted.view, self._blocks.backward.view)

    @property
    def blocks_alone(self) -> Blocks:
        return Blocks(self._blocks.forward.view, self._blocks.backward.view)

    @property
    def mutes(self) -> Mutes:
        return Mutes(self._muted.view, self._followees.view, self._shares.view, self._gain)

    def grow(self, users: int) -> None:
        self._blocks.grow(users, users)
        self._gain = grown(self._gain, users)
        for rows in (self._muted, self._blocked_or_muted, self._followees, self._shares):
            rows.grow(users)

    def read(self, users: Array) -> Barred:
        blockers, blocked, muters = [], [], []
        for piece in pieces(users):
            facts = of_kinds(self._tables.edges.rows.take(piece), Kind.BLOCK, Kind.MUTE, Kind.DISMISSED_ACCOUNT)
            self.expiry.watch(piece, facts)
            only_dismissals = (facts.data["kind"] == Kind.DISMISSED_ACCOUNT.value).all()
            if only_dismissals and not self._blocked_or_muted.size[piece].any():
                continue
            blocks, mutes = (keys_in_force(facts, kind, self._tables.clock) for kind in (Kind.BLOCK, Kind.MUTE))
            blockers.append(piece[differ(self._blocks.forward.take(piece), blocks)])
            muters.append(piece[differ(self._muted.take(piece), mutes)])
            blocked.append(self._blocks.replace(piece, blocks))
            self._muted.replace(piece, mutes)
            self._blocked_or_muted.replace(piece, blocks)
            self._blocked_or_muted.extend(piece, mutes)
        return Barred(distinct(*blockers), distinct(*blocked), distinct(*muters))

    def reweigh(self, users: Array, follows: Follows) -> None:
        """Keep the first hop of those of the users who mute anyone."""
        if not len(places := np.flatnonzero(self._muted.size[users])):
            return
        muters, (followees, shares) = users[places], with_shares(follows.followees, follows.shares, places)
        pairs, muted = pairs_of(followees, followees.data), self._muted.take(muters)
        kept = ~np.isin(pairs, pairs_of(muted, muted.data))
        totals = np.bincount(pairs[kept] >> 32, shares[kept], len(muters))
        self._gain[muters] = gain = 1 / np.where(totals > 0, totals, np.inf)
        heard = rows_of(pairs[kept], len(muters))
        self._followees.replace(muters, heard)
        self._shares.replace(muters, heard._replace(data=shares[kept] * np.repeat(gain, heard.size)))
