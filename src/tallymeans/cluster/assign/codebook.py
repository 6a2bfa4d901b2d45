"""Centres made ready for rows: what can be measured against them, dense or CSR."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import even_spans, longest_run, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import in_steps
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import Block

_DISTANCES_AT_A_TIME = 2**16


def sq_norms(centres: Floats, origin: Floats | None = None) -> Floats:
    """Each centre's squared distance from the origin."""

    def add(columns: slice) -> Floats:
        part = centres[:, columns] if origin is None else centres[:, columns] - origin[columns]
        return np.einsum("ij,ij->i", part, part)

    return functools.reduce(np.add, in_steps(centres, add, axis=1))


class Codebook(ABC):
    """All distances here are squared."""

    n_centres: int

    @property
    @abstractmethod
    def centres(self) -> Floats:
        """Shaped (k, d). It may be overwritten by the next move."""

    @abstractmethod
    def move_to(self, centres: Floats) -> None: ...

    @abstractmethod
    def move_to_rows(self, rows: Rows, positions: Positions) -> None: ...

    @abstractmethod
    def assign(self, rows: Rows, labels: Labels) -> None:
        """Give each row its nearest centre. The labels must already name centres."""

    @abstractmethod
    def as_rows(self, chosen: Positions) -> Rows:
        """Some centres, as rows that can be measured against them."""

    @abstractmethod
    def measure_all(self, block: Block, out: Floats, deciding: bool) -> bool: ...

    @abstractmethod
    def measure_own(self, block: Block, labels: Labels, out: Floats) -> None: ...

    @abstractmethod
    def cell_cost(self, n_centres: int) -> float:
        """Nanoseconds for one cell to meet this many centres."""

    def row_cost(self, rows: Rows, n_centres: int) -> float:
        return 2 + n_centres / 4 + rows.cells_per_row * self.cell_cost(n_centres)

    def labels_of(self, rows: Rows) -> Labels:
        self.assign(rows, labels := np.zeros(rows.n_rows, np.int32))
        return labels

    def distances_to_first(self, rows: Rows) -> Floats:
        return self.own_distances(rows, np.zeros(rows.n_rows, np.int32))

    def own_distances(self, rows: Rows, labels: Labels) -> Floats:
        sq_distances = np.empty(rows.n_rows)
        cost = self.row_cost(rows, 1)
        run_all(
            lambda span: self.measure_own(rows.block(span), labels[span], sq_distances[span]),
            even_spans(rows.n_rows, cost, most=min(rows.block_limit, longest_run(cost))),
        )
        return sq_distances

    def each_block(
        self, rows: Rows, use: Callable[[Floats, slice], None], *, deciding: bool
    ) -> None:
        """Show `use` each block's distances to all the centres."""

        def task(block: Block, span: slice) -> None:
            sq_distances = np.empty((span.stop - span.start, self.n_centres))
            require(self.measure_all(block, sq_distances, deciding))
            use(sq_distances, span)

        most_rows = _DISTANCES_AT_A_TIME // self.n_centres
        map_blocks(rows, task, self.row_cost(rows, self.n_centres), most_rows=most_rows, unit=32)

    def nearest(self, rows: Rows, n: int) -> tuple[Labels, Floats]:
        indices, smallest = np.empty((rows.n_rows, n), np.int32), np.empty((rows.n_rows, n))
        self.rank(rows, indices, smallest)
        return indices, smallest

    def rank(self, rows: Rows, indices: Labels, smallest: Floats) -> None:
        """Write each row's nearest centres in order, ties to the lowest index."""
        self.each_block(
            rows,
            lambda sq_distances, span: kernels.distance.keep_smallest(
                sq_distances, indices[span], smallest[span]
            ),
            deciding=True,
        )


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    with np.errstate(all="ignore"):
        total = float((values if weights is None else values * weights).sum())
    require(total < math.inf)
    return total
