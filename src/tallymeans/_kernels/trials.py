"""The bookkeeping of k-means++'s trials, for the twins and for the rounds that run in Python."""

import math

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


def first_past(running: Floats, goals: Floats) -> Positions:
    """Where a running total passes each goal. Rounding never leads past its last rise."""
    return running.searchsorted(np.minimum(goals, math.nextafter(running[-1], 0)), "right")


def best_trial(errors: Floats) -> int:
    return int((errors <= errors.min() * (1 + TRIAL_TIE)).argmax())
