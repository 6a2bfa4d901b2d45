"""Per-class totals of counts, and of present features."""

import numpy as np

from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.bayes import are_counts, as_presence, times
from tallymeans._kernels.shared.blocks import Block, Labelled, owned_cells


@np.errstate(all="ignore")
def add_counts(block: Block, labelled: Labelled, class_weights: Floats, counts: Floats) -> bool:
    """Add each row to its class's counts."""
    labels, columns, values, weights = owned_cells(block, labelled, class_weights)
    np.add.at(counts, (labels, columns), weights * values)
    return are_counts(values)


@np.errstate(all="ignore")
def add_presence(
    block: Block,
    labelled: Labelled,
    threshold: float | None,
    class_weights: Floats,
    present: Floats,
    missing: Floats,
) -> bool:
    """Count the cells above the threshold (without one, add them as they are), and the NaN."""
    labels, columns, values, weights = owned_cells(block, labelled, class_weights)
    fractions, valid = as_presence(values, threshold)
    np.add.at(present, (labels, columns), times(fractions, weights))
    np.add.at(missing, (labels, columns), weights * np.isnan(values))
    return valid
