"""What a transaction holds, and in which order it takes effect. Durability is decided here."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from math import inf

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import UnknownTopicOrPartitionError

from tagtide.engine.metrics import Metrics
from tagtide.engine.variants import variant_of
from tagtide.settings import Settings
from tagtide.streams.producer import Headers, ProduceBatch, transact
from tagtide.streams.topics import Topics, source_ids
from tagtide.streams.worker.batch_processor import BatchProcessor, BatchResult
from tagtide.streams.worker.changelogs import ChangelogBatch, checkpoint_records
from tagtide.streams.worker.partition_task import PartitionTask
from tagtide.streams.worker.publishing import Listed, Refresher
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.reporting import Reporter

_LINGER = 0.1  # Seconds for which lists and tag tables wait for an event to share a transaction with.
_TAG_ROWS_APART = 0.2  # Seconds between two transactions with events that also take tag rows.
_BULK = 2000  # Lists that fill a transaction.
_BEHIND = 16_000  # Events. With more waiting, a transaction does not stop to refresh those who acted in it.


class Committer:
    """Commits all of a worker's partitions in one transaction. No event may be applied meanwhile."""

    def __init__(
        self,
        settings: Settings,
        replica: Replica,
        processor: BatchProcessor,
        refresher: Refresher,
        reporter: Reporter,
        metrics: Metrics,
    ) -> None:
        self._settings, self._topics, self._thread = settings, Topics(settings.kafka), replica.thread
        self._replica, self._processor, self._refresher = replica, processor, refresher
        self._reporter, self._metrics = reporter, metrics
        self._steps = 0  # Of the tag tables.
        self._stepped_at = self._committed_at = self._took_at = self._touched_at = -inf

    async def commit(self, producer: AIOKafkaProducer, tasks: list[PartitionTask]) -> None:
        """RocksDB changes only after the transaction. If that fails, call `roll_back`."""
        # 1. Finish the work in memory: the fold, some erasing, the lists of those who acted, and some tag rows.
        result, _ = await asyncio.gather(self._thread.run(self._stage, tasks), self._check_sources(producer, tasks))
        # 2. Note how far the lists have got before taking them, so that no report promises more than is committed.
        views = [task.outbox.view for task in tasks]
        lists = {task.partition: _drain(task.outbox.lists) for task in tasks}
        changelogs = result.changelogs
        for task, view in zip(tasks, views, strict=True):
            if not (task.outbox.tags or task.erasure.owed):
                task.published = view
        # 3. Commit the tables, the checkpoints, the forwards, the rejects and the lists, all or nothing.
        written, clock = {number for _, number in changelogs}, self._replica.tables.clock
        checkpoints = {
            task: task.next_checkpoint(clock, self._replica.ends_after(changelogs, task.partition))
            for task in tasks
            if task.uncommitted or task.partition in written
        }
        changelogs |= checkpoint_records({task.partition: checkpoint for task, checkpoint in checkpoints.items()})
        batches = self._replica.batches(changelogs) | self._list_batches(lists) | self._reporter.due_reports(tasks)
        for partition, records in result.records.items():
            compression = self._settings.kafka.compression if partition.topic == self._topics.rejected else None
            batches[partition] = ProduceBatch(records, compression=compression)
        offsets = await transact(producer, batches, self._due_a_marker(tasks))  # Kafka commits here.
        # 4. Let RocksDB follow.
        if changelogs:
            await self._thread.run(self._processor.flush, changelogs, offsets)
            self._replica.moved.set()
        for task, checkpoint in checkpoints.items():
            task.checkpoint, task.uncommitted = checkpoint, False
        for task in tasks:
            task.outbox.committed += len(lists[task.partition])
            for kind, topic in self._topics.outputs.items():
                if end := offsets.get(TopicPartition(topic, task.partition)):
                    task.outbox.ends[kind] = end
        self._count(result, sum(map(len, lists.values())))

    def roll_back(self) -> asyncio.Future[None]:
        return self._thread.run(self._processor.roll_back)

    def hurry(self) -> None:
        """A partition has been taken over: report it, and give it its markers, at once."""
        self._reporter.due_at = self._touched_at = -inf

    def time_to_commit(self, tasks: list[PartitionTask]) -> float:
        """In seconds from now."""
        lists, tags = sum(len(task.outbox.lists) for task in tasks), any(task.outbox.tags for task in tasks)
        if lists >= _BULK or any(task.uncommitted or task.erasure.due for task in tasks):
            return 0
        due = min(
            self._reporter.due_at if tasks else inf,
            self._committed_at + _LINGER if lists else inf,
            self._took_at + _LINGER if tags else inf,
        )
        return due - time.monotonic()

    def _stage(self, tasks: list[PartitionTask]) -> BatchResult:
        self._processor.fold()  # First, so that erasing misses no fact.
        if erasing := next((task for task in tasks if task.erasure.due), None):
            erasing.erasure.step(self._replica.ingest.erase)
        result = self._processor.stage()
        if result.events:
            self._took_at = time.monotonic()
            if result.events + sum(sum(task.lags.values()) for task in tasks) < _BEHIND:
                self._refresher.refresh_actors()
        result.changelogs |= self._tag_rows(tasks, busy=result.events > 0)
        return result

    async def _check_sources(self, producer: AIOKafkaProducer, tasks: list[PartitionTask]) -> None:
        """A fetch does not say whether its topic is still the one to which the checkpoint's offsets belong."""
        if known := [task.checkpoint.topic_ids for task in tasks if task.uncommitted]:
            present = await source_ids(producer, self._topics)
            if any(ids != present for ids in known):
                raise UnknownTopicOrPartitionError("a source was created again")

    def _tag_rows(self, tasks: list[PartitionTask], busy: bool) -> ChangelogBatch:
        """A few milliseconds' worth of the changed counts and idf, of each partition in turn."""
        repairs: ChangelogBatch = {}
        for task in tasks:
            repairs, task.repairs = repairs | task.repairs, {}
        behind = [task.outbox.tags for task in tasks if task.outbox.tags]
        if repairs or not behind or (busy and time.monotonic() < self._stepped_at + _TAG_ROWS_APART):
            return repairs
        self._steps, self._stepped_at = self._steps + 1, time.monotonic()
        return behind[self._steps % len(behind)].step()

    def _list_batches(self, lists: dict[int, list[Listed]]) -> dict[TopicPartition, ProduceBatch]:
        batches, compression = {}, self._settings.kafka.compression
        common = [("settings", self._reporter.files.digest.encode()), ("computed_at", b"%.3f" % time.time())]
        for kind, topic in self._topics.outputs.items():
            by_variant = [
                [("ranker", getattr(each, kind).ranker.encode()), *common] for each in self._settings.variants
            ]
            headers = partial(self._headers_of, by_variant) if self._settings.experiments else by_variant[0]
            for number, listed in lists.items():
                if records := [(key, value) for of, key, value in listed if of == kind]:
                    batches[TopicPartition(topic, number)] = ProduceBatch(records, headers, compression)
        return batches

    def _headers_of(self, by_variant: Sequence[Headers], user: bytes) -> Headers:
        return by_variant[variant_of(user.decode(), self._settings.experiments)]

    def _due_a_marker(self, tasks: list[PartitionTask]) -> Iterable[TopicPartition]:
        """Kafka closes a segment, and so can compact it, only when something more is appended."""
        if time.monotonic() - self._touched_at < self._settings.privacy.erase_within / 16:
            return ()
        self._touched_at = time.monotonic()
        return [TopicPartition(topic, task.partition) for topic in self._topics.compacted for task in tasks]

    def _count(self, result: BatchResult, lists: int) -> None:
        self._committed_at = time.monotonic()
        self._metrics.events.inc(result.events)
        self._metrics.rejects.inc(result.rejects)
        self._metrics.forwards.inc(result.forwards)
        self._metrics.lists.inc(lists)
        if result.oldest < inf:
            self._metrics.latency.observe(max(0.0, time.time() - result.oldest))


def _drain(queue: deque[Listed]) -> list[Listed]:
    return [queue.popleft() for _ in range(len(queue))]
