"""The life of a process that serves until it is told to stop."""

import asyncio
import logging
import os
import signal
import sys
import traceback
from pathlib import Path

from tagtide.cli.broker import run_with_kafka
from tagtide.cli.loading import new_engine
from tagtide.cli.terminal import tell
from tagtide.errors import TagtideError
from tagtide.settings import Settings

log = logging.getLogger(__name__)


def run_worker(settings: Settings, folder: Path) -> None:
    # Until the loop runs there is nothing to drain.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    engine = new_engine(settings)

    from tagtide.state.store import Store
    from tagtide.streams.worker.service import Worker
    from tagtide.web.server import serving

    store = Store(folder, settings, "worker")

    async def work() -> None:
        worker = Worker(engine, store)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, worker.stop)
        async with serving(worker, settings.http) as worker.url:
            log.info("listening", extra={"url": worker.url})
            await worker.run()

    sys.setswitchinterval(0.001)  # An event passes through three threads, and waits for the GIL at each.
    status = 0
    try:
        run_with_kafka(work(), settings)
    except TagtideError as error:
        tell(f"tagtide: {error}")
        status = error.exit_status
    except Exception:
        traceback.print_exc()
        status = 1
    # Everything is committed or will be redone, and a thread that waits for a lost broker must not delay the exit.
    logging.shutdown()
    os._exit(status)
