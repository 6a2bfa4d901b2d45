"""Per-class means and variances, in two passes about each cell's first value."""

import numpy as np

from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.blocks import Block, Labelled, Sparse, owned_cells


@np.errstate(all="ignore")
def add_moments(
    block: Block, labelled: Labelled, class_weights: Floats, moments: Floats, stored: Floats
) -> bool:
    """Add the rows to `moments`, and for CSR the weight of their stored cells to `stored`.

    `moments` is (classes, 4, columns padded to a multiple of 8). The four are the weight of the
    cells that are not missing, an anchor, the mean less the anchor, and the sum of squared
    deviations from the mean.
    """
    labels, columns, values, weights = owned_cells(block, labelled, class_weights)
    valid = not np.isinf(values).any()
    if isinstance(block, Sparse):
        np.add.at(stored, (labels, columns), weights)
    counted = (weights > 0) & ~np.isnan(values)
    values, weights, width = values[counted], weights[counted], moments.shape[2]
    places, first, place = np.unique(
        labels[counted].astype(np.int64) * width + columns[counted],
        return_index=True,
        return_inverse=True,
    )
    touched = (places // width, slice(None), places % width)
    before, anchor, offset, scatter = moments[touched].T
    anchor = np.where(before == 0, values[first], anchor)
    diffs = values - anchor[place]
    weight = before + np.bincount(place, weights)
    mean = (before * offset + np.bincount(place, weights * diffs)) / weight
    scatter += before * (offset - mean) ** 2
    scatter += np.bincount(place, weights * (diffs - mean[place]) ** 2)
    moments[touched] = np.column_stack([weight, anchor, mean, scatter])
    return valid
