"""Per-class totals of categories."""

import numpy as np

from tallymeans._kernels.arrays import Floats, Positions
from tallymeans._kernels.shared.bayes import are_codes
from tallymeans._kernels.shared.blocks import Block, Labelled, Sparse, cells, owned_cells


@np.errstate(all="ignore")
def raise_highest_codes(block: Block, weights: Floats | None, highest: Floats) -> bool:
    """Raise `highest` to each column's largest category among the rows that have weight."""
    rows, columns, values = cells(block)
    counted = slice(None) if weights is None else weights[rows] > 0
    np.fmax.at(highest, columns[counted], values[counted])
    return are_codes(values)


@np.errstate(all="ignore")
def add_categories(
    block: Block,
    labelled: Labelled,
    starts: Positions,
    class_weights: Floats,
    counts: Floats,
    stored: Floats,
) -> bool:
    """Count code c of column j at ``starts[j] + c``, and for CSR the weight of stored cells.

    A code past the column's last is counted as the last.
    """
    labels, columns, values, weights = owned_cells(block, labelled, class_weights)
    known = values >= 0
    levels = np.minimum(starts[columns] + values, starts[columns + 1] - 1)[known].astype(np.int64)
    np.add.at(counts, (labels[known], levels), weights[known])
    if isinstance(block, Sparse):
        np.add.at(stored, (labels, columns), weights)
    return are_codes(values)
