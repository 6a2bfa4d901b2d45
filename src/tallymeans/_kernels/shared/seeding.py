"""The bookkeeping of k-means++'s trials, for the kernels and for the rounds that run in Python."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Floats, Positions

#: Rows whose seeding errors are summed together.
CHUNK_ROWS = 64
#: Seeding's trials this close are tied, and the first wins, whatever a backend's rounding.
TRIAL_TIE = 1e-12
#: Quantized rows that are kept side by side.
QUANTIZED_ROWS = 32


class QuantizedRows(NamedTuple):
    """Rows rounded to a byte a cell: a row less the origin is about its step times its cells.

    Rows come in tiles of 32. `cells` is (tiles, pairs of columns, 32, 2). `sizes` is
    (tiles, 3, 32): the step, the rounded row's squared norm, and a bound on the rounding's norm.
    """

    cells: NDArray[np.int8]
    sizes: Floats


def add_trial_errors(
    sq_distances: Floats, weights: Floats | None, closest: Floats, errors: Floats
) -> None:
    np.minimum(closest, sq_distances[:, 0], out=closest)
    remaining = np.minimum(sq_distances[:, 1:], closest[:, None])
    if weights is not None:
        remaining *= weights[:, None]
    errors += np.add.reduceat(remaining, np.arange(0, len(closest), CHUNK_ROWS))


def run_rounds(
    measure: Callable[[Positions, Floats], None],
    weights: Floats | None,
    closest: Floats,
    fractions: Floats,
    chosen: Positions,
) -> int:
    """Run a round of greedy k-means++ for each row of `fractions`, lowering `closest` as it goes.

    `measure` writes every row's squared distance to the candidates. Returns the number of rounds,
    which end early if no error is left.
    """
    sq_distances = np.empty((len(closest), fractions.shape[1]))
    weights = np.ones(len(closest)) if weights is None else weights
    for number, round_shares in enumerate(fractions):
        running = (closest * weights).cumsum()
        if running[-1] == 0:
            return number
        candidates = first_past(running, round_shares * running[-1])
        measure(candidates, sq_distances)
        lowered = np.minimum(sq_distances.T, closest, order="C")
        winner = best_trial(np.einsum("ij,j->i", lowered, weights))
        chosen[number], closest[:] = candidates[winner], lowered[winner]
    return len(fractions)


def first_past(running: Floats, goals: Floats) -> Positions:
    """Where a running total passes each goal. Rounding never leads past its last rise."""
    return running.searchsorted(np.minimum(goals, math.nextafter(running[-1], 0)), "right")


def best_trial(errors: Floats) -> int:
    return int((errors <= errors.min() * (1 + TRIAL_TIE)).argmax())
