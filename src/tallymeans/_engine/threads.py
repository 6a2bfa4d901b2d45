"""A pool of standard-library threads, in which the calling thread works too."""

import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from tallymeans._engine.config import kernels, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Nanoseconds that a thread stays awake for another. Jobs come in quick runs, and waking is slow.
_PATIENCE = 300_000
#: Nanoseconds for a caller to reach its first kernel, and for a helper to go back to watching.
_CALLER_GRACE, _HELPER_GRACE = 10_000, 3_000


class _Job(Generic[Item, Result]):
    """Items that any number of threads take in order, until they run out or one fails."""

    def __init__(self, task: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.task = task
        self.pending = list(enumerate(items))[::-1]
        self.results: dict[int, Result] = {}
        self.errors: dict[int, Exception] = {}
        self.helpers: list[threading.Lock] = []
        self.n_helped = np.zeros(1, np.int64)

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
        self.n_helped[0] += 1

    def finish(self) -> None:
        """Wait for the helpers that began. One that comes later finds nothing to do."""
        self.pending.clear()
        watch, n_helped = kernels.waiting.watch, self.n_helped
        for busy in self.helpers:
            while busy.locked() and watch(n_helped, n_helped[0], _PATIENCE, _HELPER_GRACE):
                pass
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
        self._n_calls = np.zeros(1, np.int64)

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
            context = contextvars.copy_context()
            self._calls.put(functools.partial(context.run, self._attend, function))
        self._n_calls[0] += 1

    def _serve(self) -> None:
        while True:
            self._calls.get()()

    def _attend(self, function: Callable[[], None]) -> None:
        function()
        seen = self._n_calls[0]
        if self._calls.empty():
            kernels.waiting.watch(self._n_calls, seen, _PATIENCE, _CALLER_GRACE)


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
