"""A worker's periodic work: watching the broker and the tag files, and letting go of what has expired."""

import asyncio
import logging
import time
from pathlib import Path

from tagtide.errors import TagtideError
from tagtide.streams.connection import TROUBLE, describe
from tagtide.streams.worker.shared import Shared

log = logging.getLogger(__name__)


class Patience:
    """Turns a failure that lasts longer than kafka.give_up_after into the end of the worker."""

    def __init__(self, doing: str, limit: float) -> None:
        self._doing, self._limit = doing, limit
        self._failing_since: float | None = None

    def succeeded(self) -> None:
        self._failing_since = None

    def failed(self, error: BaseException) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since > self._limit:
            raise TagtideError(f"gave up {self._doing} after {self._limit:g} s: {describe(error)}") from error
        log.warning("trouble %s; trying again", self._doing, extra={"cause": describe(error)})


async def cancel(*tasks: asyncio.Task[None]) -> None:
    """aiokafka can swallow a cancellation that meets an answer or a time-out, so insist."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.5)


async def follow_changelogs(shared: Shared) -> None:
    kafka = shared.settings.kafka
    patience = Patience(f"reading the changelogs from {kafka.brokers}", kafka.give_up_after)
    while True:
        began = time.monotonic()
        try:
            await shared.replica.follow(shared.tail)
        except TROUBLE as error:
            if time.monotonic() - began > 10:
                patience.succeeded()
            patience.failed(error)
            await asyncio.sleep(1)


async def watch_broker(shared: Shared) -> None:
    """Notice a broker that stays away, which aiokafka would wait for in silence."""
    settings = shared.settings
    patience = Patience(f"reaching Kafka at {settings.kafka.brokers}", settings.kafka.give_up_after)
    while True:
        try:
            await shared.replica.catch_up(shared.tail)
            patience.succeeded()
        except TROUBLE as error:
            patience.failed(error)
        await asyncio.sleep(min(5, settings.privacy.erase_within / 32))


async def watch_tag_files(shared: Shared, loaded: list[object]) -> None:
    """Read the deny and allow files again when they have changed, and have then been still for a moment."""
    seen = loaded
    while True:
        await asyncio.sleep(0.5)
        before, seen = seen, tag_file_stamps(shared.settings.tags.deny, shared.settings.tags.allow)
        if seen == before != loaded:
            loaded = seen
            try:
                await shared.thread.run(shared.engine.reload_policy)
                log.info("read the deny and allow files again")
            except TagtideError as error:
                log.error("keeping the old deny and allow lists", extra={"cause": str(error)})
            shared.replica.moved.set()


def tag_file_stamps(*paths: Path | None) -> list[object]:
    stats = [path.stat() if path is not None and path.exists() else None for path in paths]
    return [stat and (stat.st_mtime_ns, stat.st_size, stat.st_ino) for stat in stats]


async def expire(shared: Shared) -> None:
    """Drop old event ids and unused tags, and rewrite RocksDB's files so that erased records leave the disk."""
    store, erase_within = shared.replica.store, shared.settings.privacy.erase_within
    while True:
        await asyncio.sleep(min(600, erase_within / 16))
        await shared.thread.run(store.expire_ids)
        await shared.thread.run(shared.refresher.forget_unused_tags)
        if time.time() - store.note("compacted_at", float, 0.0) > erase_within / 8:
            began = time.time()
            await asyncio.to_thread(store.compact)
            store.write({}, {"compacted_at": began})
