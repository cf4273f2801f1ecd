"""One worker, from start to stop."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from prometheus_client import Gauge

from tagtide.engine.core import Core
from tagtide.engine.live import LiveEngine
from tagtide.engine.metrics import Metrics
from tagtide.engine.settings_files import SettingsFiles
from tagtide.events import Event
from tagtide.state.store import Store
from tagtide.streams.agents import DecodedBatch
from tagtide.streams.aiokafka_patches import retry_transactions_sooner
from tagtide.streams.app import create_app
from tagtide.streams.connection import KAFKA_ERRORS, connected, heartbeat_interval, new_consumer
from tagtide.streams.metadata import wait_for
from tagtide.streams.sending import Sender
from tagtide.streams.status import REPORT_INTERVAL
from tagtide.streams.subscriptions import Updates, follow_lists, lists_between
from tagtide.streams.topics import Topics
from tagtide.streams.worker import upkeep
from tagtide.streams.worker.batch_processor import BatchProcessor
from tagtide.streams.worker.deployment import current_layout, prepare
from tagtide.streams.worker.partition_task import PartitionTask
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.producer_session import ProducerSession
from tagtide.streams.worker.publishing import Refresher
from tagtide.streams.worker.read_back import ReadBack
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.reporting import Reporter
from tagtide.streams.worker.snapshots import Snapshots
from tagtide.streams.worker.takeover import Takeover
from tagtide.streams.worker.transactions import Committer

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_DRAIN_TIME, _HANDOVER_TIME, _SNAPSHOT_TIME = 20.0, 2.0, 10.0
_TOPIC_TIMEOUT = 5.0  # Asked for the offsets of a topic that has just gone, aiokafka waits for it to return.


class Worker:
    """Puts the parts together. It is the agents' `Pipeline`, the group's `Member` and the HTTP server's `Service`."""

    def __init__(self, core: Core, store: Store) -> None:
        self.settings = settings = core.settings
        core.keep_vectors_in(store.folder)
        self._engine = engine = LiveEngine(core)
        self.metrics, self.can_answer = Metrics(engine), False
        self._thread, self._topics = engine.thread, Topics(settings.kafka)
        placement = Placement(core.tables.users, settings.kafka.partitions)
        self._files = SettingsFiles(core)
        self._replica = replica = Replica(settings, store, core.tables, self._thread)
        self._processor = BatchProcessor(settings, replica, placement)
        self._snapshots = Snapshots(replica, self._processor)
        self._refresher = refresher = Refresher(engine, replica, placement, self._files)
        self._reporter = Reporter(self._topics, replica, refresher, self._files)
        self._committer = Committer(settings, replica, self._processor, refresher, self._reporter, self.metrics)
        self._read_back = ReadBack(settings, replica, refresher, lambda: self._reporter.layout)
        self._takeover = Takeover(settings, replica, refresher, self._read_back, placement)
        self._app, self._sender = create_app(settings, store.folder, self), Sender(settings.kafka)
        self.instance = self._reporter.instance

        self._partitions: set[int] = set()
        self._added_sources: set[TopicPartition] = set()  # Assigned partitions beyond the deployment's number.
        self._session = ProducerSession(settings.kafka, self._takeover, self._committer, set())
        self._serving: asyncio.Task[None] | None = None
        self._committing = upkeep.RetryDeadline("committing", settings.kafka.give_up_after)
        self._topics_passed = asyncio.Event()  # Clear while topics that have changed are checked.
        self._assigned = asyncio.Event()  # Clear during a rebalance.
        self._ending = asyncio.Event()
        self._background: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self.metrics.lag.set_function(self._lag)
        self.metrics.partitions.set_function(lambda: len(self._tasks()))
        total = Gauge("tagtide_deployment_partitions", "Partitions of all workers.", registry=self.metrics.registry)
        total.set(settings.kafka.partitions)

    async def run(self, url: str) -> None:
        """Work until `stop`, then drain. Raises what it could not get past. Clients are told to ask at `url`."""
        self._reporter.url = url
        async with self._replica.connected():
            self._spawn(self._start())
            try:
                await self._ending.wait()
                await self._drain()
                if self.can_answer and self._failure is None:
                    await asyncio.wait([self._spawn(self._snapshots.save_for_restart())], timeout=_SNAPSHOT_TIME)
            finally:
                await asyncio.wait([asyncio.create_task(upkeep.cancel(*self._background))], timeout=5)
                if self._app.started:
                    await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=5)
        if self._failure is not None:
            raise self._failure

    def stop(self) -> None:
        self._ending.set()

    # For the agents.

    async def apply(self, batch: DecodedBatch) -> None:
        if await self._session.include(batch.fetched) and batch.records:
            await self._thread.run(self._processor.apply, batch)

    async def refresh(self) -> None:
        await self._refresher.refresh(self._lag)

    async def commit(self) -> None:
        await self._assigned.wait()
        await self._topics_passed.wait()
        if not self._ending.is_set():
            self._session = ProducerSession(self.settings.kafka, self._takeover, self._committer, self._partitions)
            self._serving = self._spawn(self._serve(self._session))
            await asyncio.wait([self._serving])
        # If the group has moved on without this worker, a heartbeat says so before it fences the new owner.
        await asyncio.sleep(2 * heartbeat_interval(self.settings.kafka))

    # For the group. Tasks work on through a rebalance: most keep their partitions, and hand the others over.

    def on_revoked(self) -> None:
        self._assigned.clear()

    def on_assigned(self, sources: set[TopicPartition]) -> None:
        self._partitions = set(map(self._topics.task_of, sources))
        self._added_sources = {source for source in sources if source.partition not in self._partitions}
        log.info("assigned partitions", extra={"partitions": sorted(self._partitions)})
        if not self._ending.is_set():
            self._session.assign(self._partitions)
        self._assigned.set()

    def on_out_of_range(self, offsets: Mapping[TopicPartition, int]) -> None:
        for source, offset in offsets.items():
            self._session.lose_place(source, offset)

    def on_failure(self, error: BaseException) -> None:
        if not self._ending.is_set():
            self._failure = error
            self._ending.set()

    def positions(self) -> dict[TopicPartition, int]:
        tasks = [] if self._ending.is_set() else self._tasks()
        for task in tasks:
            task.read_also(self._added_sources)
        return {source: offset for task in tasks for source, offset in task.positions.items()}

    def committed(self) -> dict[TopicPartition, int]:
        return {source: offset for task in self._tasks() for source, offset in task.committed().items()}

    async def between_commits(self) -> None:
        await self._session.between_commits()

    # For the HTTP server.

    @property
    def ready(self) -> bool:
        """Whether it has caught up and begun to serve. It holds the whole graph, so a rebalance stops no answer."""
        return self._session.ready and not self._ending.is_set()

    async def ask(self, query: Callable[[Core], Result]) -> Result:
        return await self._engine.ask(query)

    async def post(self, events: Sequence[Event]) -> None:
        await self._sender.send(events)

    def updates(self) -> AsyncGenerator[Updates]:
        return follow_lists(self.settings.kafka, from_start=False, kinds=list(self._topics.outputs))

    def missed(self, after: str, until: str) -> AsyncGenerator[Updates]:
        return lists_between(self.settings.kafka, list(self._topics.outputs), after, until)

    async def _start(self) -> None:
        replica, began = self._replica, time.monotonic()
        kafka, erase_within = self.settings.kafka, self.settings.privacy.erase_within
        retry_transactions_sooner()
        deployment, ends, self._reporter.layout = await prepare(self.settings)
        await self._thread.run(replica.load, deployment, ends)
        await self._thread.run(self._read_back.start)
        self._topics_passed.set()
        self._spawn(self._snapshots.keep_up())
        self._spawn(self._read_back.keep_up(self._tasks))
        self._spawn(upkeep.keep_up("checking the topics at", kafka, self._watch_topics))
        self._spawn(upkeep.keep_up("reading the changelogs from", kafka, replica.follow))
        self._spawn(upkeep.keep_up("reaching Kafka at", kafka, lambda: upkeep.watch_broker(replica, erase_within)))
        # The group is joined only now, so that no partition waits for a worker that is still catching up.
        await replica.synced.wait()
        await self._thread.run(replica.check_settings)
        await self._thread.run(self._files.reload)  # They may have changed while it caught up.
        users = await self._thread.run(self._refresher.warm_up)
        self.can_answer = True
        log.info("caught up", extra={"users": users, "seconds": round(time.monotonic() - began, 1)})
        self._spawn(self._files.watch(self._thread, replica.moved))
        self._spawn(self._engine.count_acceptances())
        self._spawn(upkeep.expire(replica, self._snapshots, self._read_back, self._forget_unused_tags, erase_within))
        self._spawn(self._app.watch_group(self._assigned))
        await self._app.start()

    async def _serve(self, session: ProducerSession) -> None:
        try:
            await session.serve()
        except KAFKA_ERRORS as error:
            self.metrics.failures.inc()
            if session.served_all:
                self._committing.succeeded()
            self._committing.failed(error)

    async def _watch_topics(self) -> AsyncIterator[None]:
        """When a topic is deleted, created again or emptied: refuse it or set it up, and take the partitions anew."""
        async with connected(new_consumer(self.settings.kafka)) as consumer:
            while True:
                async with asyncio.timeout(_TOPIC_TIMEOUT):
                    layout, known = await current_layout(consumer, self._topics), self._reporter.layout
                if layout != known or not self._topics_passed.is_set():
                    changed = sorted({name for name, _ in layout.items() ^ known.items()})
                    log.warning("topics have changed", extra={"topics": changed})
                    await self._retake(consumer)
                yield
                await asyncio.sleep(REPORT_INTERVAL)

    async def _retake(self, consumer: AIOKafkaConsumer) -> None:
        """Commit nothing until the topics have passed their check again."""
        self._topics_passed.clear()
        if self._serving is not None:
            await upkeep.cancel(self._serving)
        await self._session.close()
        # Whoever has just deleted one may be about to create it again, with settings of their own.
        await wait_for(consumer, self._topics.all, _TOPIC_TIMEOUT)
        deployment, _, self._reporter.layout = await prepare(self.settings)
        await self._thread.run(self._replica.check_deployment, deployment)
        self._topics_passed.set()

    async def _drain(self) -> None:
        """Commit what has been applied, publish the lists that it calls for, and hand the partitions over."""
        log.info("stopping")
        session, deadline, calm = self._session, time.monotonic() + _DRAIN_TIME, 0
        while calm < 2 and self._failure is None and session.tasks and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            idle = await self._thread.run(self._refresher.is_idle)
            self._replica.moved.set()
            calm = calm + 1 if idle and not session.busy else 0
        session.assign(set())
        deadline = time.monotonic() + _HANDOVER_TIME
        while session.holds_partitions and self._failure is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._background.discard(task)
            if not task.cancelled() and (error := task.exception()) is not None:
                self.on_failure(error)

        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(finished)
        return task

    def _forget_unused_tags(self) -> None:
        self._processor.fold()  # A fact that waits for it may be the only one to name a tag.
        self._refresher.forget_unused_tags()

    def _tasks(self) -> list[PartitionTask]:
        return [task for number, task in self._session.tasks.items() if number in self._partitions]

    def _lag(self) -> int:
        return sum(sum(task.lags.values()) for task in self._tasks())
