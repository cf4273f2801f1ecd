"""The engine as a service runs it: on one thread, in short slices, and with sweeps held to their share of a core."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import inf
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from tagtide.arrays.kernels import Array
from tagtide.engine.acceptance import report
from tagtide.engine.core import Core
from tagtide.engine.rendering import Rendered
from tagtide.engine.scheduler import ACTED
from tagtide.output import Acceptance
from tagtide.state.facts import SHOWING_DAYS

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Changed = dict[str, Rendered]  # The records to publish, by kind of list.
# The seconds and the users that a slice may take: while queries come, while events flow, and in a lull.
_BRIEF_SLICE, _SHORT_SLICE, _LONG_SLICE = (0.0015, 200), (0.005, 1000), (0.04, 16_384)
_FEWEST = 32
_PRESSING, _MOST_STRETCH = 1500, 12  # Beyond so many queued users, slices grow in proportion.
_QUERY_GAP = 0.03  # Seconds.
_UPDATE_SHARE, _LONGEST_DELAY = 0.02, 2.0  # Of the time, and in seconds.
_SWEEP_YIELDS = 4  # How many times smaller its share is while more than a slice of lists is queued.
_SWEEP_RESERVE = 60.0  # Seconds of sweeping that a quiet service saves up.
_COUNTING_SHARE, _FACTS_COUNTED = 0.1, 10_000  # For acceptances: of the time, and at once.
_HEAD_START = 0.01  # Seconds for which queries may overtake a call, so that no flood of them starves the rest.


class _Job(NamedTuple):
    function: Callable[[], Any]
    future: asyncio.Future[Any]
    queued_at: float


class EngineThread:
    """Runs calls one at a time, so that the event loop is never held up. Queries go first, for a while."""

    def __init__(self) -> None:
        self._calls: deque[_Job] = deque()
        self._queries: deque[_Job] = deque()
        self._queued: SimpleQueue[None] = SimpleQueue()  # An item for each job: a semaphore, but written in C.
        self.asked_at = -inf  # When the last query came.
        threading.Thread(target=self._work, name="engine", daemon=True).start()

    @property
    def wanted(self) -> bool:
        """Whether another job is waiting."""
        return bool(self._calls or self._queries)

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        """Calls run in the order in which they were made, even if nobody waits for them any more."""
        return self._queue(self._calls, partial(function, *arguments))

    def run_first(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        """For a query, which changes nothing. It is dropped if its future is cancelled before its turn."""
        self.asked_at = time.monotonic()
        return self._queue(self._queries, partial(function, *arguments))

    def _queue(self, jobs: deque[_Job], function: Callable[[], Result]) -> asyncio.Future[Result]:
        future = asyncio.get_running_loop().create_future()
        jobs.append(_Job(function, future, time.monotonic()))
        self._queued.put(None)
        return future

    def _work(self) -> None:
        called_at = -inf
        while True:
            self._queued.get()
            overdue = self._calls and time.monotonic() - max(called_at, self._calls[0].queued_at) >= _HEAD_START
            if overdue or not self._queries:
                _run(self._calls.popleft())
                called_at = time.monotonic()
            elif self._queries[0].future.cancelled():
                self._queries.popleft()
            else:
                _run(self._queries.popleft())


def _run(job: _Job) -> None:
    try:
        resolve = partial(job.future.set_result, job.function())
    except Exception as error:
        resolve = partial(job.future.set_exception, error)
    with suppress(RuntimeError):  # The loop has closed meanwhile, and nobody waits.
        job.future.get_loop().call_soon_threadsafe(_unless_cancelled, job.future, resolve)


def _unless_cancelled(future: asyncio.Future[Any], resolve: Callable[[], None]) -> None:
    if not future.cancelled():
        resolve()


class LiveEngine:
    """The view of the worker and of `serve`. Its plain methods run on `thread`; only `warm_up` waits for synonyms."""

    def __init__(self, core: Core) -> None:
        self.settings, self.graph, self.schedulers = core.settings, core.graph, core.schedulers
        self.change_filters = {kind: each.change_filter for kind, each in core.recommenders.items()}
        self.thread = EngineThread()
        self.spent = 0.0  # Seconds, on the last slice.
        self.acceptance: Acceptance | None = None  # As `count_acceptances` last found it. Any thread may read it.
        self._reported = 0, 0
        self._core, core.waits_for_synonyms = core, False
        self._speeds = [0.0, 0.0]  # Users a second, in the last slices of the queues and of a sweep.
        self.busy = False  # Whether the last slice left work for another.
        self._swept = False
        self._acted_at = self._resume_at = self._update_at = 0.0
        self._reserve, self._earned_at = _SWEEP_RESERVE, time.monotonic()

    @property
    def idle(self) -> bool:
        return self._core.idle

    @property
    def backlog(self) -> int:
        """How many lists are queued for a refresh."""
        return sum(each.backlog for each in self.schedulers.values())

    @property
    def sweeping(self) -> bool:
        """Whether a sweep is owed or running."""
        return any(each.sweeping for each in self.schedulers.values())

    @property
    def queries_come(self) -> bool:
        """Whether another is likely in the next slice. Half of a brief one is overhead, so a few do not count."""
        return time.monotonic() - self.thread.asked_at < _QUERY_GAP

    @property
    def actors_wait(self) -> bool:
        return any(each.waiting_at(ACTED) for each in self.schedulers.values())

    @property
    def awaits_synonyms(self) -> bool:
        return self._core.synonyms.pending > 0

    async def ask(self, query: Callable[[Core], Result]) -> Result:
        """Run a query ahead of other work, unless this is cancelled first."""
        return await self.thread.run_first(query, self._core)

    def warm_up(self) -> None:
        self._core.materialize()

    def materialize(self) -> None:
        self._core.materialize(wait=False)

    def refresh(self, users: Mapping[str, Array]) -> Changed:
        """Rank these users, by kind of list, as of the last `materialize`."""
        return {kind: self._core.recommenders[kind].refresh(some) for kind, some in users.items() if len(some)}

    def refresh_actors(self) -> Changed:
        """The least that events call for: the lists of those who acted in them."""
        self._acted_at = time.monotonic()
        self._materialize_throttled()
        return self.refresh({kind: each.take_actors() for kind, each in self.schedulers.items()})

    def refresh_slice(self, may_sweep: bool = True) -> Changed:
        """The users who are next in the schedulers' queues: as many as fit in a slice."""
        share, began = self.settings.publish.sweep_share, time.monotonic()
        self._reserve, self._earned_at = min(_SWEEP_RESERVE, self._reserve + share * (began - self._earned_at)), began
        may_sweep = may_sweep and self._reserve > 0 and began >= self._resume_at
        may_sweep |= any(each.urgent for each in self.schedulers.values())
        self._materialize_throttled()
        if self.actors_wait:
            self._acted_at = began
        events_flow, behind = began - self._acted_at < 1, self.backlog > _SHORT_SLICE[1]
        in_use = events_flow or began - self.thread.asked_at < 1
        length, most = _BRIEF_SLICE if self.queries_come else _SHORT_SLICE if in_use else _LONG_SLICE
        sweeps = self._swept = may_sweep and self.sweeping and not (self._swept and self.backlog)  # They take turns.
        pressing = sum(each.pressing for each in self.schedulers.values()) if in_use and not sweeps else 0
        limit = int(min(length * self._speeds[sweeps], most) * min(_MOST_STRETCH, max(1, pressing / _PRESSING)))
        materialized, limit = time.monotonic(), max(_FEWEST, limit)
        changed = self.refresh(
            {kind: each.sweep(limit) if sweeps else each.take(limit, False) for kind, each in self.schedulers.items()}
        )
        self.spent, ranking = time.monotonic() - began, time.monotonic() - materialized
        self._reserve -= ranking * sweeps
        if sweeps and events_flow:  # The reserve is for lulls: now the rest of the time is for events and queries.
            self._resume_at = materialized + ranking / share * (_SWEEP_YIELDS if behind else 1)
        self.busy = self.backlog > 0 or (may_sweep and self.sweeping)
        if self.backlog or sweeps:
            # A slice may have had fewer users than its limit, so the estimate rises only by steps.
            speed = self._speeds[sweeps] or _FEWEST / length
            self._speeds[sweeps] = min(1.25 * speed, max(0.5 * speed, limit / ranking))
        return changed

    def mark(self) -> Callable[[], bool]:
        """A test of whether all the refreshes that are due now have been made."""
        marks = [(each, each.slices) for each in self.schedulers.values()]
        return lambda: all(each.has_passed(slices) for each, slices in marks)

    async def rest(self, moved: asyncio.Event) -> None:
        """Wait until there may be something for another slice."""
        if not self.busy:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.25 if self.idle else 0.02):
                    await moved.wait()

    async def count_acceptances(self) -> None:
        """Keep `acceptance` up, for ever, within a share of the thread's time."""
        while True:
            spent = await self.thread.run(self._count_some)
            await asyncio.sleep(max(spent / _COUNTING_SHARE, 0 if self._core.acceptances.behind else 1))

    def _count_some(self) -> float:
        """Returns the seconds that it took."""
        counts, today = self._core.acceptances, self.graph.tables.today
        self._materialize_throttled()
        began = time.monotonic()
        counts.update(_FACTS_COUNTED)
        due = not counts.behind or counts.version >= self._reported[0] + 100
        if due and counts.version and self._reported != (counts.version, today):
            self.acceptance = report(counts, self.settings, today, SHOWING_DAYS, daily=False)
            self._reported = counts.version, today
        return time.monotonic() - began

    def restore_published(self, kind: str, published: Mapping[bytes, bytes | None]) -> bool:
        """Take these records, by user, as already published. Returns whether lists of this kind are kept up."""
        if recommender := self._core.recommenders.get(kind):
            recommender.restore(published)
        return recommender is not None

    def refresh_all(self) -> None:
        self._core.drift(urgent=True)

    def forget_unused_tags(self) -> int:
        return self._core.forget_unused_tags()

    def _materialize_throttled(self) -> None:
        """A change of a common tag rewrites long rows and outdates caches, so a large graph counts many at once."""
        began, version = time.monotonic(), self.graph.statistics.version
        self._core.materialize(wait=False, update_statistics=began >= self._update_at)
        if self.graph.statistics.version != version:
            self._update_at = began + min(_LONGEST_DELAY, (time.monotonic() - began) / _UPDATE_SHARE)
