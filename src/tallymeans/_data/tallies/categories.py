"""The weight of each category code, by label and column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.errors import check_table_size
from tallymeans._data.tallies.base import Tally, add_up
from tallymeans._data.tallies.counts import unstored_weights
from tallymeans._data.values import require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans._kernels.shared.blocks import Block, Labelled

#: The most categories in one column.
CATEGORY_LIMIT = 2**24

_SAMPLE_ROWS = 1000
_MOST_GUESSED_COUNTS = 2**16
_ADVICE = (
    "Number the categories from 0 without gaps, with OrdinalEncoder for one, "
    "and leave out columns of ids."
)


def level_starts(n_levels: Any, n_classes: int, names: Any = None) -> Positions:
    """Where each column's categories start in a table of them all, and where the last ends."""
    widest = int(np.argmax(n_levels))
    name = widest if names is None else names[widest]
    cause = f"Column {name!r} has category codes up to {n_levels[widest] - 1:,.0f}"
    if n_levels[widest] > CATEGORY_LIMIT:
        raise ValueError(f"{cause}, and the limit is {CATEGORY_LIMIT - 1:,}. {_ADVICE}")
    starts = np.concatenate([[0], np.cumsum(n_levels)]).astype(np.int64)
    check_table_size(int(starts[-1]) * n_classes, f"{cause}: {n_classes:,} classes", _ADVICE)
    return starts


@dataclass(frozen=True)
class CategoryTally(Tally):
    """Code c of column j is counted in ``counts[:, starts[j] + c]``."""

    counts: Floats
    starts: Positions

    @staticmethod
    def of(labelled: LabelledRows, least_levels: Any) -> CategoryTally:
        if (guessed := _guess_levels(labelled, least_levels)) is not None:
            tally = CategoryTally.within(labelled, guessed)
            if not tally.counts[:, tally.starts[1:] - 1].any():
                return tally._resized(np.maximum(tally._levels_seen(), least_levels))
        return CategoryTally.within(
            labelled, np.maximum(_highest_codes(labelled) + 1, least_levels)
        )

    @staticmethod
    def within(labelled: LabelledRows, n_levels: Array) -> CategoryTally:
        """A code beyond its column's levels is counted in the last one."""
        k, d = labelled.n_labels, labelled.rows.n_columns
        starts = level_starts(n_levels, k)
        is_sparse = isinstance(labelled.rows, SparseRows)

        def add(block: Block, owned: Labelled, weights: Floats, tables: list[Floats]) -> None:
            require(kernels.count_codes.add_categories(block, owned, starts, weights, *tables))

        parts = labelled.tally(
            lambda: [np.zeros((k, starts[-1])), np.zeros((k, d))],
            add,
            1.0,
            table_bytes=8 * k * (int(starts[-1]) + d),
        )
        tally = add_up((CategoryTally(w, t[0], starts) for w, t in parts))
        if is_sparse:
            stored = add_up((tables[1] for _, tables in parts))
            tally.counts[:, starts[:-1]] += unstored_weights(labelled, tally.class_weights, stored)
        return tally

    def _codes(self) -> Positions:
        """The code that each level stands for."""
        return np.arange(self.starts[-1]) - self.starts[:-1].repeat(np.diff(self.starts))

    def _levels_seen(self) -> Positions:
        return np.maximum.reduceat(self._codes() * self.counts.any(axis=0), self.starts[:-1]) + 1

    def _resized(self, n_levels: Array) -> CategoryTally:
        """With empty levels added to the columns' ends, or taken from them."""
        starts, old_levels = level_starts(n_levels, len(self.counts)), np.diff(self.starts)
        if np.array_equal(starts, self.starts):
            return self
        codes, counts = self._codes(), np.zeros((len(self.counts), starts[-1]))
        kept = codes < n_levels.repeat(old_levels)
        counts[:, (starts[:-1].repeat(old_levels) + codes)[kept]] = self.counts[:, kept]
        return CategoryTally(self.class_weights, counts, starts)

    def __add__(self, other: CategoryTally) -> CategoryTally:
        mine, theirs = self, other
        if other.starts is not self.starts:
            n_levels = np.maximum(np.diff(self.starts), np.diff(other.starts))
            mine, theirs = self._resized(n_levels), other._resized(n_levels)
        class_weights = self.class_weights + other.class_weights
        return CategoryTally(class_weights, mine.counts + theirs.counts, mine.starts)

    def placed(self, positions: Labels, n_classes: int) -> CategoryTally:
        level_starts(np.diff(self.starts), n_classes)
        return super().placed(positions, n_classes)

    def _with(
        self, tables: dict[str, Floats], class_weights: Floats, starts: Positions | None = None
    ) -> CategoryTally:
        return CategoryTally(
            class_weights, tables["counts"], self.starts if starts is None else starts
        )


def _guess_levels(labelled: LabelledRows, least_levels: Any) -> Floats | None:
    """More levels than a sample shows, which most likely spares many rows a pass to find them."""
    rows, k = labelled.rows, labelled.n_labels
    if rows.n_rows < 50 * _SAMPLE_ROWS or rows.n_columns > _MOST_GUESSED_COUNTS / 16:
        return None
    sample = labelled.take(np.linspace(0, rows.n_rows - 1, _SAMPLE_ROWS, dtype=np.int64))
    n_levels = np.maximum(np.ceil(1.25 * _highest_codes(sample)), least_levels) + 8
    return n_levels if n_levels.sum() * k <= _MOST_GUESSED_COUNTS else None


def _highest_codes(labelled: LabelledRows) -> Floats:
    def add(block: Block, owned: Labelled, _: Floats, highest: Floats) -> None:
        require(kernels.count_codes.raise_highest_codes(block, owned.weights, highest))

    # Told that there is one label, the driver cuts by rows alone.
    rows = LabelledRows(labelled.rows, labelled.labels, 1, labelled.weights)
    d = rows.rows.n_columns
    parts = [part for _, part in rows.tally(lambda: np.zeros(d), add, 0.5, 8 * d)]
    return np.stack(parts).max(axis=0)
