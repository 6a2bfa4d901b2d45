"""The block driver. Wherever a cut could change a sum, it follows the shape of the work alone.

Costs are rough nanoseconds a row on one core. They decide how the work is cut, and nothing else.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from tallymeans._engine.config import is_compiled, thread_count
from tallymeans._engine.rows import ConvertedRows, Rows, SparseRows, cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arguments import CHUNK_ROWS, Array, Block, Floats, Labelled, Labels

Result = TypeVar("Result")
Tables = TypeVar("Tables")

_SHORTEST_TASK = 80_000  # a shorter one does not repay handing it to a thread
_LONGEST_TASK = 5_000_000  # a longer one could keep Ctrl-C waiting on a slow backend
_MOST_TASKS = 32
_TWIN_SLOWDOWN = 60
_STRIPE_BYTES = 2**23


def task_count(cost: float) -> int:
    """Into how many tasks a job of this many nanoseconds is worth cutting: a power of two."""
    return min(_MOST_TASKS, 2 ** int(math.log2(max(1, cost / _SHORTEST_TASK))))


def _is_one_task(rows: Rows, cost: float) -> bool:
    return rows.n_rows <= min(_SHORTEST_TASK / cost, rows.block_limit)


def _longest_block(rows: Rows, cost: float) -> int:
    slowdown = 1 if is_compiled() else _TWIN_SLOWDOWN
    return max(1, min(rows.block_limit, int(_LONGEST_TASK / (cost * slowdown))))


def map_blocks(
    rows: Rows,
    task: Callable[[Block, slice], Result],
    cost: float,
    *,
    most_rows: int = 2**30,
    unit: int = CHUNK_ROWS,
) -> list[Result]:
    """Apply `task` to each block and its span. Blocks start at multiples of `unit`."""
    if rows.n_rows <= unit or (rows.n_rows <= most_rows and _is_one_task(rows, cost)):
        whole = slice(0, rows.n_rows)
        return [task(rows.block(whole), whole)]
    longest = max(1, min(most_rows, _longest_block(rows, cost)) // unit)
    shortest = math.ceil(_SHORTEST_TASK / cost / unit)
    n_units, spans, start = math.ceil(rows.n_rows / unit), [], 0
    n_threads = thread_count()
    if n_units < 2 * n_threads * shortest:
        shortest = math.ceil(n_units / min(n_threads, max(1, n_units // shortest)))
    while start < n_units:
        # Blocks shrink toward the end, so that threads finish together after few hand-overs.
        stop = start + min(longest, max(shortest, (n_units - start) // (2 * n_threads - 1)))
        spans.append(slice(start * unit, min(stop * unit, rows.n_rows)))
        start = stop
    return run_all(lambda span: task(rows.block(span), span), spans)


class LabelledRows:
    """Rows with a label below `n_labels` each, and perhaps a weight."""

    def __init__(self, rows: Rows, labels: Labels, n_labels: int, weights: Floats | None) -> None:
        self.rows, self.labels, self.n_labels, self.weights = rows, labels, n_labels, weights

    def take(self, positions: Array) -> "LabelledRows":
        weights = None if self.weights is None else self.weights[positions]
        return LabelledRows(
            self.rows.take(positions), self.labels[positions], self.n_labels, weights
        )

    def tally(
        self,
        new_tables: Callable[[], Tables],
        add: Callable[[Tables, Block, Labelled], None],
        cell_cost: float,
        table_bytes: int,
    ) -> list[Tables]:
        """Add every row to tables with an entry a label, and return the parts to be merged.

        Small tables come one to a stripe of rows. A large one is shared out by label instead.
        """
        n_rows = self.rows.n_rows
        # A stored cell goes to a scattered place.
        cell_cost = 2 + cell_cost if isinstance(self.rows, SparseRows) else cell_cost
        cost = 3 + cell_cost * self.rows.cells_per_row
        # Making and merging a table costs about a nanosecond a byte.
        worthwhile = task_count(n_rows * cost / (2 + 8 * table_bytes / _SHORTEST_TASK))
        n_stripes = min(worthwhile, _STRIPE_BYTES // table_bytes)
        stripes = cut(range(n_rows), math.ceil(n_rows / max(1, n_stripes)))
        parts = [new_tables() for _ in stripes]
        self.visit(
            lambda stripe, block, labelled, _: add(parts[stripe], block, labelled), cost, stripes
        )
        return parts

    def visit(
        self,
        add: Callable[[int, Block, Labelled, slice], None],
        cost: float,
        stripes: list[slice] | None = None,
    ) -> None:
        """Show `add` every row, so that each label of a stripe gets its rows in order.

        A lane is a stripe and some labels. The lanes advance in rounds, a block each.
        """
        rows = self.rows
        stripes = stripes or [slice(0, rows.n_rows)]
        if len(stripes) == 1 and _is_one_task(rows, cost):
            everything = Labelled(self.labels, self.weights, range(self.n_labels))
            return add(0, rows.block(stripes[0]), everything, stripes[0])
        n_shares = 1
        # Each share scans all the labels, so there is one to a thread. No sum depends on how many.
        if len(stripes) == 1 and not isinstance(rows, ConvertedRows):
            n_shares = task_count(rows.n_rows * cost)
            n_shares = n_shares if n_shares == 1 else min(n_shares, thread_count())
        shares = cut(range(self.n_labels), math.ceil(self.n_labels / n_shares))
        size = _longest_block(rows, cost)

        def advance(lane: tuple[int, slice, slice]) -> None:
            stripe, span, share = lane
            weights = None if self.weights is None else self.weights[span]
            labelled = Labelled(self.labels[span], weights, range(share.start, share.stop))
            add(stripe, rows.block(span), labelled, span)

        for offset in range(0, stripes[0].stop, size):
            lanes = [
                (number, slice(start, min(start + size, stripe.stop)), share)
                for number, stripe in enumerate(stripes)
                if (start := stripe.start + offset) < stripe.stop
                for share in shares
            ]
            run_all(advance, lanes)
