"""The K-means trainer: descend from each start, keep the best, and refine it."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import SILENT, Task
from tallymeans._engine.config import with_settings_fixed
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.assign.assigner import Assigner
from tallymeans.cluster.assign.in_memory import InMemoryAssigner
from tallymeans.cluster.lloyd import Lloyd, Solution
from tallymeans.cluster.refine.exact import effort_for, refine_exactly


@with_settings_fixed
def train(
    assigner_at: Callable[[Floats], Assigner],
    starts: Iterable[Floats],
    lloyd: Lloyd,
    refine: bool | str = False,
    random: RandomState | None = None,
    task: Task = SILENT,
    *,
    is_given: bool = False,
    patience: float = math.inf,
) -> Solution:
    """`refine` is as in `KMeans`. It needs `random`, and an assigner whose rows are in memory.

    `is_given` says that the starts are the user's own. "auto" then takes Lloyd's steps alone.
    `patience` caps that of the refinement.
    """
    best = assigner = None
    for start in starts:
        descent, assigner = task.subtask("descent", lloyd.max_iter), None  # frees the last bounds
        assigner = assigner_at(start)
        _equate_rounded_copies(assigner, start)
        assigner.settle()
        latest = Solution.of(assigner, lloyd.descend(assigner, descent))
        descent.end(partial(assigner.metric.centre_attributes, latest.centres))
        if lloyd.keep_history and is_given:
            # As it was before any empty cluster was refilled.
            latest.descent.history[0] = start
        if best is None or latest.beats(best):
            best = latest
        if task.is_called_off:
            return best
    assert best is not None
    if not (best.descent.stopped and not is_given if refine == "auto" else refine):
        return best
    assert isinstance(assigner, InMemoryAssigner)
    assert random is not None
    effort = effort_for(refine, best, assigner.points.weights, lloyd.max_iter)
    effort = effort._replace(patience=min(effort.patience, patience))
    refining = task.subtask("refinement", int(effort.most_passes) + lloyd.max_iter)
    refine_exactly(assigner, best, lloyd, effort, random, refining)
    refining.end(partial(assigner.metric.centre_attributes, best.centres))
    return best


def _equate_rounded_copies(assigner: Assigner, centres: Floats) -> None:
    """Multiples of one row differ by rounding at unit length, yet make one cluster."""
    if not (resolution := assigner.metric.resolution(centres.shape[1])):
        return
    axis = np.cos(np.arange(centres.shape[1])) / math.sqrt(centres.shape[1])
    positions = np.einsum("ij,j->i", centres, axis)
    order = positions.argsort(kind="stable")
    is_changed = False
    for pair in np.flatnonzero(np.diff(positions[order]) ** 2 <= resolution):
        first, second = centres[order[pair]], centres[order[pair + 1]]
        if ((first - second) ** 2).sum() <= resolution:
            second[:] = first
            is_changed = True
    if is_changed:
        assigner.place(centres)
