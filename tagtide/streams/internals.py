"""Every use of aiokafka's private names. Its version is pinned exactly for this module's sake."""

from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.producer import sender
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from tagtide.streams.connection import FETCH_WAIT


def position(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int | None:
    """The public `position` would wait for one, and let a rebalance in meanwhile."""
    state = consumer._subscription.subscription.assignment.state_value(partition)
    return state.position if state.has_valid_position else None


def linger(consumer: AIOKafkaConsumer, seconds: float | None) -> None:
    """Have the broker hold later fetches this long unless they are large; with None, answer at the first record."""
    consumer._fetcher._fetch_min_bytes = 1 if seconds is None else 2**18
    consumer._fetcher._fetch_max_wait_ms = int(1000 * (seconds or FETCH_WAIT))


def touch(producer: AIOKafkaProducer, partition: TopicPartition) -> None:
    """Have the open transaction end with a marker in this partition. No consumer sees a marker."""
    producer._txn_manager.maybe_add_partition_to_txn(partition)


def _is_abort_marker(self: Any, batch: Any) -> bool:
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


# Compaction can leave a control batch empty. Kafka's own client reads on; aiokafka would raise, for ever.
fetcher.PartitionRecords._contains_abort_marker = _is_abort_marker
# A transaction that begins while the markers of the last are being written is told to retry. That takes about 2 ms.
sender.BACKOFF_OVERRIDE = 0.002
