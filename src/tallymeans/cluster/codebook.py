"""Centres made ready for rows: what can be measured against them, dense or CSR."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from tallymeans._base.values import require
from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, in_steps
from tallymeans._kernels.arguments import (
    CHUNK_ROWS,
    Block,
    CentreStyle,
    Floats,
    Labels,
    Positions,
)

_DISTANCES_AT_A_TIME = 2**16


def styled(centres: Floats, style: CentreStyle) -> Floats:
    """The centres as they will be published, in float64. Labels are decided against these."""
    if not (style.unit or style.single):
        return centres
    out = np.empty_like(centres)
    norms = np.sqrt(sq_norms(centres))[:, None] if style.unit else 1

    def write(columns: slice) -> None:
        scaled = centres[:, columns] / norms
        out[:, columns] = scaled.astype(np.float32) if style.single else scaled

    in_steps(centres, write, axis=1)
    return out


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
    def assign(self, rows: Rows, labels: Labels) -> int:
        """Give each row its nearest centre, and count the labels that changed."""

    @abstractmethod
    def blend(
        self,
        rows: Rows,
        labels: Labels,
        weights: Floats | None,
        inherited: Floats,
        style: CentreStyle,
    ) -> tuple[Floats, Floats]:
        """Move each centre, as if it weighed `inherited`, to the mean of itself and its rows.

        Returns each centre's squared move, and its rows' weighted error before that.
        """

    @abstractmethod
    def as_rows(self, chosen: Positions) -> Rows:
        """Some centres, as rows that can be measured against them."""

    @abstractmethod
    def measure_all(self, block: Block, out: Floats, deciding: bool) -> bool: ...

    @abstractmethod
    def measure_own(self, block: Block, labels: Labels, out: Floats) -> None: ...

    @abstractmethod
    def measure_trials(
        self, block: Block, weights: Floats | None, closest: Floats, errors: Floats
    ) -> None: ...

    @abstractmethod
    def cell_cost(self, n_centres: int) -> float:
        """Nanoseconds for one cell to meet this many centres."""

    def row_cost(self, rows: Rows, n_centres: int) -> float:
        return 2 + n_centres / 4 + rows.cells_per_row * self.cell_cost(n_centres)

    def own_distances(self, rows: Rows, labels: Labels) -> Floats:
        squares = np.empty(rows.n_rows)
        map_blocks(
            rows,
            lambda block, span: self.measure_own(block, labels[span], squares[span]),
            self.row_cost(rows, 1),
        )
        return squares

    def each_block(
        self, rows: Rows, use: Callable[[Floats, slice], None], *, deciding: bool
    ) -> None:
        """Show `use` each block's distances to all the centres."""

        def task(block: Block, span: slice) -> None:
            squares = np.empty((span.stop - span.start, self.n_centres))
            require(self.measure_all(block, squares, deciding))
            use(squares, span)

        most_rows = _DISTANCES_AT_A_TIME // self.n_centres
        map_blocks(rows, task, self.row_cost(rows, self.n_centres), most_rows=most_rows, unit=32)

    def nearest(self, rows: Rows, n: int) -> tuple[Labels, Floats]:
        indices, smallest = np.empty((rows.n_rows, n), np.int32), np.empty((rows.n_rows, n))
        self.each_block(
            rows,
            lambda squares, span: kernels.distance.keep_smallest(
                squares, indices[span], smallest[span]
            ),
            deciding=True,
        )
        return indices, smallest

    def trial_errors(self, rows: Rows, weights: Floats | None, closest: Floats) -> Floats:
        """Lower `closest` by the first centre, and give each other one's error, chunk by chunk."""

        def measure(block: Block, span: slice, weights: Floats | None, errors: Floats) -> None:
            self.measure_trials(block, weights, closest[span], errors)

        cost = self.row_cost(rows, self.n_centres)
        return errors_by_chunk(rows, weights, self.n_centres - 1, measure, cost)


def errors_by_chunk(
    rows: Rows,
    weights: Floats | None,
    n_trials: int,
    measure: Callable[[Block, slice, Floats | None, Floats], None],
    cost: float,
) -> Floats:
    """Show `measure` each block with its weights and its part of a (chunks, trials) table."""
    errors = np.zeros((math.ceil(rows.n_rows / CHUNK_ROWS), n_trials))

    def task(block: Block, span: slice) -> None:
        chunks = slice(span.start // CHUNK_ROWS, math.ceil(span.stop / CHUNK_ROWS))
        measure(block, span, None if weights is None else weights[span], errors[chunks])

    map_blocks(rows, task, cost)
    return errors


def count_moves(counts: list[int | None]) -> int:
    require(None not in counts)
    return sum(filter(None, counts))


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    with np.errstate(all="ignore"):
        total = float((values if weights is None else values * weights).sum())
    require(total < math.inf)
    return total
