"""The owner of one partition: the only writer of its tables and lists, and the place where durability is decided."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec.structs import replace

from tagtide.engine import Engine
from tagtide.settings import Settings
from tagtide.state.records import Records
from tagtide.streams import topics
from tagtide.streams.connection import REQUEST_TIMEOUT, connected, new_consumer, new_producer
from tagtide.streams.engine_thread import EngineThread
from tagtide.streams.internals import touch
from tagtide.streams.metrics import Metrics
from tagtide.streams.reading import Bundle
from tagtide.streams.status import REPORT_INTERVAL, Report, View
from tagtide.streams.worker.changelogs import checkpoint_from
from tagtide.streams.worker.intake import Intake, Taken
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.refresher import Listed, Outbox, Refresher
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.scrubber import Scrubber
from tagtide.streams.worker.takeover import expired_input, read_back
from tagtide.streams.writing import Parcel, produce

log = logging.getLogger(__name__)
Item = TypeVar("Item")
_LINGER = 0.2  # Seconds for which other users' lists wait for an event to share a transaction with.
_BULK = 2000  # Events or lists that fill a transaction.


@dataclass
class Shared:
    """What all owners in a worker use."""

    name: str
    url: Callable[[], str | None]
    settings: Settings
    engine: Engine
    thread: EngineThread
    replica: Replica
    placement: Placement
    intake: Intake
    refresher: Refresher
    metrics: Metrics
    tail: AIOKafkaConsumer


class Owner:
    """One tenure. After any failure it is thrown away, and a new one starts from what was committed."""

    def __init__(self, partition: int, shared: Shared) -> None:
        self.partition = partition
        self.serving = False
        self.commits = 0
        self.wanted: dict[TopicPartition, int] = {}  # Where each source is to be fetched from.
        self.inbox: deque[Bundle] = deque()
        self._shared, self._settings, self._topics = shared, shared.settings, topics.Topics(shared.settings.kafka)
        self._source_of = {topic: name for name, topic in self._topics.sources.items()}
        self._behind: dict[TopicPartition, int] = {}
        self._awake = asyncio.Event()
        self._outbox = Outbox(self._awake.set)
        self._scrubber = Scrubber(partition, shared.settings, shared.engine.tables, shared.placement)
        self._checkpoint = checkpoint_from(None)
        self._published: View | None = None
        self._reported_at = self._touched_at = self._committed_at = -inf
        self._committing = False

    @property
    def lag(self) -> int:
        return sum(self._behind.values()) + self.queued

    @property
    def queued(self) -> int:
        return sum(len(bundle.records) for bundle in self.inbox)

    @property
    def busy(self) -> bool:
        return self._committing or bool(self.inbox or self._outbox.lists)

    def accept(self, bundle: Bundle) -> None:
        """Queue a fetch, unless it is a redelivery or leaves a gap. Then it is simply fetched again."""
        if self.serving and bundle.start == self.wanted[bundle.partition]:
            self.wanted[bundle.partition], self._behind[bundle.partition] = bundle.end, bundle.behind
            self.inbox.append(bundle)

    def wake(self) -> None:
        if self.inbox:
            self._awake.set()

    def committed(self) -> dict[TopicPartition, int]:
        offsets = self._checkpoint.offsets
        return {TopicPartition(topic, self.partition): offsets[name] for topic, name in self._source_of.items()}

    def lose_place(self) -> None:
        """A source no longer holds the offset that is wanted. The next tenure finds out why."""
        self.serving = False
        self._awake.set()

    async def serve(self) -> None:
        """Take the partition over, and serve it until cancelled or a transaction fails."""
        shared, kafka = self._shared, self._settings.kafka
        # Starting a producer with the partition's id fences the last owner, and ends its open transaction.
        producer = new_producer(kafka, transactional_id=self._transactional_id())
        try:
            async with connected(producer, patience=2 * REQUEST_TIMEOUT):
                await shared.replica.catch_up(shared.tail)
                shared.replica.owned |= {self.partition}
                await shared.thread.run(shared.replica.check_settings)
                self._checkpoint = await shared.thread.run(shared.replica.checkpoint, self.partition)
                async with connected(new_consumer(kafka, isolation_level="read_uncommitted")) as consumer:
                    self.wanted = self.committed()
                    for gap in await expired_input(consumer, self.wanted, kafka):
                        self.inbox.append(gap)
                        self.wanted[gap.partition] = gap.end
                async with connected(new_consumer(kafka)) as consumer:
                    await read_back(
                        consumer, self._topics, self.partition, shared.thread, shared.refresher, self._outbox
                    )
                await shared.thread.run(shared.refresher.adopt, self.partition, self._outbox)
                self.serving = True
                shared.replica.moved.set()
                log.info("serving a partition", extra={"partition": self.partition})
                try:
                    while self.serving:
                        await self._wait_for_work()
                        await self._commit(producer)
                finally:
                    self.serving = False
        finally:
            shared.replica.owned -= {self.partition}
            shared.thread.run(shared.replica.roll_back, self.partition)
            shared.thread.run(shared.refresher.release, self.partition)

    async def _commit(self, producer: AIOKafkaProducer) -> None:
        """One transaction. RocksDB changes only after it, and memory is put back if it fails."""
        shared, outbox = self._shared, self._outbox
        self._committing = True
        # 1. Apply a scrub or a batch in memory. They could rewrite the same page, so they take turns.
        checkpoint, bundles, taken = self._checkpoint, [], Taken({}, {}, [], 0, 0.0)
        if self._scrubber.due and (self.commits % 2 or not self.inbox):
            pages, erased_through = await shared.thread.run(self._scrubber.step)
            changes = await shared.thread.run(shared.replica.try_out, self.partition, pages)
            checkpoint = replace(checkpoint, erased_through=max(checkpoint.erased_through, erased_through))
            checkpoint = replace(checkpoint, clock=max(checkpoint.clock, shared.engine.tables.clock))
        else:
            if bundles := _drain(self.inbox):
                taken = await self._take(bundles)
            offsets = checkpoint.offsets | {self._source_of[bundle.partition.topic]: bundle.end for bundle in bundles}
            checkpoint = replace(checkpoint, offsets=offsets, clock=max(checkpoint.clock, taken.clock))
            changes = taken.changes
        # 2. Note how far the lists have got before taking them, so that no report promises more than is committed.
        view, lists = outbox.view, _drain(outbox.lists)
        if outbox.tags:
            changes |= await shared.thread.run(shared.refresher.tag_tables.reconcile, self.partition, outbox.tags)
        if checkpoint != self._checkpoint:
            changes[topics.CHECKPOINTS] = {b"%d" % self.partition: msgspec.json.encode(checkpoint)}
        if not outbox.tags and not self._scrubber.owed:
            self._published = view
        # 3. Commit the tables, the checkpoint, the forwards, the rejects and the lists, all or nothing.
        parcels = self._parcels(changes, taken, lists)
        async with asyncio.timeout(REQUEST_TIMEOUT):
            await producer.begin_transaction()
            self._touch_compacted(producer)
            ends = await produce(producer, parcels)
            await producer.commit_transaction()
        # 4. Let RocksDB follow.
        self._checkpoint = checkpoint
        if any(changes.values()):
            await shared.thread.run(shared.replica.confirm, self.partition, changes, ends)
            shared.replica.moved.set()
        self._count(taken, len(lists), bundles)
        self._committing, self._committed_at = False, time.monotonic()

    async def _take(self, bundles: list[Bundle]) -> Taken:
        """Fold the events in, and refresh the lists of those who acted."""
        shared, fetched = self._shared, [record for bundle in bundles for record in bundle.records]
        taking = shared.thread.run(shared.intake.take, self.partition, fetched)
        if 0 < len(fetched) < _BULK and self.lag < _BULK:
            await shared.refresher.refresh_now()
        return await taking

    def _parcels(self, changes: dict[str, Records], taken: Taken, lists: list[Listed]) -> dict[TopicPartition, Parcel]:
        names, settings = self._topics, self._settings
        headers = {"settings": settings.digest(), "computed_at": f"{time.time():.3f}"}
        own = {names.changelogs[table]: Parcel(changed.items()) for table, changed in changes.items() if changed}
        for kind, ranker in (("tags", settings.tags.ranker), ("accounts", settings.accounts.ranker)):
            if records := [(key, value) for of, key, value in lists if of == kind]:
                described = {"ranker": ranker} | headers
                own[names.outputs[kind]] = Parcel(
                    records, [(name, value.encode()) for name, value in described.items()]
                )
        if taken.rejects:
            own[names.rejected] = Parcel(taken.rejects)
        if time.monotonic() - self._reported_at >= REPORT_INTERVAL:
            self._reported_at = time.monotonic()
            own[names.status] = Parcel([(None, msgspec.json.encode(self._report()))])
        return {TopicPartition(topic, self.partition): parcel for topic, parcel in own.items()} | {
            TopicPartition(names.sources[topics.FORWARDED], home): Parcel(records)
            for home, records in taken.forwards.items()
        }

    def _report(self) -> Report:
        shared, consumed = self._shared, self._checkpoint.offsets
        backlog, digest = shared.engine.scheduler.backlog, self._settings.digest()
        return Report(shared.name, shared.url(), digest, consumed, shared.replica.view(), self._published, backlog)

    def _touch_compacted(self, producer: AIOKafkaProducer) -> None:
        """Kafka closes a segment, and so can compact it, only when something more is appended."""
        if time.monotonic() - self._touched_at > self._settings.privacy.erase_within / 16:
            self._touched_at = time.monotonic()
            for topic in self._topics.compacted:
                touch(producer, TopicPartition(topic, self.partition))

    def _count(self, taken: Taken, lists: int, bundles: list[Bundle]) -> None:
        metrics = self._shared.metrics
        self.commits += 1
        metrics.events.inc(taken.events)
        metrics.rejects.inc(len(taken.rejects))
        metrics.forwards.inc(sum(map(len, taken.forwards.values())))
        metrics.lists.inc(lists)
        if sent := [bundle.records[0].timestamp / 1000 for bundle in bundles if bundle.records]:
            metrics.latency.observe(max(0.0, time.time() - min(sent)))

    async def _wait_for_work(self) -> None:
        outbox = self._outbox
        while self.serving and not (self.inbox or outbox.tags or len(outbox.lists) >= _BULK or self._scrubber.due):
            due = min(self._reported_at + REPORT_INTERVAL, self._committed_at + _LINGER if outbox.lists else inf)
            if due <= time.monotonic():
                return
            self._awake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._awake.wait()

    def _transactional_id(self) -> str:
        return f"{self._topics.group}.{self.partition}"


def _drain(queue: deque[Item]) -> list[Item]:
    return [queue.popleft() for _ in range(len(queue))]
