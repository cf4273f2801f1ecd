"""The social graph as the rankers see it, derived from the facts of the users whom events have touched."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, Threads
from tagtide.arrays.ragged import ID, Ragged, Rows, distinct, grown, packed, release_scratch, take
from tagtide.arrays.relation import Relation
from tagtide.settings import Settings
from tagtide.state.fact_table import true_keys
from tagtide.state.facts import Kind
from tagtide.state.fold import among
from tagtide.state.graph.barring import Barring
from tagtide.state.graph.blocks import Blocks, Mutes
from tagtide.state.graph.follows import FollowRelation
from tagtide.state.graph.idf import Policy, Statistics
from tagtide.state.graph.languages import Languages
from tagtide.state.graph.names import NOBODY
from tagtide.state.graph.pools import Pooling, Pools
from tagtide.state.graph.user_tags import TagChanges, UserTags
from tagtide.state.graph.weights import Weights
from tagtide.state.tables import Tables

# They give a user no profile. A hashtag expires, and is removed at no fixed moment.
_UNTELLING = Kind.BLANK, Kind.HIDDEN, Kind.ACTIVE, Kind.SHOWN_TAG, Kind.HASHTAG, Kind.VARIANT
_MOST_REMEMBERED = 50_000  # Users.


class Network(NamedTuple):
    """What a model may read, and never writes. Absent users and blocked follows are not in it.

    A silent user has `followees`, `own` and `dismissed` tags for their own lists. No row that others read names them.
    A tag's id here is that of its pool, whose text `Graph.texts` gives.
    """

    followees: Ragged
    shares: Ragged  # P[u,v]. Read it through `state.graph.shares`.
    followers: Ragged
    tags: Ragged  # Those that a user passes on, and the statistics count: held tags and the most used hashtags.
    held_by: Ragged
    dismissed: Ragged
    cooccurrence: Ragged
    holders: Array
    idf: Array
    text: Ragged  # By tag in use: what it comes out as, in UTF-8.
    blocks: Blocks  # A model that reads beyond the first hop must leave out who is barred from the user.
    own: Ragged  # The tags that a user holds. Read these, and not `tags`, for the user being ranked.
    silent: Array
    silent_followers: Ragged  # Only for finding whose lists a change outdates.
    mutes: Mutes  # Read the followees of the user being ranked through `blocks.first_hop`.


def all_followers(network: Network, users: Array) -> Array:
    """The users' followers, the silent among them, with repeats."""
    return np.concatenate([take(rows, users).data for rows in (network.followers, network.silent_followers)])


class GraphDelta(NamedTuple):
    """The users for whom something changed in one `materialize`."""

    acted: Array  # Their own facts changed, or whether they get a list.
    edges_changed: Array  # Their followees or weights may have changed.
    tags_changed: Array  # Their tags changed, or one of them may now be suggested or is spelt otherwise.
    privacy_changed: Array  # Those of the two above for whom the cause is privacy: silence or a block.
    barred: Array  # A block by them or of them, or a mute by them, began or ended.
    followers_changed: Array  # They gained or lost a follower.
    followees_gained: Array  # They gained a followee, as others see it.
    followees_lost: Array
    named: Array  # Not users but pools: those that the acting users hold or have dismissed. With repeats.
    visibility_changed: Array  # They became absent or silent, or ceased to be.
    profiled: Array  # Their profile facts changed.
    posted: Array  # Perhaps only their posts or their day of activity did.
    toggled: Array  # Tags of the vocabulary, not pools: those that came into use or fell out of it.
    old_follows: tuple[Ragged, Ragged] | None  # The followees and shares that `edges_changed` had, if they are few.


