"""Refreshing this worker's users, and queueing their lists for the next transaction."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import distinct, release_scratch
from tagtide.engine.change_filter import Fingerprints
from tagtide.engine.live import Changed, LiveEngine
from tagtide.engine.settings_files import SettingsFiles
from tagtide.state.records import Records
from tagtide.streams.status import Offsets
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.tag_tables import DueTags, TagTables

_OUTBOX = 8192  # Lists. Refreshing waits while any partition has more to publish.
_FAR_BEHIND = 50_000  # Events. Lists computed now would soon be outdated, so events get most of the time.
_UNBROKEN = 0.02  # Seconds for which one slice follows another, which saves waking the event loop in between.
Listed = tuple[str, bytes, bytes | None]  # "tags" or "accounts", the user, and their record.


@dataclass
class Outbox:
    """What one partition has to publish. The engine's thread fills it, and transactions empty it."""

    wake: Callable[[], None]
    tags: DueTags
    lists: deque[Listed] = field(default_factory=deque)
    view: Offsets | None = None  # With all of the above committed, the partition reflects this.
    queued: int = 0  # Lists so far, as is the next.
    committed: int = 0
    ends: dict[str, int] = field(default_factory=dict)  # By kind: an offset that its committed lists have reached.

    def add(self, listed: Listed) -> None:
        self.lists.append(listed)
        self.queued += 1


class _Owed(NamedTuple):
    """Once the refreshes are `done` that were due at some offsets, these outboxes reflect those."""

    done: Callable[[], bool]
    offsets: Offsets | None
    outboxes: list[Outbox]


class Refresher:
    """Ranks the users of the partitions that this worker serves. Its plain methods run on the engine's thread."""

    def __init__(self, engine: LiveEngine, replica: Replica, placement: Placement, files: SettingsFiles) -> None:
        self._engine, self._replica, self._placement, self._files = engine, replica, placement, files
        self._users, self.change_filters = engine.graph.tables.users, engine.change_filters
        self.tag_tables = TagTables(engine.graph, replica.store, engine.settings.kafka.partitions)
        self._outboxes: dict[int, Outbox] = {}
        self._owned = np.zeros(engine.settings.kafka.partitions, bool)
        self._reflected: Offsets | None = None  # The newest that the engine has taken in whole.
        self._owed: _Owed | None = None
        for scheduler in engine.schedulers.values():
            scheduler.owns = lambda users: np.asarray(self._owned[placement.of(users)])

    @property
    def backlog(self) -> int:
        return self._engine.backlog

    def warm_up(self) -> int:
        """Derive the graph and load the kernels, before any partition waits for that. Returns the number of users."""
        self._engine.warm_up()
        self._placement.users_in(0)
        gc.freeze()  # A collection would walk the whole vocabulary.
        return self._engine.graph.statistics.population

    def restore(self, kind: str, published: Records, outbox: Outbox) -> None:
        """Take these as the newest records of an output topic."""
        if not self._engine.restore_published(kind, published):
            # Lists that nobody keeps up would go on naming deleted users.
            for key in filter(published.get, published):
                outbox.add((kind, key, None))

    def published(self, kind: str, partition: int, outbox: Outbox) -> tuple[Array, Fingerprints, int]:
        """A partition's users who have a list, what is known of each, and how many lists have been queued by now."""
        change_filter, users = self.change_filters[kind], self._placement.users_in(partition)
        users = users[change_filter.has_list(users)]
        return users, change_filter.of(users), outbox.queued

    def adopt(self, partition: int, outbox: Outbox, aborted: list[bytes]) -> None:
        """Begin to refresh a partition's users, with a sweep that makes whatever refresh was owed.

        The `aborted` users go first, so that their lists are in the new owner's first transaction.
        """
        self._engine.materialize()
        self._collect_tags()
        outbox.tags.add(self.tag_tables.all_of(partition))
        self._outboxes[partition], self._owned[partition] = outbox, True
        users = distinct(self._users.ids(map(bytes.decode, aborted)))
        self._route(self._engine.refresh(dict.fromkeys(self._engine.schedulers, users)))
        self._engine.refresh_all()
        release_scratch()

    def release(self, partition: int) -> None:
        self._outboxes.pop(partition, None)
        self._owned[partition] = False
        for change_filter in self.change_filters.values():
            change_filter.clear(self._placement.users_in(partition))

    def forget_unused_tags(self) -> int:
        self._engine.materialize()
        self._collect_tags()
        return self._engine.forget_unused_tags()

    async def refresh(self, lag: Callable[[], int]) -> None:
        """Some slices of work, and the rest after them."""
        self._replica.moved.clear()
        outboxes = list(self._outboxes.values())
        if not outboxes or any(len(outbox.lists) > _OUTBOX for outbox in outboxes):
            return await asyncio.sleep(0.005 if outboxes else 0.05)
        await self._engine.thread.run(self._step, lag() < _FAR_BEHIND)
        for outbox in outboxes:
            outbox.wake()
        if lag() >= _FAR_BEHIND:
            await asyncio.sleep(min(1.0, 9 * self._engine.spent))
        return await self._engine.rest(self._replica.moved)

    def is_idle(self) -> bool:
        self._engine.materialize()
        return self._engine.idle

    def refresh_actors(self) -> None:
        self._route(self._engine.refresh_actors())

    def _step(self, keeping_up: bool) -> None:
        engine, until = self._engine, time.monotonic() + _UNBROKEN * keeping_up
        self._route(engine.refresh_slice(keeping_up))
        while engine.busy and not (engine.thread.wanted or engine.queries_come) and time.monotonic() < until:
            self._route(engine.refresh_slice())
        if engine.graph.statistics_current:
            self._reflected = self._offsets()
        # Under steady traffic the engine is never idle, but a finished sweep vouches for the offsets before its start.
        if self._owed is None or engine.idle:
            self._collect_tags()
            outboxes = [] if engine.awaits_synonyms else list(self._outboxes.values())
            self._owed = _Owed(engine.mark(), self._reflected, outboxes)
        if self._owed.done():
            for outbox in self._owed.outboxes:
                outbox.view = self._owed.offsets
            self._owed = None

    def _offsets(self) -> Offsets:
        return replace(self._replica.view(), reloads=self._files.reloads)

    def _collect_tags(self) -> None:
        for partition, tags in self.tag_tables.changed().items():
            if (outbox := self._outboxes.get(partition)) is not None:
                outbox.tags.add(tags)

    def _route(self, changed: Changed) -> None:
        for kind, (users, filled, text) in changed.items():
            columns = self._users.texts[users], self._placement.of(users).tolist(), filled.tolist(), text.split(b"\n")
            for name, partition, is_filled, line in zip(*columns, strict=False):
                self._outboxes[partition].add((kind, name.encode(), line if is_filled else None))
