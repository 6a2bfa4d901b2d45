"""What the kernels of K-means on CSR rows take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions

#: A CSR distance below this share of the centre's squared norm is summed cell by cell.
CANCELLATION_LIMIT = 2.0**-50
#: A CSR sum is made afresh if a row that leaves takes all but this share of it.
LEAST_REMAINDER = 2.0**-10
#: A CSR cluster's error is a difference of sums; this share of its squared norm may be rounding.
ERROR_ROUNDING = 1e-13
#: The weight and the weighted squared norm of the rows that a cluster holds; then the same of those
#: that have left since it was last summed afresh.
SPARSE_STATS = np.dtype(
    [(name, "f8") for name in ("weight", "sq_sum", "lost_weight", "lost_sq_sum")]
)


class SparseCentres(NamedTuple):
    """Centres for CSR rows: a table, bits for each centre's columns, and squared norms.

    A column has its bit in `support` at least while the centre, or its kept sum, is not zero
    there. ``norms[0]`` is the rounded sum and ``norms[1]`` what the rounding lost. `bf16` is
    the table in bfloat16, for a filter: its rows are padded, and 16 spare ones follow.
    """

    table: Floats
    bf16: NDArray[np.uint16]
    support: NDArray[np.uint64]
    norms: Floats


class SparseSums(NamedTuple):
    """Each cluster's weighted sum of CSR rows, and the label under which each row is in them."""

    sums: Floats  # (k, d)
    labels: Labels
    cluster_stats: Array  # (k,) of SPARSE_STATS


class Members(NamedTuple):
    """Lists of weighted rows, end to end: cluster c's leavers are list 2c, its joiners the next."""

    rows: Positions
    starts: Positions
    weights: Floats | None = None
