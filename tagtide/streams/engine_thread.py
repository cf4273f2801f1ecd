"""The one thread on which a service uses its engine, so that the event loop is never held up."""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from queue import PriorityQueue
from typing import Any, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
_HEAD_START = 100  # Calls that a question may overtake. Being finite, it lets no flood of questions starve the rest.


class EngineThread:
    def __init__(self) -> None:
        self._calls: PriorityQueue[tuple[int, int, Callable[[], Any], asyncio.Future[Any]]] = PriorityQueue()
        self._numbers = count()
        self.asked_at = -inf  # When the last question came.
        threading.Thread(target=self._work, name="engine", daemon=True).start()

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        """Calls run in the order in which they were made, even if nobody waits for them any more."""
        return self._queue(0, partial(function, *arguments))

    def run_first(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        """For a question, which changes nothing and has somebody waiting."""
        self.asked_at = time.monotonic()
        return self._queue(_HEAD_START, partial(function, *arguments))

    def _queue(self, head_start: int, call: Callable[[], Result]) -> asyncio.Future[Result]:
        number, future = next(self._numbers), asyncio.get_running_loop().create_future()
        self._calls.put((number - head_start, number, call, future))
        return future

    def _work(self) -> None:
        while True:
            _, _, call, future = self._calls.get()
            try:
                settle = partial(future.set_result, call())
            except Exception as error:
                settle = partial(future.set_exception, error)
            future.get_loop().call_soon_threadsafe(_unless_cancelled, future, settle)


def _unless_cancelled(future: asyncio.Future[Any], settle: Callable[[], None]) -> None:
    if not future.cancelled():
        settle()
