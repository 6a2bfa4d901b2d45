"""The distinct values of a long array, in order, and each cell's position among them."""

import numpy as np

from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Labels

_CELLS_AT_A_TIME = 2**16


def number_values(values: Array) -> tuple[Array, Labels]:
    spans = cut(range(len(values)), _CELLS_AT_A_TIME)
    if values.dtype.kind in "iub" and spans:
        lowest, highest = int(values.min()), int(values.max())
        if highest - lowest < min(_CELLS_AT_A_TIME, 256 + 8 * len(values)) and highest < 2**63:
            return _number_small_range(values, lowest, highest)
    by_span = run_all(lambda span: np.unique(values[span]), spans)
    distinct, codes = np.unique(np.concatenate([values[:0], *by_span])), np.empty(len(values), "i4")
    run_all(lambda span: np.copyto(codes[span], np.searchsorted(distinct, values[span])), spans)
    return distinct, codes


def _number_small_range(values: Array, lowest: int, highest: int) -> tuple[Array, Labels]:
    codes = np.subtract(
        values,
        np.int64(lowest),
        out=np.empty(len(values), np.int32),
        dtype=np.int64,
        casting="unsafe",
    )
    spans = cut(range(len(values)), _CELLS_AT_A_TIME)
    seen = np.zeros(highest - lowest + 1, bool)
    for span in spans:
        seen[codes[span]] = True
        if seen.all():
            break
    else:
        ranks = np.cumsum(seen, dtype=np.int32) - 1
        for span in spans:
            codes[span] = ranks[codes[span]]
    return (np.flatnonzero(seen) + lowest).astype(values.dtype), codes
