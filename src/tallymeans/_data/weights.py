"""Checking sample weights."""

from typing import Any

import numpy as np

from tallymeans._data.errors import as_floats
from tallymeans._kernels.arrays import Floats


def read_weights(sample_weight: Any, n_rows: int, *, may_be_zero: bool = False) -> Floats | None:
    """One finite, non-negative float64 a row; None stays None."""
    if sample_weight is None:
        return None
    weights = as_floats("sample_weight", sample_weight)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    with np.errstate(all="ignore"):
        total = weights.sum()
    if not (weights.min() >= 0 and total < np.inf):
        bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
        if len(bad) == 0:
            raise ValueError("The sum of sample_weight overflows float64. Rescale it.")
        row = bad[0]
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]}."
        )
    if total == 0 and not may_be_zero:
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    return np.require(weights, requirements=["C", "A"])
