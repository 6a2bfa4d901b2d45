"""Rows to start from: at random, or by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import RandomState

from tallymeans._base.parameters import check_whole
from tallymeans._base.seeds import generator_for
from tallymeans._data.errors import check_table_size
from tallymeans._data.matrices import as_rows
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.values import LEAST_SQUARABLE, TOO_SMALL, locate_bad_value, require
from tallymeans._data.weights import read_weights
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows, Rows, SparseRows
from tallymeans._engine.steps import copied, cut
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.blocks import cells
from tallymeans._kernels.shared.seeding import CHUNK_ROWS, best_trial, first_past, run_rounds
from tallymeans.cluster.assign import blank_codebook
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.metric import RULES
from tallymeans.cluster.seeding.trials import (
    FIRST_QUANTIZED_ROUND,
    QuantizedTrials,
    is_worth_quantizing,
    trial_errors_of,
)

#: A round with fewer nanoseconds of work than this is not worth threads, or a call of its own.
_SHORT_ROUND = 300_000
_ROUNDS_AT_A_TIME = 32


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Positions]:
    """Choose well-spread rows to start K-means from, by greedy k-means++.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : array-like of shape (n_samples,), optional
        Accepted for scikit-learn's sake. Distances here do not go through norms.
    random_state : int or RandomState, optional
    n_local_trials : int, optional
        How many rows are tried for each centre: 2 + log(n_clusters) by default.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        Their rows in X.
    """
    check_whole("n_clusters", n_clusters, 1)
    check_whole("n_local_trials", n_local_trials, 1, also=(None,))
    rows = as_rows(X, "kmeans_plusplus")
    check_size(rows.n_rows, rows.n_columns, n_clusters)
    if n_local_trials is not None:
        breadth = max(rows.n_columns, math.ceil(rows.n_rows / CHUNK_ROWS))
        check_table_size(int(n_local_trials) * breadth, f"{n_local_trials:,} trials", "Use fewer.")
    warn_of_other_order(X=X, sample_weight=sample_weight)
    if x_squared_norms is not None and len(x_squared_norms) != rows.n_rows:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to "
            f"the length of n_samples {rows.n_rows}."
        )
    weights, random = read_weights(sample_weight, rows.n_rows), generator_for(random_state)
    with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
        chosen = plusplus_rows(rows, weights, n_clusters, random, n_local_trials)
    check_scale(rows, centres := rows.take(chosen).to_array())
    return copied(centres, np.float32) if rows.dtype == np.float32 else centres, chosen


def check_size(n_rows: int, n_columns: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
    cause = f"{n_clusters:,} clusters by {n_columns:,} columns"
    check_table_size(int(n_clusters) * n_columns, cause, "Use fewer of either.")


def check_scale(rows: Rows, centres: Floats) -> None:
    """Refuse rows that are all too small to square. Any ordinary centre shows that they are not."""
    if any(np.abs(centre).max() >= LEAST_SQUARABLE for centre in centres):
        return
    largest = 0.0
    for span in cut(range(rows.n_rows), rows.rows_per(2**16)):
        largest = max(largest, np.abs(cells(rows.block(span)).values).max(initial=0))
        if largest >= LEAST_SQUARABLE:
            return
    if largest > 0:
        raise ValueError(f"{TOO_SMALL} The largest in X has size {largest:g}.")


def random_rows(n_rows: int, weights: Floats | None, k: int, random: RandomState) -> Positions:
    """Different rows, drawn by weight; repeated only if too few have any."""
    fractions = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    count = min(k, int(np.count_nonzero(fractions)))
    return np.resize(random.choice(n_rows, count, replace=False, p=fractions), k)


def plusplus_rows(
    rows: Rows, weights: Floats | None, k: int, random: RandomState, n_trials: int | None = None
) -> Positions:
    """Greedy k-means++. Once every row lies on a centre, the chosen rows repeat."""
    n_trials = n_trials or 2 + int(math.log(k))
    chosen = np.full(k, _draw_by_weight(rows.n_rows, weights, random))
    first = blank_codebook(rows, 1)
    first.move_to_rows(rows, chosen[:1])
    closest = first.distances_to_first(rows)
    errors = closest if weights is None else closest * weights
    errors = np.add.reduceat(errors, np.arange(0, rows.n_rows, CHUNK_ROWS))
    require(float(errors.sum()) < math.inf)
    is_short = rows.n_rows * first.row_cost(rows, n_trials) < _SHORT_ROUND
    if is_short and isinstance(rows, DenseRows | SparseRows):
        n_chosen = _choose_in_one_block(rows, weights, closest, chosen, n_trials, random)
    else:
        n_chosen = _choose_in_passes(rows, weights, closest, errors, chosen, n_trials, random)
    return chosen if n_chosen == k else np.resize(chosen[:n_chosen], k)


def _choose_in_one_block(
    rows: Rows,
    weights: Floats | None,
    closest: Floats,
    chosen: Positions,
    n_trials: int,
    random: RandomState,
) -> int:
    """Few rows' distances to all the trials can be kept, and the winner's applied at once."""
    block: Any = rows.block(slice(None))
    if isinstance(rows, DenseRows):
        choose = partial(kernels.draw.choose_centres, block)
    else:
        trials = blank_codebook(rows, n_trials)

        def measure(candidates: Positions, sq_distances: Floats) -> None:
            trials.move_to_rows(rows, candidates)
            trials.measure_all(block, sq_distances, False)

        choose = partial(run_rounds, measure)
    for span in cut(range(1, len(chosen)), _ROUNDS_AT_A_TIME):
        fractions = random.random_sample((span.stop - span.start, n_trials))
        if (n_done := choose(weights, closest, fractions, chosen[span])) < len(fractions):
            return span.start + n_done
    return len(chosen)


def _choose_in_passes(
    rows: Rows,
    weights: Floats | None,
    closest: Floats,
    errors: Floats,
    chosen: Positions,
    n_trials: int,
    random: RandomState,
) -> int:
    """One pass over the rows for each centre.

    A pass applies the last winner and tries the new candidates. Its errors, kept by chunk, then
    say which chunks the next candidates fall in, so only those need the winner's distances early.
    """
    latest, trials = blank_codebook(rows, 1), blank_codebook(rows, 1 + n_trials)
    quantized = QuantizedTrials(rows) if is_worth_quantizing(rows, len(chosen)) else None
    for number in range(1, len(chosen)):
        if not errors.any():
            return number
        latest.move_to_rows(rows, chosen[number - 1 : number])
        fractions = random.random_sample(n_trials)
        candidates = _draw_by_error(rows, weights, closest, latest, errors, fractions)
        tried = np.concatenate([chosen[number - 1 : number], candidates])
        if quantized and number >= FIRST_QUANTIZED_ROUND:
            trial_errors = quantized.trial_errors(tried, weights, closest)
        else:
            trials.move_to_rows(rows, tried)
            trial_errors = trial_errors_of(trials, rows, weights, closest)
        winner = best_trial(np.einsum("ij->j", trial_errors))
        chosen[number], errors = candidates[winner], trial_errors[:, winner]
    return len(chosen)


def _draw_by_weight(n_rows: int, weights: Floats | None, random: RandomState) -> int:
    if weights is None:
        return int(random.random_sample() * n_rows)
    running = np.cumsum(weights)
    return int(np.searchsorted(running / running[-1], random.random_sample(), side="right"))


def _draw_by_error(
    rows: Rows,
    weights: Floats | None,
    closest: Floats,
    latest: Codebook,
    chunk_errors: Floats,
    fractions: Floats,
) -> Positions:
    """The rows at which the running total of weighted errors passes each share of the whole."""
    running = np.cumsum(chunk_errors)
    goals = fractions * running[-1]
    chunks = first_past(running, goals)
    goals -= running[chunks] - chunk_errors[chunks]
    positions = chunks[:, None] * CHUNK_ROWS + np.arange(CHUNK_ROWS)
    inside = positions < rows.n_rows
    positions *= inside
    fresh = latest.distances_to_first(rows.take(positions.ravel()))
    errors = np.minimum(closest[positions], fresh.reshape(positions.shape)) * inside
    running = np.cumsum(errors if weights is None else errors * weights[positions], axis=1)
    # Rounding must not carry a goal to a row that has no error.
    goals = np.minimum(np.maximum(goals, 0), np.nextafter(running[:, -1], 0))
    return positions[:, 0] + (running > goals[:, None]).argmax(axis=1)
