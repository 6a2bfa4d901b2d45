"""What can be done with any tally."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tallymeans._data.values import are_moderate
from tallymeans._engine.steps import copy_into
from tallymeans._kernels.arrays import Floats, Labels, Positions


@dataclass(frozen=True)
class Tally:
    """The weight of each class's rows. A subclass adds fields for its (classes, columns) tables."""

    class_weights: Floats

    @property
    def tables(self) -> dict[str, Floats]:
        return {name: table for name, table in vars(self).items() if table.ndim == 2}

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    @property
    def is_moderate(self) -> bool:
        return are_moderate(self.class_weights, *self.tables.values())

    def __add__(self, other: Self) -> Self:
        sums = {name: table + getattr(other, name) for name, table in self.tables.items()}
        return self._with(sums, self.class_weights + other.class_weights)

    def placed(self, positions: Labels, n_classes: int) -> Self:
        """The same sums, with their classes at these positions among more."""
        tables = {name: place(table, positions, n_classes) for name, table in self.tables.items()}
        return self._with(tables, place(self.class_weights, positions, n_classes))

    def spread(self, positions: Positions | slice, starts: Positions) -> Self:
        """The same sums, with their first columns at these positions among `starts[-1]`.

        Feature j has the columns from `starts[j]` to `starts[j + 1]`.
        """
        tables = {name: np.zeros((len(self.class_weights), starts[-1])) for name in self.tables}
        for name, table in self.tables.items():
            if isinstance(positions, slice):
                copy_into(tables[name][:, positions], table)
            else:
                tables[name][:, positions] = table[:, : len(positions)]
        return self._with(tables, self.class_weights, starts)

    def taken(self, positions: Positions, starts: Positions) -> Self:
        """Only these columns, in this order."""
        tables = {name: table[:, positions].copy() for name, table in self.tables.items()}
        return self._with(tables, self.class_weights, starts)

    def beside(self, others: Sequence[Self], starts: Positions) -> Self:
        """With the columns of other tallies of the same rows after its own."""
        tables = {
            name: np.concatenate([getattr(tally, name) for tally in (self, *others)], axis=1)
            for name in self.tables
        }
        return self._with(tables, self.class_weights, starts)

    def _with(
        self, tables: dict[str, Floats], class_weights: Floats, starts: Positions | None = None
    ) -> Self:
        return type(self)(class_weights, **tables)


def place(table: Floats, positions: Labels, n_classes: int) -> Floats:
    placed = np.zeros((n_classes, *table.shape[1:]))
    placed[positions] = table
    return placed


def add_up(tallies: Iterable[Any]) -> Any:
    """In order, so that the bits are always the same."""
    return functools.reduce(operator.add, tallies)
