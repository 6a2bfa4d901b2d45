"""The best class of dense rows under a linear model, wherever float32 can tell it."""

import numpy as np

from tallymeans._kernels.arrays import Labels
from tallymeans._kernels.shared.bayes import Screen
from tallymeans._kernels.shared.blocks import Dense, dense_values


@np.errstate(all="ignore")
def clear_classes(source: Dense, screen: Screen, out: Labels) -> None:
    """A row gets -1 if rounding could change its class, or a cell is negative or not finite.

    A compiled kernel may also give -1 to such a row's neighbours.
    """
    values, k = dense_values(source), len(screen.starts)
    is_plain = np.isfinite(values) & ((values >= 0) | (screen.threshold is not None))
    cells = (values if screen.threshold is None else values > screen.threshold).astype(np.float32)
    sums = np.einsum("ij,cj->ic", cells, screen.weights[: k + 1, : cells.shape[1]]).astype(float)
    scores, totals = sums[:, :k] + screen.starts, sums[:, k]
    share = screen.error_share + (cells.shape[1] + 16) * 2.0**-23 * screen.largest_weight
    second, best = np.sort(scores)[:, -2:].T
    is_clear = best - second > 2 * (totals * share + screen.least_error)
    is_clear &= is_plain.all(axis=1) & (totals * screen.largest_weight < 2.0**126)
    out[:] = np.where(is_clear, scores.argmax(axis=1), -1)
