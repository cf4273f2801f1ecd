"""A worker's endless work: trying again, watching the broker, and letting go of what has expired."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from tagtide.errors import TagtideError
from tagtide.settings.service import KafkaSettings
from tagtide.streams.connection import KAFKA_ERRORS, REFUSALS, cause_of, describe
from tagtide.streams.worker.read_back import ReadBack
from tagtide.streams.worker.replica import Replica
from tagtide.streams.worker.snapshots import Snapshots

log = logging.getLogger(__name__)


class RetryDeadline:
    """Turns a failure that lasts longer than kafka.give_up_after into the end of the worker."""

    def __init__(self, doing: str, limit: float) -> None:
        self._doing, self._limit = doing, limit
        self._failing_since: float | None = None

    def succeeded(self) -> None:
        self._failing_since = None

    def failed(self, error: BaseException) -> None:
        if type(cause_of(error)) in REFUSALS:
            raise error
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since > self._limit:
            raise TagtideError(f"gave up {self._doing} after {self._limit:g} s: {describe(error)}") from error
        log.warning("failed at %s; trying again", self._doing, extra={"cause": describe(error)})


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """aiokafka can swallow a cancellation that meets an answer or a time-out, so insist."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.5)


async def keep_up(doing: str, kafka: KafkaSettings, work: Callable[[], AsyncIterator[None]]) -> None:
    """Begin endless `work` again after each failure. It yields whenever it has succeeded."""
    deadline = RetryDeadline(f"{doing} {kafka.brokers}", kafka.give_up_after)
    while True:
        try:
            async for _ in work():
                deadline.succeeded()
        except KAFKA_ERRORS as error:
            deadline.failed(error)
            await asyncio.sleep(1)


async def watch_broker(replica: Replica, erase_within: float) -> AsyncIterator[None]:
    """Notice a broker that stays away, which aiokafka would wait for in silence."""
    while True:
        await replica.catch_up()
        yield
        await asyncio.sleep(min(5, erase_within / 32))


async def expire(
    replica: Replica,
    snapshots: Snapshots,
    read_back: ReadBack,
    forget_unused_tags: Callable[[], None],
    erase_within: float,
) -> None:
    """Drop old event ids and unused tags, and rewrite the state's files so that erased records leave the disk."""
    store, thread = replica.store, replica.thread
    while True:
        await asyncio.sleep(min(600, erase_within / 16))
        await thread.run(store.expire_ids)
        await thread.run(forget_unused_tags)
        if time.time() - store.metadata("compacted_at", float, 0.0) > erase_within / 8:
            began = time.time()
            await read_back.forget()
            await snapshots.save()  # First, since it lets the journal go.
            await asyncio.to_thread(store.compact)
            await thread.run(store.write, {}, {"compacted_at": began})
