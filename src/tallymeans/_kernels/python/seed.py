"""The passes of k-means++ over dense rows."""

import numpy as np

from tallymeans._kernels.arguments import SKETCH_ROWS, Dense, Floats, Sketch
from tallymeans._kernels.python.distance import to_all
from tallymeans._kernels.reading import dense_values
from tallymeans._kernels.trials import add_trial_errors

BACKEND = "python"


def try_centres(
    source: Dense, table: Floats, weights: Floats | None, closest: Floats, errors: Floats
) -> None:
    """Lower `closest` by the table's first centre, then try each of the others on top of it.

    ``errors[chunk, trial]`` grows by the weighted error that the chunk's rows would then have.
    """
    squares = np.empty((len(closest), table.shape[1]))
    to_all(source, table, False, squares)
    add_trial_errors(squares, weights, closest, errors)


def try_sketched_centres(
    source: Dense,
    sketch: Sketch,
    centres: Floats,
    origin: Floats,
    weights: Floats | None,
    closest: Floats,
    errors: Floats,
) -> None:
    """As `try_centres`. A compiled kernel skips the distances that the sketch shows to be long."""
    try_centres(source, centres.T, weights, closest, errors)


@np.errstate(all="ignore")
def sketch_rows(source: Dense, origin: Floats, sketch: Sketch) -> None:
    """Round the rows into the sketch's first tiles."""
    gaps = dense_values(source) - origin
    gaps = np.pad(gaps, [(0, 0), (0, gaps.shape[1] % 2)])
    steps = np.maximum(np.abs(gaps).max(axis=1), 1e-150) / 127
    codes = np.rint(gaps * (1 / steps)[:, None])
    norms = (codes**2).sum(axis=1) * steps * steps
    slack = np.linalg.norm(gaps - codes * steps[:, None], axis=1) + 1e-6 * np.sqrt(norms) + 1e-150
    slack[~(norms < 1e300)] = np.inf
    tile, lane = np.divmod(np.arange(len(gaps)), SKETCH_ROWS)
    sketch.codes[tile, :, lane] = codes.reshape(len(gaps), -1, 2)
    sketch.sizes[tile, :, lane] = np.column_stack([steps, norms, slack])
