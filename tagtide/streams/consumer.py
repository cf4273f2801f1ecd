"""Reading partitions from offsets that the caller keeps."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from tagtide.streams.aiokafka_patches import position
from tagtide.streams.connection import REQUEST_TIMEOUT


class FetchedBatch(NamedTuple):
    """All committed records of a partition between two offsets."""

    partition: TopicPartition
    start: int
    end: int
    records: Sequence[ConsumerRecord]
    behind: int  # Offsets beyond `end`.


async def fetch(
    consumer: AIOKafkaConsumer, wanted: Mapping[TopicPartition, int], wait: float = 0.1, most: int = 20_000
) -> list[FetchedBatch]:
    """The next records of the wanted partitions. The offsets given are the only memory of progress."""
    assigned = consumer.assignment()
    wanted = {partition: offset for partition, offset in wanted.items() if partition in assigned}
    for partition in assigned:
        current = position(consumer, partition)
        if current is None or current != wanted.get(partition, current):
            consumer.seek(partition, wanted.get(partition, 0))
        (consumer.resume if partition in wanted else consumer.pause)(partition)
    if not wanted:
        await asyncio.sleep(wait)
        return []
    fetched = await consumer.getmany(*wanted, timeout_ms=wait * 1000, max_records=most)
    if consumer.assignment() is not assigned:
        return []
    batches = []
    for partition, start in wanted.items():
        # The position also moves past transaction markers, aborted records and gaps.
        end = position(consumer, partition)
        if end is not None and end != start:
            behind = max(0, (consumer.highwater(partition) or 0) - end)
            batches.append(FetchedBatch(partition, start, end, fetched.get(partition, ()), behind))
    return batches


async def read_to_end(
    consumer: AIOKafkaConsumer, partitions: Sequence[TopicPartition], starts: Mapping[TopicPartition, int] | None = None
) -> AsyncIterator[FetchedBatch]:
    """Everything that the partitions hold now, or that from the given offsets on."""
    consumer.assign(partitions)
    firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    offsets = {partition: max(first, (starts or {}).get(partition, 0)) for partition, first in firsts.items()}
    while wanted := {partition: offset for partition, offset in offsets.items() if offset < ends[partition]}:
        async with asyncio.timeout(2 * REQUEST_TIMEOUT):
            while not (batches := await fetch(consumer, wanted)):
                pass
        for batch in batches:
            offsets[batch.partition] = batch.end
            yield batch


async def keys_after(probe: AIOKafkaConsumer, starts: dict[TopicPartition, int]) -> dict[TopicPartition, set[bytes]]:
    keys = defaultdict(set)
    async for batch in read_to_end(probe, list(starts), starts):
        for record in batch.records:
            keys[batch.partition].add(record.key)
    return keys


async def read_last(consumer: AIOKafkaConsumer, partitions: Sequence[TopicPartition]) -> dict[int, bytes]:
    """By number, the value of the last record of each partition that has one."""
    ends, last, span = await consumer.end_offsets(partitions), {}, 64
    while starts := {p: end - span for p, end in ends.items() if p.partition not in last and end > 0}:
        async for batch in read_to_end(consumer, list(starts), starts):
            if batch.records:
                last[batch.partition.partition] = batch.records[-1].value
        ends, span = {partition: ends[partition] for partition, start in starts.items() if start > 0}, 16 * span
    return last
