"""The table arithmetic that the likelihoods share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tallymeans._data.errors import as_floats
from tallymeans._engine.steps import as_contiguous, cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.bayes import Zeros

_CELLS_AT_A_TIME = 2**16
#: Adding and taking back a log-likelihood below this costs about 1e-13.
_MILD = 1e3


def by_column(attribute: Any, name: str, n_classes: int, n_columns: int) -> Floats:
    """A (classes, columns) attribute as a kernel's table. Ours are stored so as to need no copy."""
    table = as_floats(name, attribute)
    if table.shape != (n_classes, n_columns):
        raise ValueError(f"{name} has shape {table.shape}, not {(n_classes, n_columns)}.")
    return as_contiguous(table.T)


def build_table(fill: Callable[[slice, Floats], object], n_columns: int, n_classes: int) -> Floats:
    """Make a (columns, classes) table on threads, in pieces that stay in cache."""
    table = np.empty((n_columns, n_classes))

    def fill_piece(columns: slice) -> None:
        with np.errstate(all="ignore"):
            fill(columns, table[columns])

    run_all(fill_piece, cut(range(n_columns), max(1, _CELLS_AT_A_TIME // n_classes)))
    return table


def split_zeros(terms: Floats) -> Zeros:
    """Sort each column's log-likelihood of a zero into mild and steep."""
    steep_columns = np.unique(np.flatnonzero(np.abs(terms) > _MILD) // terms.shape[1])
    mild = terms.copy() if len(steep_columns) else terms
    steep = terms[steep_columns]
    mild[steep_columns] = 0
    return Zeros(mild, mild.sum(axis=0), steep_columns.astype(np.int32), steep)
