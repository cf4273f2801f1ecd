"""Running a command's work against Kafka."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from tagtide.cli.logging import start_logging
from tagtide.settings import Settings
from tagtide.streams.connection import plain_errors

Result = TypeVar("Result")


def run_with_kafka(work: Coroutine[Any, Any, Result], settings: Settings) -> Result:
    start_logging(settings.log)
    loop = asyncio.new_event_loop()
    # Not `asyncio.run`: it waits for ever for aiokafka's tasks when the broker is away, and delays Ctrl-C.
    with plain_errors(settings.kafka):
        return loop.run_until_complete(work)
