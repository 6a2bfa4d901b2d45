"""A pool of standard-library threads, in which the calling thread works too."""

import _thread
import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context
from typing import Any

import numpy as np

from tallymeans._engine.config import kernels, settings_for_tasks, thread_count
from tallymeans._kernels.arrays import Array

#: Nanoseconds that a thread stays awake for another. Jobs come in quick runs, and waking is slow.
_PATIENCE = 300_000
#: A helper that has had no work for this long ends, so that a later fork finds no threads.
_IDLE_SECONDS = 0.25
_MOST_WAITING_CALLS = 32  # for each helper
#: Moves on whenever a helper leaves a job.
_n_helped: Array = np.zeros(1, np.int64)


class _Job[Item, Result]:
    """Items that any number of threads take in order, until they run out or one fails."""

    def __init__(self, task: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.task = task
        self.items, self.pending = items, list(range(len(items) - 1, -1, -1))
        self.results: list[Any] = [None] * len(items)
        self.errors: dict[int, BaseException] = {}
        self.helpers: list[threading.Lock] = []

    def work(self) -> None:
        while self.pending:
            try:
                number = self.pending.pop()
            except IndexError:  # Another thread took the last.
                return
            try:
                self.results[number] = self.task(self.items[number])
            except BaseException as error:
                self.errors[number] = error
                self.pending.clear()

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helpers.append(busy)
            self.work()
        kernels.waiting.announce(_n_helped)

    def finish(self) -> list[Result]:
        """Wait for the helpers that began. One that comes later finds nothing to do."""
        self.pending.clear()
        for busy in self.helpers:
            while busy.locked() and kernels.waiting.spin_wait(_n_helped, _n_helped[0], _PATIENCE):
                pass
            with busy:
                pass
        # A helper's queue may hold on to the job; the data must not live on with it.
        results = self.results
        del self.task, self.items, self.results
        return results


class _Pool:
    """No caller waits for a helper to start, or counts on one: it can do all the work itself."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # Not a `SimpleQueue`: a thread that it wakes in vain after its timeout waits for ever.
        self._calls: deque[Callable[[], None]] = deque()
        #: Idle helpers wait to acquire it, so each release wakes one.
        self._bell = threading.Lock()
        self._n_calls: Array = np.zeros(1, np.int64)
        self._counting = threading.Lock()
        self._n_hired = 0

    def call(self, function: Callable[[], None], n_helpers: int, settings: Context) -> None:
        for _ in range(n_helpers):
            self._calls.append(functools.partial(settings.copy().run, self._attend, function))
        self._ring()
        kernels.waiting.announce(self._n_calls)
        with self._counting:
            n_new = max(0, n_helpers - self._n_hired)
            self._n_hired += n_new
        if n_new:
            # `Thread.start` waits for the thread, for ever if that dies for want of memory.
            with self._hiring(n_new):
                _thread.start_new_thread(self._hire, (n_new,))
        # If helpers do not come, the calls to them must not pile up.
        with contextlib.suppress(IndexError):
            while len(self._calls) > _MOST_WAITING_CALLS * n_helpers:
                self._calls.popleft()

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It is ringing already.
            self._bell.release()

    @contextlib.contextmanager
    def _hiring(self, count: int) -> Iterator[None]:
        try:
            yield
        except MemoryError, RuntimeError:
            # At exit, or at the system's limit: the threads that we have will do.
            with self._counting:
                self._n_hired -= count

    def _hire(self, count: int) -> None:
        for _ in range(count):
            with self._hiring(1):
                threading.Thread(None, self._serve, "tallymeans", daemon=True).start()

    def _serve(self) -> None:
        try:
            while self._bell.acquire(timeout=_IDLE_SECONDS) or self._calls:
                self._answer()
        finally:
            with self._counting:
                self._n_hired -= 1

    def _answer(self) -> None:
        while True:
            try:
                call = self._calls.popleft()
            except IndexError:
                return
            if self._calls:
                self._ring()
            call()

    def _attend(self, function: Callable[[], None]) -> None:
        function()
        seen = self._n_calls[0]
        if not self._calls:
            kernels.waiting.spin_wait(self._n_calls, seen, _PATIENCE)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.reset)


def run_all[Item, Result](task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `task` to each item, on threads. If any fail, the earliest item's error is raised.

    The caller sees Ctrl-C between its items, so each should take milliseconds.
    """
    if len(items) < 2 or (n_threads := thread_count()) == 1:
        return [task(item) for item in items]
    job = _Job(task, items)
    # A task that has jobs of its own cuts them up only if there are threads to spare.
    settings = settings_for_tasks(n_threads if len(items) < n_threads else 1)
    try:
        _pool.call(job.help, min(n_threads, len(items)) - 1, settings)
        settings.run(job.work)
    finally:
        results = job.finish()
    if job.errors:
        raise job.errors[min(job.errors)]
    return results
