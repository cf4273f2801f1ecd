"""Before a worker serves a partition, it must shut out the last, find its place, and learn what was published."""

import asyncio
import logging
import time
from collections.abc import Callable

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec.structs import replace

from tagtide.errors import TagtideError
from tagtide.settings import Settings
from tagtide.settings.service import KafkaSettings
from tagtide.state.formats import CHECKPOINT_FORMAT, COOCCURRENCE, TAG_COUNTS
from tagtide.streams.connection import (
    REQUEST_TIMEOUT,
    connected,
    heartbeat_interval,
    new_probe,
    new_producer,
)
from tagtide.streams.consumer import FetchedBatch, keys_after
from tagtide.streams.topics import Topics, existing, source_ids
from tagtide.streams.worker.changelogs import Checkpoint, stored_as
from tagtide.streams.worker.deployment import accept_deletion, accept_loss
from tagtide.streams.worker.erasure import Erasure
from tagtide.streams.worker.partition_task import PartitionTask
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.publishing import Outbox, Refresher
from tagtide.streams.worker.read_back import ReadBack
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.tag_tables import DueTags

log = logging.getLogger(__name__)


class Takeover:
    """Takes partitions over for a producer session, which is named by its transactional id, and gives them back."""

    def __init__(
        self, settings: Settings, replica: Replica, refresher: Refresher, read_back: ReadBack, placement: Placement
    ) -> None:
        self._read_back, self._ended = read_back, set[str]()
        self._settings, self._kafka, self._topics = settings, settings.kafka, Topics(settings.kafka)
        self._replica, self._refresher, self._placement, self._thread = replica, refresher, placement, replica.thread

    async def take_over(self, partition: int, session: str, wake: Callable[[], None]) -> PartitionTask:
        """`wake` is called when there are lists to commit."""
        outbox = Outbox(wake, DueTags(self._refresher.tag_tables, partition))
        erasure = Erasure(partition, self._settings, self._replica.tables, self._placement)
        task = PartitionTask(partition, self._topics, await self._claim(partition, session), outbox, erasure)
        async with connected(new_probe(self._kafka)) as probe:
            task.read_also(await existing(probe, self._topics.sources.values()))
            for batch in await starting_points(probe, task.positions, self._kafka):
                task.advance(batch)
            await self._repair_tag_rows(probe, task)
            aborted = await self._read_back.read(probe, partition, outbox)
        await self._thread.run(self._refresher.adopt, partition, outbox, aborted)
        self._replica.moved.set()
        log.info("serving a partition", extra={"partition": partition})
        return task

    async def hand_over(self, partition: int, session: str, producer: AIOKafkaProducer) -> None:
        """Clear the session from the partition's checkpoint, so that the next worker need not fence it.

        That is a transaction of its own: Kafka begins it only when all of the last one can be read.
        """
        checkpoint = await self._thread.run(self._replica.checkpoint, partition)
        if checkpoint.session == session:
            await self._replica.commit_checkpoint(producer, partition, replace(checkpoint, session=""))
        self.release(partition)

    def release(self, partition: int) -> None:
        """Go back to tailing the partition. Call it once its takeover is over, and no transaction is open."""
        self._replica.owned -= {partition}
        self._thread.run(self._refresher.release, partition)

    async def _claim(self, partition: int, session: str) -> Checkpoint:
        """Make the session the partition's only writer, and name it in the checkpoint, which is returned.

        Claims go through a producer with the partition's own fixed id. So of two rivals, either the earlier fails, or
        the later reads its name and fences it.
        """
        kafka, replica = self._kafka, self._replica

        async def newest() -> Checkpoint:
            await replica.catch_up()
            return await self._thread.run(replica.checkpoint, partition)

        await self._thread.run(self._remember, session)
        gate = new_producer(kafka, transactional_id=f"{self._topics.group}.{partition}")
        async with connected(gate, timeout=2 * REQUEST_TIMEOUT):
            # A last owner that lives hands over in a moment. Fencing it would stop its other partitions too.
            deadline = time.monotonic() + 2 * heartbeat_interval(kafka)
            while (last := (await newest()).session) not in ("", session, *self._ended) and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            if last not in ("", session):
                await fence(last, kafka)
            checkpoint = replace(await newest(), format=CHECKPOINT_FORMAT, session=session, partitions=kafka.partitions)
            checkpoint = self._on_present_topics(checkpoint, await source_ids(gate, self._topics))
            replica.owned |= {partition}
            await self._thread.run(replica.check_settings)
            await replica.commit_checkpoint(gate, partition, checkpoint)
        return checkpoint

    def _remember(self, session: str) -> None:
        """A folder has one session at a time, so the last that it names has ended."""
        if (last := self._replica.store.metadata("session", str, "")) != session:
            self._ended = {last}
            self._replica.store.write({}, {"session": session})

    def _on_present_topics(self, checkpoint: Checkpoint, ids: dict[str, str]) -> Checkpoint:
        """Offsets mean nothing in a topic that was created again, and nobody knows what the old one held unread."""
        new = [name for name, known in checkpoint.topic_ids.items() if known not in ("", ids[name])]
        for name in new:
            accept_deletion(self._topics.sources[name], self._kafka)
        offsets = {name: offset * (name.partition(":")[0] not in new) for name, offset in checkpoint.offsets.items()}
        return replace(checkpoint, offsets=offsets, topic_ids=ids)

    async def _repair_tag_rows(self, probe: AIOKafkaConsumer, task: PartitionTask) -> None:
        """The same for the tag tables: every row that has been sent since the checkpoint is sent again."""
        for table in task.checkpoint.ends.keys() & {TAG_COUNTS, COOCCURRENCE}:
            start = {TopicPartition(self._topics.changelogs[table], task.partition): task.checkpoint.ends[table]}
            for keys in (await keys_after(probe, start)).values():
                name = stored_as(table, task.partition)
                task.repairs[table, task.partition] = {key: self._replica.store.get(name, key) for key in keys}


async def fence(session: str, settings: KafkaSettings) -> None:
    """Starting a producer with a session's id ends its open transaction, and makes all its later ones fail."""
    async with connected(new_producer(settings, transactional_id=session), timeout=2 * REQUEST_TIMEOUT):
        log.info("fenced the last owner", extra={"session": session})


async def starting_points(
    probe: AIOKafkaConsumer, wanted: dict[TopicPartition, int], settings: KafkaSettings
) -> list[FetchedBatch]:
    """Check that the sources still hold what is wanted.

    For each that holds more, it returns an empty batch, which gives the lag and passes over what has expired.
    """
    firsts, ends = await probe.beginning_offsets([*wanted]), await probe.end_offsets([*wanted])
    batches = []
    for partition, offset in wanted.items():
        if offset > ends[partition]:
            raise TagtideError(
                f"{partition.topic}, partition {partition.partition}, ends before what was read from it: it was "
                "deleted or cut. Move to a new kafka.prefix with `tagtide export` and `tagtide restore`"
            )
        if (lost := firsts[partition] - offset) > 0:
            where = f"{partition.topic}, partition {partition.partition}"
            accept_loss(f"{lost:,} records of {where}, expired unread", settings)
        if offset < ends[partition]:
            start = max(offset, firsts[partition])
            batches.append(FetchedBatch(partition, offset, start, (), ends[partition] - start))
    return batches
