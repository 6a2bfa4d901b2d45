"""The passes of k-means++ over dense rows."""

import numpy as np

from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.python.kmeans.dense.distance import to_all
from tallymeans._kernels.shared.blocks import Dense, dense_values
from tallymeans._kernels.shared.seeding import QUANTIZED_ROWS, QuantizedRows, add_trial_errors


def try_centres(
    source: Dense, table: Floats, weights: Floats | None, closest: Floats, errors: Floats
) -> None:
    """Lower `closest` by the table's first centre, then try each of the others on top of it.

    ``errors[chunk, trial]`` grows by the weighted error that the chunk's rows would then have.
    """
    sq_distances = np.empty((len(closest), table.shape[1]))
    to_all(source, table, False, sq_distances)
    add_trial_errors(sq_distances, weights, closest, errors)


def try_centres_quantized(
    source: Dense,
    quantized: QuantizedRows,
    centres: Floats,
    origin: Floats,
    weights: Floats | None,
    closest: Floats,
    errors: Floats,
) -> None:
    """As `try_centres`. A compiled kernel skips the distances that 8 bits show to be long."""
    try_centres(source, centres.T, weights, closest, errors)


@np.errstate(all="ignore")
def quantize_rows(source: Dense, origin: Floats, quantized: QuantizedRows) -> None:
    """Round the rows into the first tiles of `quantized`."""
    diffs = dense_values(source) - origin
    diffs = np.pad(diffs, [(0, 0), (0, diffs.shape[1] % 2)])
    steps = np.maximum(np.abs(diffs).max(axis=1), 1e-150) / 127
    cells = np.rint(diffs * (1 / steps)[:, None])
    norms = (cells**2).sum(axis=1) * steps * steps
    slack = np.linalg.norm(diffs - cells * steps[:, None], axis=1) + 1e-6 * np.sqrt(norms) + 1e-150
    slack[~(norms < 1e300)] = np.inf
    tile, lane = np.divmod(np.arange(len(diffs)), QUANTIZED_ROWS)
    quantized.cells[tile, :, lane] = cells.reshape(len(diffs), -1, 2)
    quantized.sizes[tile, :, lane] = np.column_stack([steps, norms, slack])
