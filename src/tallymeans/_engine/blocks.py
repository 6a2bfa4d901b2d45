"""Cutting a pass into blocks, each worth a thread and none long enough to keep Ctrl-C waiting.

Costs are rough nanoseconds on one core. They decide how the work is cut, and nothing else.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from tallymeans._engine.config import is_compiled, thread_count
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.shared.blocks import Block
from tallymeans._kernels.shared.seeding import CHUNK_ROWS

Result = TypeVar("Result")

_SHORTEST_TASK = 80_000  # a shorter one does not repay handing it to a thread
_LONGEST_TASK = 5_000_000  # a longer one could keep Ctrl-C waiting on a slow backend
_TWIN_SLOWDOWN = 60
#: This many threads that each start the shortest task, again and again, leave the GIL mostly free.
_THREADS_FOR_THE_GIL = 4


def task_count(cost: float, overhead: float = 0) -> int:
    """Into how many tasks a job is worth cutting, if each has this much more to do."""
    return max(1, int(cost / (_SHORTEST_TASK + overhead)))


def busy_threads(cost: float, overhead: float = 0) -> int:
    """How many threads a job has work for."""
    count = task_count(cost, overhead)
    return count if count == 1 else min(count, thread_count())


def longest_run(cost: float) -> int:
    """How many items of this cost one call to a kernel may take."""
    return max(1, int(_LONGEST_TASK / (cost * (1 if is_compiled() else _TWIN_SLOWDOWN))))


def is_one_task(rows: Rows, cost: float) -> bool:
    return rows.n_rows <= min(_SHORTEST_TASK / cost, rows.block_limit)


def map_spans(
    length: int, task: Callable[[slice], Result], cost: float, unit: int = 1
) -> list[Result]:
    """Apply `task` to spans of items that all cost the same. They start at multiples of `unit`."""
    if length * cost < 2 * _SHORTEST_TASK:
        return [task(slice(0, length))]
    size = min(length / busy_threads(length * cost), longest_run(cost))
    return run_all(task, cut(range(length), unit * math.ceil(size / unit)))


def map_blocks(
    rows: Rows,
    task: Callable[[Block, slice], Result],
    cost: float,
    *,
    most_rows: int = 2**30,
    unit: int = CHUNK_ROWS,
) -> list[Result]:
    """Apply `task` to each block and its span. Blocks start at multiples of `unit`."""
    if rows.n_rows <= unit or (rows.n_rows <= most_rows and is_one_task(rows, cost)):
        whole = slice(0, rows.n_rows)
        return [task(rows.block(whole), whole)]
    n_units, n_threads = math.ceil(rows.n_rows / unit), busy_threads(rows.n_rows * cost)
    longest = max(1, min(most_rows, rows.block_limit, longest_run(cost)) // unit)
    # The more threads there are to queue for the GIL, the less often each may come back to it.
    shortest = math.ceil(_SHORTEST_TASK * max(1, n_threads / _THREADS_FOR_THE_GIL) / cost / unit)
    if n_units < 2 * n_threads * shortest:
        shortest = math.ceil(n_units / n_threads)
    spans, start = [], 0
    while start < n_units:
        # Blocks shrink toward the end, so that threads finish together after few hand-overs.
        stop = start + min(longest, max(shortest, (n_units - start) // (2 * n_threads - 1)))
        spans.append(slice(start * unit, min(stop * unit, rows.n_rows)))
        start = stop
    return run_all(lambda span: task(rows.block(span), span), spans)
