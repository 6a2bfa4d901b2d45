"""The bookkeeping of k-means++'s trials, for the twins and for the rounds that run in Python."""

import math
from collections.abc import Callable

import numpy as np

from tallymeans._kernels.arguments import CHUNK_ROWS, TRIAL_TIE, Floats, Positions


def add_trial_errors(
    squares: Floats, weights: Floats | None, closest: Floats, errors: Floats
) -> None:
    np.minimum(closest, squares[:, 0], out=closest)
    remaining = np.minimum(squares[:, 1:], closest[:, None])
    if weights is not None:
        remaining *= weights[:, None]
    errors += np.add.reduceat(remaining, np.arange(0, len(closest), CHUNK_ROWS))


def run_rounds(
    measure: Callable[[Positions, Floats], None],
    weights: Floats | None,
    closest: Floats,
    shares: Floats,
    chosen: Positions,
) -> int:
    """Run a round of greedy k-means++ for each row of `shares`, lowering `closest` as it goes.

    `measure` writes every row's squared distance to the candidates. Returns the number of rounds,
    which end early if no error is left.
    """
    squares = np.empty((len(closest), shares.shape[1]))
    weights = np.ones(len(closest)) if weights is None else weights
    for number, round_shares in enumerate(shares):
        running = (closest * weights).cumsum()
        if running[-1] == 0:
            return number
        candidates = first_past(running, round_shares * running[-1])
        measure(candidates, squares)
        lowered = np.minimum(squares.T, closest, order="C")
        winner = best_trial(np.einsum("ij,j->i", lowered, weights))
        chosen[number], closest[:] = candidates[winner], lowered[winner]
    return len(shares)


def first_past(running: Floats, goals: Floats) -> Positions:
    """Where a running total passes each goal. Rounding never leads past its last rise."""
    return running.searchsorted(np.minimum(goals, math.nextafter(running[-1], 0)), "right")


def best_trial(errors: Floats) -> int:
    return int((errors <= errors.min() * (1 + TRIAL_TIE)).argmax())