class Graph:
    """Follows, weights and held tags. Only `materialize` writes them, and rankers read them through `network`."""

    def __init__(
        self, tables: Tables, settings: Settings, pools: Pools, policy: Policy, threads: Threads, uses_posts: bool
    ) -> None:
        self.tables, self.pools = tables, pools
        self.statistics = Statistics(tables.vocabulary, pools, settings.tags.min_users, policy, threads)
        self.tags = UserTags(tables, pools, self.statistics, settings.weights.half_life_days)
        self.follows, self.languages = FollowRelation(), Languages(tables)
        self.holds, self.own = self.tags.passed_on, self.tags.own
        self.absent = np.zeros(0, bool)  # Hidden or deleted.
        self.silent = np.zeros(0, bool)  # Absent, spam or private: they count for nothing in anyone else's lists.
        self.listed = np.zeros(0, bool)  # Gets a list: one of the M, or present with a profile.
        self._barring = Barring(tables)
        self._suspended = Relation()
        self._shares = Rows(np.float64)
        self._has_profile = np.zeros(0, bool)
        self._counted = np.zeros(0, bool)  # One of the M.
        self._population = 0
        self._weights = Weights(settings.weights)
        self._decays, self._follows_weigh = settings.weights.half_life_days > 0, settings.weights.follow > 0
        self._day = 0
        self._repooled = False
        self._uses_posts = uses_posts  # Posting earns a list, and changes it.
        self._tells = ~among(*_UNTELLING, *(() if uses_posts else (Kind.POSTS, Kind.KEYWORD)))  # By kind.

    @property
    def network(self) -> Network:
        statistics = self.statistics
        return Network(
            self.follows.forward.view,
            self._shares.view,
            self.follows.backward.view,
            self.holds.forward.view,
            self.holds.backward.view,
            self.tags.dismissed.view,
            statistics.cooccurrence.rows.view,
            statistics.holders,
            statistics.idf,
            statistics.text.view,
            self.blocks,
            self.own.view,
            self.silent,
            self.follows.unseen.backward.view,
            self._barring.mutes,
        )

    @property
    def blocks(self) -> Blocks:
        return self._barring.blocks

    @property
    def blocks_alone(self) -> Blocks:
        """Without the mutes."""
        return self._barring.blocks_alone

    @property
    def statistics_current(self) -> bool:
        """Whether the tag statistics are those of the graph."""
        return self.statistics.is_current(self._population)

    def texts(self, pools: Array, reader: int = NOBODY) -> Array:
        """What pools come out as. One that nobody passes on is spelt as the `reader` spelt it."""
        texts = self.tables.vocabulary.tags.texts[self.statistics.names[pools]]
        if reader and len(unheld := np.flatnonzero(self.statistics.holders[pools] == 0)):
            spelt = self.tags.as_spelt_by(reader)
            texts[unheld] = list(map(spelt.get, pools[unheld].tolist(), texts[unheld]))
        return np.asarray(texts)

    @contextmanager
    def visited(self, followees: Array, pools: Array) -> Iterator[None]:
        """For a while, NOBODY follows these users and holds these tags, and is as unseen as a private user."""
        nobody, rows = np.array([NOBODY], ID), (self.follows.forward, self._shares, self.own)
        shares = np.full(len(followees), self._follows_weigh / max(1, len(followees)))
        try:
            for target, items in zip(rows, (followees, shares, pools), strict=True):
                target.replace(nobody, packed(np.array([len(items)]), items))
            yield
        finally:
            for target in rows:
                target.size[NOBODY] = 0

    def repool(self, pooling: Pooling) -> None:
        """Pool the tags by another rule. The next `materialize` reads everyone, and must update the statistics."""
        self.pools.reset(pooling)
        self._repooled = True
        self.statistics.repool()

    def materialize(self, update_statistics: bool = True) -> GraphDelta:
        """Bring the graph up to date with the facts and, by default, the tag statistics too."""
        self._grow()
        profiled = distinct(self.tables.profiles.take_touched(), self.tags.expiry.due(self.tables.clock))
        linked = distinct(self.tables.edges.take_touched(), self._barring.expiry.due(self.tables.clock))
        posted = self.tables.profiles.take_posted()
        profiled = distinct(profiled, posted) if self._uses_posts else profiled
        repooled, self._repooled = np.arange(1, self.tables.users.count * self._repooled, dtype=ID), False
        described = distinct(profiled, repooled, self.tags.aged())
        visibility_changed, (tags_changed, named, toggled) = self._read_profiles(described)
        self.statistics.spell(named)
        blockers, blocked, muters = self._barring.read(linked)
        cut_off = (
            self.follows.backward.take(visibility_changed).data,
            self.follows.unseen.backward.take(visibility_changed).data,
            self._suspended.backward.take(visibility_changed).data,
        )
        privacy_changed = distinct(visibility_changed, self._following_any(blocked, blockers), *cut_off)
        edges_changed = distinct(linked, privacy_changed, self._aged())
        old_follows = None
        if len(edges_changed) <= _MOST_REMEMBERED:
            old_follows = self.follows.forward.take(edges_changed), self._shares.take(edges_changed)
        followers_changed = self.follows.renew(edges_changed, self._weigh, self.silent)
        relisted = self._recount(distinct(described, edges_changed, followers_changed))
        # When a celebrity hides, a million users may lose their lists. They must not crowd out those who acted.
        relisted = relisted[~np.isin(relisted, privacy_changed)] if len(privacy_changed) else relisted
        revealed = self.statistics.materialize(self._population) if update_statistics else tags_changed[:0]
        tags_changed = distinct(tags_changed, repooled, self.holds.backward.take(revealed).data)
        if len(edges_changed) > 100_000:
            release_scratch()
        acted, barred = distinct(profiled, linked, relisted), distinct(blockers, blocked, muters)
        return GraphDelta(
            acted,
            edges_changed,
            tags_changed,
            privacy_changed,
            barred,
            followers_changed,
            self.follows.added_by,
            self.follows.removed_by,
            named,
            visibility_changed,
            described,
            posted,
            toggled,
            old_follows,
        )

    def _grow(self) -> None:
        self.tables.grow()
        self.pools.update()
        self.statistics.grow()
        self.tags.grow()
        self.languages.grow()
        count = self.tables.users.count
        if count > len(self.absent):
            for relation in (self.follows, self._suspended):
                relation.grow(count, count)
            self._shares.grow(count)
            self._barring.grow(count)
            self.absent, self.silent = grown(self.absent, count), grown(self.silent, count)
            self.listed = grown(self.listed, count)
            self._has_profile, self._counted = grown(self._has_profile, count), grown(self._counted, count)

    def _read_profiles(self, users: Array) -> tuple[Array, TagChanges]:
        """Returns those who came or went, and what changed in the tags."""
        if not len(users):
            return users, TagChanges(users, users, users)
        facts = self.tables.profiles.rows.take(users)
        absent = self.tables.deleted[users] | (true_keys(facts, Kind.HIDDEN).size > 0)
        silent = absent | (true_keys(facts, Kind.SPAM).size > 0) | (true_keys(facts, Kind.PRIVATE).size > 0)
        visibility_changed = users[(absent != self.absent[users]) | (silent != self.silent[users])]
        self.absent[users], self.silent[users] = absent, silent
        telling = self._tells[facts.data["kind"]]
        self._has_profile[users] = False
        self._has_profile[np.repeat(users, facts.size)[telling]] = True
        with self.languages.reading(users, facts, self.holds.forward):
            return visibility_changed, self.tags.read(users, facts, absent, silent)

    def _following_any(self, users: Array, others: Array) -> Array:
        """Those of the users who follow one of the others, whether or not that follow counts.

        Only their followees change with a block, so blocking a celebrity does not queue a million followers.
        """
        if not len(users):
            return users
        following = []
        for relation in (self.follows, self._suspended):
            followees = relation.forward.take(users)
            following.append(np.repeat(users, followees.size)[np.isin(followees.data, others)])
        return distinct(*following)

    def _aged(self) -> Array:
        """On a new day, the users who may have counts, which then weigh less."""
        moved, self._day = self._decays and self.tables.today != self._day, self.tables.today
        count = self.tables.users.count if moved else 0
        return np.flatnonzero(self.tables.edges.rows.size[:count] > self.follows.forward.size[:count])

    def _weigh(self, users: Array) -> Ragged:
        """Returns the users' followees."""
        follows = self._weights.follows(self.tables, users, self.absent, self.silent, self._barring.blocks_alone)
        self._barring.reweigh(users, follows)
        self._shares.replace(users, follows.shares)
        self._suspended.replace(users, follows.suspended)
        return follows.followees

    def _recount(self, users: Array) -> Array:
        """Returns those who begin or cease to get a list."""
        counted = (
            self.holds.forward.size[users] | self.follows.forward.size[users] | self.follows.backward.size[users]
        ) > 0
        counted &= ~self.silent[users]
        self._population += int(counted.sum() - self._counted[users].sum())
        self._counted[users] = counted
        listed = counted | (self._has_profile[users] & ~self.absent[users])
        changed = users[listed != self.listed[users]]
        self.listed[users] = listed
        return np.asarray(changed)
