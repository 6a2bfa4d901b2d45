"""A pool of standard-library threads, in which the calling thread works too."""

import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from tallymeans._engine.config import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Job(Generic[Item, Result]):
    """Items that any number of threads take in order, until they run out or one fails."""

    def __init__(self, task: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.task = task
        self.pending = list(enumerate(items))[::-1]
        self.results: dict[int, Result] = {}
        self.errors: dict[int, Exception] = {}
        self.helpers: list[threading.Lock] = []

    def work(self) -> None:
        while True:
            try:
                number, item = self.pending.pop()
            except IndexError:
                return
            try:
                self.results[number] = self.task(item)
            except Exception as error:
                self.errors[number] = error
                self.pending.clear()

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helpers.append(busy)
            self.work()

    def finish(self) -> None:
        """Wait for the helpers that began. One that comes later finds nothing to do."""
        self.pending.clear()
        for busy in self.helpers:
            with busy:
                pass
        # A helper's queue may hold on to the job; the data must not live on with it.
        del self.task


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def call(self, function: Callable[[], None], n_helpers: int) -> None:
        with self._growing:
            while self._size < n_helpers:
                try:
                    threading.Thread(target=self._serve, name="tallymeans", daemon=True).start()
                except RuntimeError:
                    # At exit, or at the system's limit: the threads that we have will do.
                    break
                self._size += 1
        for _ in range(min(n_helpers, self._size)):
            self._calls.put(functools.partial(contextvars.copy_context().run, function))

    def _serve(self) -> None:
        while True:
            self._calls.get()()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.reset)


def run_all(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `task` to each item, on threads. If any fail, the earliest item's error is raised.

    The caller sees Ctrl-C between its items, so each should take milliseconds.
    """
    if len(items) < 2 or (n_helpers := min(thread_count(), len(items)) - 1) == 0:
        return [task(item) for item in items]
    job = _Job(task, items)
    try:
        _pool.call(job.help, n_helpers)
        job.work()
    finally:
        job.finish()
    if job.errors:
        raise job.errors[min(job.errors)]
    return [job.results[number] for number in range(len(items))]
