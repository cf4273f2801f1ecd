"""What the HTTP server needs from a worker, or from `tagtide serve`."""

from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Protocol, TypeVar

from tagtide.engine import Engine
from tagtide.events import Event
from tagtide.settings import Settings
from tagtide.streams.metrics import Metrics

Result = TypeVar("Result")


class Service(Protocol):
    metrics: Metrics
    settings: Settings

    @property
    def ready(self) -> bool: ...

    @property
    def can_answer(self) -> bool: ...

    async def ask(self, question: Callable[[Engine], Result]) -> Result: ...

    async def post(self, events: Sequence[Event]) -> None: ...

    def updates(self) -> AsyncGenerator[list[bytes]]:
        """Batches of records from now on. The first is empty, and means that none will be missed."""
