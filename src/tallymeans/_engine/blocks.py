"""Cutting a pass into blocks, each worth a thread and none long enough to keep Ctrl-C waiting.

Costs are rough nanoseconds on one core. They decide how the work is cut, and nothing else.
"""

import math
from collections.abc import Callable

from tallymeans._engine.config import is_compiled, thread_count
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.shared.blocks import Block
from tallymeans._kernels.shared.seeding import CHUNK_ROWS

_SHORTEST_TASK = 80_000  # a shorter one does not repay handing it to a thread
_LONGEST_TASK = 5_000_000  # a longer one could keep Ctrl-C waiting on a slow backend
_TWIN_SLOWDOWN = 60
_HAND_OVER = 5_000  # for which a task holds the GIL, so that no other can start


def task_count(cost: float, overhead: float = 0) -> int:
    """Into how many tasks a job is worth cutting, if each has this much more to do."""
    return max(1, int(cost / (_SHORTEST_TASK + overhead)))


def busy_threads(cost: float, overhead: float = 0) -> int:
    """How many threads a job has work for. With t of them it takes cost / t + t hand-overs."""
    if task_count(cost, overhead) == 1:
        return 1
    return min(thread_count(), max(2, math.isqrt(int(cost / (_HAND_OVER + overhead)))))


def longest_run(cost: float) -> int:
    """How many items of this cost one call to a kernel may take."""
    return max(1, int(_LONGEST_TASK / (cost * (1 if is_compiled() else _TWIN_SLOWDOWN))))


def is_one_task(rows: Rows, cost: float) -> bool:
    return rows.n_rows <= min(_SHORTEST_TASK / cost, rows.block_limit)


def even_spans(length: int, cost: float, unit: int = 1, most: int | None = None) -> list[slice]:
    """Of items that all cost the same. They start at multiples of `unit`.

    They hold about `most`, which is by default what one call to a kernel may take.
    """
    if length * cost < 2 * _SHORTEST_TASK and length <= (most or length):
        return [slice(0, length)]
    n_threads = busy_threads(length * cost)
    n_turns = math.ceil(length / n_threads / (most or longest_run(cost)))
    return cut(range(length), unit * math.ceil(length / (n_threads * n_turns) / unit))


def map_blocks[Result](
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
    spans = shrinking_spans(rows.n_rows, cost, unit, min(most_rows, rows.block_limit))
    return run_all(lambda span: task(rows.block(span), span), spans)


def shrinking_spans(length: int, cost: float, unit: int, most: int) -> list[slice]:
    """Of items whose costs vary. They start at multiples of `unit`, and hold about `most`."""
    n_threads, longest = busy_threads(length * cost), max(1, min(most, longest_run(cost)) // unit)
    # The more threads there are, the more hand-overs a task must outlast, and the slower each is.
    shortest = math.ceil(max(_SHORTEST_TASK, n_threads**2 * _HAND_OVER / 4) / cost / unit)
    n_units, spans, start = math.ceil(length / unit), [], 0
    if n_units < 2 * n_threads * shortest:
        shortest = math.ceil(n_units / n_threads)
    while start < n_units:
        # Spans shrink toward the end, so that threads finish together after few hand-overs.
        stop = start + min(longest, max(shortest, (n_units - start) // (2 * n_threads - 1)))
        spans.append(slice(start * unit, min(stop * unit, length)))
        start = stop
    return spans
