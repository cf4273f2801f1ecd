"""What a new owner must find out before it serves: where the input goes on, and what was last published."""

import logging

from aiokafka import AIOKafkaConsumer, TopicPartition

from tagtide.errors import TagtideError
from tagtide.settings.service import KafkaSettings
from tagtide.streams.engine_thread import EngineThread
from tagtide.streams.reading import Bundle, read_to_end
from tagtide.streams.topics import Topics
from tagtide.streams.worker.refresher import Outbox, Refresher

log = logging.getLogger(__name__)


async def expired_input(
    consumer: AIOKafkaConsumer, wanted: dict[TopicPartition, int], settings: KafkaSettings
) -> list[Bundle]:
    """Check that the sources still hold what is wanted. Returns an empty bundle for each gap that may be skipped."""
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


async def read_back(
    consumer: AIOKafkaConsumer,
    names: Topics,
    partition: int,
    thread: EngineThread,
    refresher: Refresher,
    outbox: Outbox,
) -> None:
    """Learn what was last published, so that no unchanged list is sent again."""
    kind_of = {TopicPartition(topic, partition): kind for kind, topic in names.outputs.items()}
    async for bundle in read_to_end(consumer, list(kind_of)):
        newest = {record.key: record.value for record in bundle.records}
        await thread.run(refresher.restore, kind_of[bundle.partition], newest, outbox)
