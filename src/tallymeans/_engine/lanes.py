"""Adding labelled rows into sums, on any number of threads, with the same bits.

The rows are cut into *stripes*, each with sums of its own. That changes the rounding, so stripes
follow the shape of the work alone. The labels are cut into *shares*, which changes nothing, since a
label still gets its rows in order. So shares make up the number that the threads need:

                 labels 0-2   labels 3-9
    stripe 0     lane         lane         -> the first table
    stripe 1     lane         lane         -> the second table
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tallymeans._engine.blocks import busy_threads, is_one_task, longest_run, task_count
from tallymeans._engine.rows import ConvertedRows, Rows, Shaped, SparseRows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.blocks import Block, Labelled

#: What all the stripes' tables may take.
STRIPE_BYTES = 2**23

_SAMPLED_LABELS = 2**12


class LabelledRows[Data: Shaped = Rows]:
    """Rows with a label below `n_labels` each, and perhaps a weight. `Data` may be a table."""

    def __init__(self, rows: Data, labels: Labels, n_labels: int, weights: Floats | None) -> None:
        self.rows, self.labels, self.n_labels, self.weights = rows, labels, n_labels, weights

    def take(self, positions: Any) -> LabelledRows[Data]:
        weights = None if self.weights is None else self.weights[positions]
        return LabelledRows(
            self.rows.take(positions), self.labels[positions], self.n_labels, weights
        )

    def with_rows[Other: Shaped](self, rows: Other) -> LabelledRows[Other]:
        return LabelledRows(rows, self.labels, self.n_labels, self.weights)

    def owned(self, span: slice, share: range) -> Labelled:
        """What tells a kernel which of a block's rows to take, and with what weight."""
        weights = None if self.weights is None else self.weights[span]
        return Labelled(self.labels[span], weights, share)

    def tally[Tables](
        self: LabelledRows,
        new_tables: Callable[[], Tables],
        add: Callable[[Block, Labelled, Floats, Tables], None],
        cell_cost: float,
        table_bytes: int,
    ) -> list[tuple[Floats, Tables]]:
        """Add every row to the labels' weights and to tables. Returns each stripe's, to merge."""
        n_rows = self.rows.n_rows
        # A stored cell goes to a scattered place.
        cell_cost = 2 + cell_cost if isinstance(self.rows, SparseRows) else cell_cost
        cost = 3 + cell_cost * self.rows.cells_per_row
        # Making and merging a table costs about a nanosecond a byte. Stripes grow as the root of
        # the job, so that their share of it falls.
        most = task_count(n_rows * cost / 2, 4 * table_bytes)
        most = max(1, min(most, math.isqrt(8 * most), STRIPE_BYTES // table_bytes))
        stripes = cut(range(n_rows), math.ceil(n_rows / 2 ** int(math.log2(most))))
        tables, shares = [new_tables() for _ in stripes], self._shares(len(stripes), cost)
        # Lanes that wrote to one short array would fight over its cache lines.
        weights = [{share: np.zeros(self.n_labels) for share in shares} for _ in stripes]

        def add_block(stripe: int, block: Block, owned: Labelled, _: slice) -> None:
            add(block, owned, weights[stripe][owned.owned], tables[stripe])

        self.visit(add_block, cost, stripes, shares)
        return [
            (functools.reduce(np.add, w.values()), t) for w, t in zip(weights, tables, strict=True)
        ]

    def _shares(self, n_stripes: int, cost: float) -> list[range]:
        """Runs of labels, if the stripes leave threads idle."""
        total = self.rows.n_rows * cost
        n_threads = busy_threads(total)
        # Two threads finish together with a lane each. Many need some to spare.
        n_shares = math.ceil(min(n_threads * min(3, n_threads - 1), task_count(total)) / n_stripes)
        if n_shares < 2 or n_stripes >= n_threads or isinstance(self.rows, ConvertedRows):
            return [range(self.n_labels)]
        sample = np.sort(self.labels[:: 1 + len(self.labels) // _SAMPLED_LABELS | 1])
        # If threads take several each, shares shrink toward the end, so that all end together.
        left = np.arange(n_shares - 1, 0, -1) / n_shares
        left **= 2 if n_shares * n_stripes >= 2 * n_threads else 1
        goals = (len(sample) * (1 - left)).astype(np.intp)
        # A label goes to the share in which the middle of its rows falls.
        cuts = sample[goals]
        middles = (np.searchsorted(sample, cuts) + np.searchsorted(sample, cuts, "right")) // 2
        edges = sorted({0, *(cuts + (middles < goals)).tolist(), self.n_labels})
        return [range(*pair) for pair in itertools.pairwise(edges)]

    def visit(
        self: LabelledRows,
        add: Callable[[int, Block, Labelled, slice], None],
        cost: float,
        stripes: list[slice],
        shares: list[range],
    ) -> None:
        """Show `add` each lane's blocks in order, with the stripe's number and the block's span."""
        rows = self.rows
        if len(stripes) == len(shares) == 1 and is_one_task(rows, cost):
            everything = Labelled(self.labels, self.weights, shares[0])
            return add(0, rows.block(stripes[0]), everything, stripes[0])
        size, is_called_off = min(rows.block_limit, longest_run(cost / len(shares))), False

        def run_lane(lane: tuple[range, int]) -> None:
            nonlocal is_called_off
            share, stripe = lane
            try:
                for span in cut(range(rows.n_rows)[stripes[stripe]], size):
                    if is_called_off:
                        return
                    add(stripe, rows.block(span), self.owned(span, share), span)
            except BaseException:
                is_called_off = True
                raise

        try:
            run_all(run_lane, list(itertools.product(shares, range(len(stripes)))))
        finally:
            is_called_off = True
