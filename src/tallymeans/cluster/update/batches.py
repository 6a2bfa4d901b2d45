"""The two ways in which `MiniBatchKMeans.fit` learns: a quick search, and Sculley's batches."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import Task
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.lloyd import LEAST_GAIN, Lloyd, Solution, column_variance
from tallymeans.cluster.method import exact_means, label_all
from tallymeans.cluster.metric import Points
from tallymeans.cluster.samples import AMPLE_ROWS, draw_sample
from tallymeans.cluster.search.schedule import Thoroughness, search
from tallymeans.cluster.seeding.starts import start_from
from tallymeans.cluster.trainer import train
from tallymeans.cluster.update.online import OnlineState, OnlineUpdater
from tallymeans.cluster.update.sampler import Sampler

#: Batch t counts as t to this power, so that rows won by early centres fade.
_RECENCY = 6
_PATIENCE = 10
_ENOUGH_BATCHES = 24
_ENOUGH_ROWS = 240  # for each centre


class Batches(NamedTuple):
    """`MiniBatchKMeans`' parameters. `size` is its `batch_size`."""

    size: int
    max_iter: int
    tol: float = 0.0
    max_no_improvement: int | str | None = "auto"
    init_size: int | None = None
    reassignment_ratio: float | str = "auto"
    verbose: bool = False


class Learned(NamedTuple):
    centres: Floats
    state: OnlineState
    mean_error: float  # an estimate, for each unit of weight
    n_passes: int
    n_batches: int
    has_read_all: bool
    #: From the centres, rounded, to exact labels for all the rows.
    finish: Callable[[Floats], Solution]


def learn_by_search(
    points: Points, sample: Points, k: int, batches: Batches, random: RandomState, task: Task
) -> Learned:
    lloyd = Lloyd(batches.max_iter, verbose=batches.verbose)
    quick = Thoroughness(is_quick=True, batch_size=batches.size, is_sample=sample is not points)
    sample = draw_sample(sample, AMPLE_ROWS * k, random)
    found = search(sample, k, lloyd, quick, random, task)
    weights = None if sample.weights is None else sample.weights[found.positions]
    sizes = np.bincount(found.labels, weights, k).astype(np.float64)
    mean_error = found.error / sizes.sum()
    return Learned(
        found.centres,
        OnlineState(sizes, sizes * mean_error, 0),
        mean_error,
        found.descent.n_iter,
        found.n_batches,
        len(found.positions) == points.rows.n_rows,
        lambda _: label_all(points, exact_means(sample, found), found.descent),
    )


def best_start(
    init: Any, k: int, n_starts: int, X: Any, sampler: Sampler, batches: Batches
) -> Floats:
    size = batches.init_size or 3 * batches.size
    size = size if size >= k else 3 * k
    if n_starts == 1:
        return start_from(init, k, X, sampler.sample(size), sampler.random)
    judge, best, least = sampler.sample(size), None, math.inf
    for _ in range(n_starts):
        start = start_from(init, k, X, sampler.sample(size), sampler.random)
        labels = (codebook := codebook_for(judge.rows, start)).labels_of(judge.rows)
        error = weighted_sum(codebook.own_distances(judge.rows, labels), judge.weights)
        if error < least * (1 - LEAST_GAIN):
            best, least = start, error
    assert best is not None
    return best


def learn_from_batches(
    points: Points, sampler: Sampler, start: Floats, batches: Batches, will_finish: bool, task: Task
) -> Learned:
    """Sculley (2010). The sampler may hold only some of the points."""
    k, n_rows = len(start), sampler.points.rows.n_rows
    codebook = codebook_for(points.rows, start)
    updater = OnlineUpdater(codebook, OnlineState.blank(k), lambda: sampler.random)
    batches = batches._replace(size=min(batches.size, n_rows))
    most_steps, patience = batches.max_iter * n_rows // batches.size, batches.max_no_improvement
    if isinstance(patience, str):
        patience = _PATIENCE
        if will_finish:
            # The closing step on all the rows does better than more batches would.
            enough = math.ceil(max(n_rows / 3, _ENOUGH_ROWS * k) / batches.size)
            most_steps = min(most_steps, max(_ENOUGH_BATCHES, enough))
    n_steps, mean_error = 0, 0.0
    if sampler.total_weight:
        n_steps, mean_error = _run(updater, sampler, batches, most_steps, patience, task)
    return Learned(
        updater.codebook.centres,
        updater.state,
        mean_error,
        math.ceil(n_steps * batches.size / n_rows),
        n_steps,
        False,
        lambda centres: train(assigner_for(points), [centres], Lloyd(max_iter=1, tol=0)),
    )


def _run(
    updater: OnlineUpdater,
    sampler: Sampler,
    batches: Batches,
    most_steps: int,
    patience: int | None,
    task: Task,
) -> tuple[int, float]:
    """Returns the number of steps, and the smoothed error for each unit of weight."""
    rate = min(1, 2 * batches.size / (sampler.points.rows.n_rows + 1))
    smoothed, least, n_stalled, threshold = 0.0, math.inf, 0, -1.0
    for n_steps in range(1, most_steps + 1):
        updater.fade((1 - 1 / n_steps) ** _RECENCY)
        batch = task.subtask("batch")
        step = updater.learn(sampler.draw(batches.size), batches.reassignment_ratio)
        batch.end(lambda: sampler.points.metric.centre_attributes(updater.codebook.centres))
        error = float(step.error / step.weights.sum())
        # The first batch measures the seeding, not the centres learned.
        smoothed = error if n_steps <= 2 else smoothed + rate * (error - smoothed)
        if batches.verbose:
            print(f"Batch {n_steps}, mean error {error}, smoothed {smoothed}.")
        if task.is_called_off:
            break
        if n_steps == 1:
            if batches.tol > 0:
                variance = column_variance(updater.codebook.centres, step.weights, step.error)
                threshold = batches.tol * variance
            continue
        n_stalled = 0 if smoothed < least * (1 - LEAST_GAIN) else n_stalled + 1
        least = min(least, smoothed)
        if step.shift <= threshold or (patience is not None and n_stalled >= patience):
            break
    return n_steps, smoothed
