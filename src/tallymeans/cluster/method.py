"""From the settings and the shape of a problem to the way in which its centres are found."""

import contextlib
import functools
import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import SILENT, Task
from tallymeans._engine.config import with_settings_fixed
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.search import SHORTLIST
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.assigner import Assignment, cluster_weights
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.lloyd import Lloyd, LloydResult, Solution
from tallymeans.cluster.metric import Points
from tallymeans.cluster.samples import AMPLE_ROWS, compacted, draw_sample, n_counted, sample_size
from tallymeans.cluster.search.rows import TooFineError
from tallymeans.cluster.search.schedule import Found, Thoroughness, search
from tallymeans.cluster.seeding.starts import start_from
from tallymeans.cluster.trainer import train
from tallymeans.cluster.update.sums import DenseSums

#: With up to this many, bounds make Lloyd's iterations so cheap that the search only starts them.
_FEW_COLUMNS = 4
_LEAST_WORK = 4e7  # in one pass, to repay the search's many small steps


@dataclass
class Method:
    """`KMeans`' parameters of these names. `n_starts` is `n_init` as a number."""

    k: int
    init: Any = "auto"
    n_starts: int = 1
    lloyd: Lloyd = field(default_factory=Lloyd)
    refine: bool | str = "auto"
    max_samples: float | None = None

    @property
    def is_free(self) -> bool:
        """Whether the user has left the way open, and not asked for Lloyd's from some start."""
        return isinstance(self.init, str) and self.init == "auto" and bool(self.refine)


@with_settings_fixed
def find_centres(
    points: Points, method: Method, random: RandomState, task: Task = SILENT, X: Any = None
) -> Solution:
    """X is what the user gave, for a callable `init`."""
    n_rows = sample_size(method.max_samples, n_counted(points), method.k)
    sample = draw_sample(points, n_rows, random)
    is_wide = points.rows.n_columns > _FEW_COLUMNS
    is_searched = method.is_free and is_wide and suits_search(sample, method.k)
    # The search's passes cost less than Lloyd's, so it is given more rows.
    enough = AMPLE_ROWS * method.k * (5 if is_searched else 1)
    if is_searched and n_rows <= 2 * enough:
        with contextlib.suppress(TooFineError):
            starts = (n for n in range(method.n_starts) if not (n and task.is_called_off))
            runs = (_search(points, sample, method, random, task) for _ in starts)
            return functools.reduce(lambda best, run: run if run.beats(best) else best, runs)
    learned_from = points if sample is points else compacted(sample)
    if method.is_free and n_rows > 2 * enough:
        best = _descend_in_two_stages(learned_from, enough, method, random, task)
    else:
        best = _descend(learned_from, method, random, task, X)
    return best if sample is points else label_all(points, best.centres, best.descent)


def suits_search(points: Points, k: int) -> bool:
    """Lloyd's iterations are quicker on small problems, and among few columns and centres."""
    n_rows, d = n_counted(points), points.rows.n_columns
    return (
        not isinstance(points.rows, SparseRows)
        and SHORTLIST <= k <= n_rows / 2 < 2**30
        and (d >= 16 or k * d * d >= 4096)
        and n_rows * k * (d + 16) >= _LEAST_WORK
    )


def _descend(points: Points, method: Method, random: RandomState, task: Task, X: Any) -> Solution:
    def start() -> Floats:
        is_narrow = points.rows.n_columns <= _FEW_COLUMNS
        if method.is_free and is_narrow and suits_search(points, method.k):
            with contextlib.suppress(TooFineError):
                quick = Thoroughness(is_quick=True)
                return search(points, method.k, Lloyd(), quick, random, SILENT).centres
        return start_from(method.init, method.k, X, points, random)

    starts, is_given = (start() for _ in range(method.n_starts)), not isinstance(method.init, str)
    return train(
        assigner_for(points), starts, method.lloyd, method.refine, random, task, is_given=is_given
    )


def _descend_in_two_stages(
    points: Points, size: int, method: Method, random: RandomState, task: Task
) -> Solution:
    """Explore on a sample. All the rows then get only the rounds that are sure to pay."""
    exploring = replace(method, lloyd=replace(method.lloyd), max_samples=None)
    first = find_centres(compacted(draw_sample(points, size, random)), exploring, random, task)
    if task.is_called_off:
        return label_all(points, first.centres, first.descent)
    lloyd, patience = method.lloyd, 0 if method.refine == "auto" else math.inf
    starts = [first.centres]
    best = train(
        assigner_for(points), starts, lloyd, method.refine, random, task, patience=patience
    )
    best.descent.history[:1] = first.descent.history
    return best


def _search(
    points: Points, sample: Points, method: Method, random: RandomState, task: Task
) -> Solution:
    lloyd, searching = method.lloyd, task.subtask("search", None)
    try:
        found = search(sample, method.k, lloyd, Thoroughness(method.refine), random, searching)
    except TooFineError:
        searching.end()
        raise
    centres, descent = exact_means(sample, found), found.descent
    searching.end(partial(points.metric.centre_attributes, centres))
    descent.history[-1:] = [centres] * lloyd.keep_history
    # A tolerance that the user gave is for Lloyd's iterations to meet.
    n_left = 0 if task.is_called_off else lloyd.max_iter - descent.n_iter
    if n_left and (lloyd.atol or not isinstance(lloyd.tol, str)):
        learned_from = points if sample is points else compacted(sample)
        last = train(
            assigner_for(learned_from), [centres], replace(lloyd, max_iter=n_left), task=task
        )
        last.descent.n_iter += descent.n_iter
        last.descent.history[:1] = descent.history
        if sample is points:
            return last
        centres, descent = last.centres, last.descent
    return label_all(points, centres, descent)


def exact_means(points: Points, found: Found) -> Floats:
    """Of the clusters that a search found, from the rows as they are."""
    (rows, weights, metric), k = points, len(found.centres)
    labels = np.zeros(rows.n_rows, np.int32)
    labels[found.positions] = found.labels
    if len(found.positions) < n_counted(points):
        # A search that was called off has not seen the other rows.
        (seen := np.zeros(rows.n_rows))[found.positions] = 1
        weights = seen if weights is None else seen * weights
    sums = DenseSums(LabelledRows(rows, labels, k, weights), found.centres.copy())
    sums.add_all()
    return sums.exact_means(found.centres, metric.style).centres


def label_all(points: Points, centres: Floats, descent: LloydResult) -> Solution:
    """Give every row its nearest centre. A centre that gets none moves, as in Lloyd's descent."""
    rows, weights, _ = points
    labels = (codebook := codebook_for(rows, centres)).labels_of(rows)
    if cluster_weights(labels, weights, len(centres)).all():
        sq_distances = codebook.own_distances(rows, labels)
        error = weighted_sum(sq_distances, weights)
        return Solution(centres, Assignment(labels, sq_distances, error, len(centres)), descent)
    del codebook
    (assigner := assigner_for(points)(centres)).settle()
    best = Solution.of(assigner, descent)
    descent.history += [best.centres] * bool(descent.history)
    return best
