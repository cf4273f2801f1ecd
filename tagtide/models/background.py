"""Slow work, done in order on another thread."""

from collections import deque
from collections.abc import Callable
from threading import Lock, Thread, main_thread
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Background(Generic[Result]):
    """The thread lives only while there is work, and leaves the rest undone when the program ends."""

    def __init__(self) -> None:
        self.pending = 0  # The summed sizes of the jobs that have not been collected.
        self._jobs: deque[tuple[Callable[[], Result | None], int]] = deque()
        self._done: deque[tuple[Result | None, int]] = deque()
        self._working = Lock()
        self._thread: Thread | None = None
        self._failure: BaseException | None = None

    def submit(self, job: Callable[[], Result | None], size: int) -> None:
        """The work starts at the next `collect`."""
        self._jobs.append((job, size))
        self.pending += size

    def collect(self, wait: bool) -> list[Result]:
        """The results so far or, with `wait`, all of them. Once a job has failed, every call raises its error."""
        if wait:
            while self._step():
                pass
        elif self._jobs and not (self._thread and self._thread.is_alive()):
            self._thread = Thread(target=self._work, name="synonyms")
            self._thread.start()
        if self._failure is not None:
            raise self._failure
        done = [self._done.popleft() for _ in range(len(self._done))]
        self.pending -= sum(size for _, size in done)
        return [result for result, _ in done if result is not None]

    def _work(self) -> None:
        while self._step() and main_thread().is_alive():
            pass

    def _step(self) -> bool:
        with self._working:
            if not self._jobs or self._failure is not None:
                return False
            job, size = self._jobs.popleft()
            try:
                self._done.append((job(), size))
            except BaseException as error:  # Even an interruption leaves the job half done.
                self._failure = error
            return True
