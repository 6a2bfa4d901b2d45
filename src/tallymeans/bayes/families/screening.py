"""Sparing most wide rows their float64 scores, when only the best class is wanted."""

import math

import numpy as np

from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._kernels.arrays import Floats, aligned_zeros
from tallymeans._kernels.shared.bayes import Screen

_LEAST_ROWS = 500  # fewer do not repay making the table
_COLUMNS = range(48, 2**15)  # with fewer, rows across the lanes are quicker; more leave the cache


def is_worth_screening(rows: Rows, n_classes: int) -> bool:
    return (
        isinstance(rows, DenseRows)
        and rows.n_rows >= _LEAST_ROWS
        and rows.n_columns in _COLUMNS
        and rows.values.strides[1] == rows.dtype.itemsize
        and n_classes > 1
    )


@np.errstate(all="ignore")
def screen_for(table: Floats, starts: Floats, threshold: float | None = None) -> Screen | None:
    """For the scores ``x @ table + starts``. None if float32 cannot hold them."""
    (d, k), size = table.shape, float(np.maximum(table.max(), -table.min()))
    start_size = float(np.abs(starts).max())
    if not size + start_size < 2.0**100:
        return None
    weights = aligned_zeros(math.ceil((k + 1) / 4) * 4, math.ceil(d / 16) * 16, np.float32)
    # Only the differences between classes matter, and they are smaller.
    np.subtract(table.T, table[:, 0], out=weights[:k, :d])
    largest = max(float(weights.max()), -float(weights.min()), 2.0**-100)
    weights[k, :d] = 1
    # The first terms are float64's own rounding, and the second float32's underflow.
    error_share = (d + 16) * 2.0**-50 * size + 2.0**-120
    least_error = (d + 16) * (2.0**-50 * start_size + 2.0**-120 * (1 + largest))
    return Screen(weights, starts, largest, error_share, least_error, threshold)
