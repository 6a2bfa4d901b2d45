"""The distinct values of a long array, in order, and each cell's position among them."""

import numpy as np

from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Labels

_CELLS_AT_A_TIME = 2**16
_FIRST_CELLS = 2**12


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
    # The differences fit, so it does no harm that large values wrap round.
    codes = values.astype(np.int32)
    if lowest:
        codes -= np.int64(lowest).astype(np.int32)
    # Most often a few cells show that every value in the range is there.
    spans = [slice(_FIRST_CELLS), *cut(range(_FIRST_CELLS, len(values)), _CELLS_AT_A_TIME)]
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
