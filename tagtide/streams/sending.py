"""Events to their topics."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, TopicPartition

from tagtide.columns import stamp, times_of
from tagtide.events import Event, encode
from tagtide.settings.service import KafkaSettings
from tagtide.streams import topics
from tagtide.streams.connection import REQUEST_TIMEOUT, connected, new_admin, new_producer
from tagtide.streams.writing import Parcel, produce


class Sender:
    def __init__(self, producer: AIOKafkaProducer, partitions: dict[str, list[TopicPartition]]) -> None:
        self._producer = producer
        self._partitions = partitions

    async def send(self, events: Sequence[Event]) -> None:
        """Send each event to its topic, keyed by its user. Returns when the broker has them all."""
        routed: defaultdict[TopicPartition, list[tuple[bytes, bytes]]] = defaultdict(list)
        for event in events:
            user, partitions = str(event.user), self._partitions[event.topic]
            routed[partitions[topics.partition_of(user, len(partitions))]].append((user.encode(), encode(event)))
        async with asyncio.timeout(4 * REQUEST_TIMEOUT):
            await produce(self._producer, {partition: Parcel(records) for partition, records in routed.items()})


@asynccontextmanager
async def open_sender(settings: KafkaSettings) -> AsyncIterator[Sender]:
    """Creates the input topics if they are missing."""
    inputs = topics.Topics(settings).inputs
    async with connected(new_admin(settings)) as admin:
        partitions = await topics.create(admin, settings, {topic: {} for topic in inputs.values()})
    async with connected(new_producer(settings)) as producer:
        yield Sender(producer, {name: partitions[topic] for name, topic in inputs.items()})


async def send_log(settings: KafkaSettings, batches: Iterator[list[Event]]) -> int:
    """Send a log's events, stamped as a replay would stamp them. Returns how many."""
    sent, newest = 0, 0.0
    async with open_sender(settings) as sender:
        # Read here, not in a thread: Ctrl-C must end a wait on standard input.
        for events in batches:
            times = times_of(events)
            newest = stamp(times, newest)
            for event, ts in zip(events, times.tolist(), strict=True):
                event.ts = ts
            await sender.send(events)
            sent += len(events)
    return sent
