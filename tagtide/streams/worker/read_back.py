"""Learning what a partition has published, so that its new owner sends no unchanged list again."""

import asyncio
from collections.abc import Callable
from itertools import chain

from aiokafka import AIOKafkaConsumer, TopicPartition

from tagtide.settings import Settings
from tagtide.state.records import Records
from tagtide.streams.connection import connected, new_consumer
from tagtide.streams.consumer import keys_after, read_to_end
from tagtide.streams.topic_settings import tombstone_lifetime
from tagtide.streams.topics import Layout, Topics
from tagtide.streams.worker.partition_task import PartitionTask
from tagtide.streams.worker.published_files import Published, PublishedFiles
from tagtide.streams.worker.publishing import Outbox, Refresher
from tagtide.streams.worker.replica import Replica

# Records of a partition that its file may lack: for each of its users, and at least.
_BEHIND, _FEWEST_RECORDS = 1 / 8, 10_000


class ReadBack:
    """Reads the output topics from where the worker's own files end, and keeps those files up."""

    def __init__(
        self, settings: Settings, replica: Replica, refresher: Refresher, layout: Callable[[], Layout]
    ) -> None:
        self._kafka, self._outputs, self._layout = settings.kafka, Topics(settings.kafka).outputs, layout
        self._replica, self._refresher, self._thread = replica, refresher, replica.thread
        self._files = PublishedFiles(replica.store, tombstone_lifetime(settings))
        self._saved: dict[tuple[str, int], int] = {}  # By kind and partition: the offset of its file.
        self._writing = asyncio.Lock()

    def start(self) -> None:
        """On the engine's thread, before any list is refreshed."""
        seed = self._files.draw_seed()
        for change_filter in self._refresher.change_filters.values():
            change_filter.seed = seed

    async def read(self, probe: AIOKafkaConsumer, partition: int, outbox: Outbox) -> list[bytes]:
        """A consumer that reads uncommitted records has also seen the lists of an aborted transaction.

        Those can only follow the last committed one. They count as unknown, so they are overwritten; their users are
        returned.
        """
        kind_of = {TopicPartition(topic, partition): kind for kind, topic in self._outputs.items()}
        ends = await probe.end_offsets(list(kind_of))
        reached = {output: await self._read_file(kind, partition, ends[output]) for output, kind in kind_of.items()}
        async with connected(new_consumer(self._kafka)) as consumer:
            async for batch in read_to_end(consumer, list(kind_of), dict(reached)):
                if newest := {record.key: record.value for record in batch.records}:
                    reached[batch.partition] = batch.records[-1].offset + 1
                    await self._thread.run(self._refresher.restore, kind_of[batch.partition], newest, outbox)
        outbox.ends = {kind_of[output]: offset for output, offset in reached.items()}
        aborted = await keys_after(probe, reached)
        for output, users in aborted.items():
            unknown: Records = dict.fromkeys(users, b"unknown")
            await self._thread.run(self._refresher.restore, kind_of[output], unknown, outbox)
        return list(chain(*aborted.values()))

    async def keep_up(self, tasks: Callable[[], list[PartitionTask]]) -> None:
        """For ever: bound the records that a restart must read."""
        while True:
            await asyncio.sleep(1)
            most = max(_FEWEST_RECORDS, _BEHIND * self._replica.tables.users.count / self._kafka.partitions)
            for task in tasks():
                for kind in self._refresher.change_filters:
                    if task.outbox.ends[kind] - self._saved[kind, task.partition] > most:
                        async with self._writing:
                            await self._save(kind, task, tasks)

    async def forget(self) -> None:
        """Remove the files, which name users. Those that are worth it are soon written anew."""
        async with self._writing:
            await asyncio.to_thread(self._files.clear)
            self._saved = dict.fromkeys(self._saved, 0)

    async def _read_file(self, kind: str, partition: int, end: int) -> int:
        """Returns the offset from which the topic must be read."""
        change_filter, topic = self._refresher.change_filters.get(kind), self._layout()[self._outputs[kind]]
        self._saved[kind, partition] = 0
        if change_filter:
            found = await asyncio.to_thread(self._files.read, kind, partition, topic, change_filter.width)
            if found and found.offset <= end:
                users = await self._thread.run(self._replica.tables.users.unpack, found.names)
                await self._thread.run(change_filter.restore, users, found.lists)
                self._saved[kind, partition] = found.offset
        return self._saved[kind, partition]

    async def _save(self, kind: str, task: PartitionTask, tasks: Callable[[], list[PartitionTask]]) -> None:
        """The change filter is ahead of the topic, so its copy waits until that has caught up."""
        outbox, offset, topic = task.outbox, task.outbox.ends[kind], self._layout()[self._outputs[kind]]
        users, lists, queued = await self._thread.run(self._refresher.published, kind, task.partition, outbox)
        while task in tasks() and outbox.committed < queued:
            await asyncio.sleep(0.05)
        if task in tasks():
            names = await asyncio.to_thread(self._replica.tables.users.pack, users)
            await asyncio.to_thread(self._files.write, kind, task.partition, topic, Published(offset, names, lists))
            self._saved[kind, task.partition] = offset
