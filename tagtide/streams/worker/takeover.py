"""What a new owner must do before it serves: shut out the last, find its place, and learn what was published."""

import asyncio
import logging
import time

from aiokafka import TopicPartition
from msgspec.structs import replace

from tagtide.errors import TagtideError
from tagtide.settings.service import KafkaSettings
from tagtide.state.formats import CHECKPOINT_FORMAT
from tagtide.streams.connection import REQUEST_TIMEOUT, connected, heartbeat_interval, new_consumer, new_producer
from tagtide.streams.reading import Bundle, read_to_end
from tagtide.streams.topics import Topics
from tagtide.streams.worker.changelogs import Checkpoint
from tagtide.streams.worker.refresher import Outbox
from tagtide.streams.worker.shared import Shared

log = logging.getLogger(__name__)


async def claim(shared: Shared, partition: int, tenure: str) -> Checkpoint:
    """Make `tenure` the partition's only writer, and name it in the checkpoint, which is returned.

    Claims go through a producer with the partition's own fixed id. So of two rivals, either the earlier fails, or the
    later reads its name and fences it.
    """
    kafka, replica = shared.settings.kafka, shared.replica

    async def newest() -> Checkpoint:
        await replica.catch_up(shared.tail)
        return await shared.thread.run(replica.checkpoint, partition)

    gate = new_producer(kafka, transactional_id=f"{Topics(kafka).group}.{partition}")
    async with connected(gate, patience=2 * REQUEST_TIMEOUT):
        # A last owner that lives hands over in a moment. Fencing it would stop its other partitions too.
        deadline = time.monotonic() + 2 * heartbeat_interval(kafka)
        while (last := (await newest()).tenure) not in ("", tenure) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if last not in ("", tenure):
            await fence(last, kafka)
        checkpoint = replace(await newest(), format=CHECKPOINT_FORMAT, tenure=tenure)
        replica.owned |= {partition}
        await shared.thread.run(replica.check_settings)
        await replica.commit_checkpoint(gate, partition, checkpoint)
    return checkpoint


async def fence(tenure: str, settings: KafkaSettings) -> None:
    """Starting a producer with a tenure's id ends its open transaction, and makes all its later ones fail."""
    async with connected(new_producer(settings, transactional_id=tenure), patience=2 * REQUEST_TIMEOUT):
        log.info("fenced the last owner", extra={"tenure": tenure})


async def expired_input(wanted: dict[TopicPartition, int], settings: KafkaSettings) -> list[Bundle]:
    """Check that the sources still hold what is wanted. Returns an empty bundle for each gap that may be skipped."""
    async with connected(new_consumer(settings, isolation_level="read_uncommitted")) as consumer:
        firsts, ends = await consumer.beginning_offsets([*wanted]), await consumer.end_offsets([*wanted])
    gaps = []
    for partition, offset in wanted.items():
        if offset > ends[partition]:
            raise TagtideError(
                f"{partition.topic}, partition {partition.partition}, ends before what was read from it: it was "
                "deleted or cut. Move to a new kafka.prefix with `tagtide export` and `tagtide send`"
            )
        if (lost := firsts[partition] - offset) > 0:
            what = f"{lost:,} records of {partition.topic}, partition {partition.partition}, expired unread"
            if not settings.skip_expired:
                raise TagtideError(
                    f"{what}. To go on without them, start once with --set kafka.skip_expired=true; "
                    "then send what they held again, as a backfill"
                )
            log.warning(what)
            gaps.append(Bundle(partition, offset, firsts[partition], (), 0))
    return gaps


async def read_back(shared: Shared, partition: int, outbox: Outbox) -> None:
    """Learn what was last published, so that no unchanged list is sent again."""
    kind_of = {TopicPartition(topic, partition): kind for kind, topic in Topics(shared.settings.kafka).outputs.items()}
    async with connected(new_consumer(shared.settings.kafka)) as consumer:
        async for bundle in read_to_end(consumer, list(kind_of)):
            newest = {record.key: record.value for record in bundle.records}
            await shared.thread.run(shared.refresher.restore, kind_of[bundle.partition], newest, outbox)
