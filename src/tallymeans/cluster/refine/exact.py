"""Refinement whose descents are Lloyd's."""

import math

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import Task
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import copied, cut
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.assigner import cluster_weights
from tallymeans.cluster.assign.in_memory import InMemoryAssigner
from tallymeans.cluster.assign.plan import near_together
from tallymeans.cluster.lloyd import Lloyd, Solution, column_variance
from tallymeans.cluster.refine.proposal import NEIGHBOURS, Proposal, propose
from tallymeans.cluster.refine.rounds import Effort, refine
from tallymeans.cluster.update.sums import Step

_TRIAL_TOL = 1e-5
_HORIZON = 15  # a trial ends when this many more steps like its last would not save it
_COMPARED_CENTRES = 1024  # pair by pair

#: Clusters are faint if they explain less than this share of the variance, and one is idle if it
#: has less than this share of the mean weight.
_FAINT, _IDLE = 0.1, 0.02


def effort_for(refine: bool | str, best: Solution, weights: Floats | None, max_iter: int) -> Effort:
    """Among few rows, small gains only fit the sample's noise, so they are chased less."""
    if refine != "auto":
        return Effort(800, 5e-5, 10 * max_iter)
    labels, k, d = best.assignment.labels, *best.centres.shape
    effort = Effort(min(200, 3 + len(labels) / 600), max(5e-5, 2 / len(labels)), max_iter)
    sizes = cluster_weights(labels, weights, k)
    if (
        column_variance(best.centres, sizes, best.error) * d * sizes.sum() * (1 - _FAINT)
        > best.error
    ):
        return effort
    # Among faint clusters, as in text or noise, only an idle centre has much to gain elsewhere.
    has_idle = sizes.min() < _IDLE * sizes.mean()
    return effort._replace(patience=0, most_passes=max_iter if has_idle else 0)


def refine_exactly(
    assigner: InMemoryAssigner,
    best: Solution,
    lloyd: Lloyd,
    effort: Effort,
    random: RandomState,
    task: Task,
) -> None:
    """Improve `best` in place."""
    first, history = best.descent, best.descent.history[:]
    refine(_LloydRefiner(assigner, best, lloyd, random, task, history), effort)
    if best.descent is not first:
        # Trials stop at a looser tolerance than the user's.
        assigner.move_to(best.centres)
        best.become(Solution.of(assigner, lloyd.descend(assigner, task)))
        best.descent.history[:1], best.descent.n_iter = history, first.n_iter


class _LloydRefiner:
    proposal_cost = 4.0

    def __init__(
        self,
        assigner: InMemoryAssigner,
        best: Solution,
        lloyd: Lloyd,
        random: RandomState,
        task: Task,
        history: list[Floats],
    ) -> None:
        self._assigner, self._best, self._lloyd = assigner, best, lloyd
        self._random, self._task, self._history = random, task, history

    def propose(self, is_bold: bool) -> Proposal | None:
        points, centres = self._assigner.points, self._best.centres
        labels, sq_distances, error, n_filled = self._best.assignment
        if self._task.is_called_off or error == 0 or not 1 < n_filled == len(centres):
            return None
        near = neighbours(points.rows, centres)
        return propose(points, labels, sq_distances, centres, near, is_bold, self._random)

    def attempt(self, proposal: Proposal, most_passes: float) -> tuple[float, int]:
        assigner, best, centres = self._assigner, self._best, copied(self._best.centres)
        centres[proposal.changed] = proposal.centres
        assigner.move_to(centres)
        errors = [math.inf]

        def stop(step: Step) -> bool:
            is_hopeless = step.error - best.error > _HORIZON * (errors[-1] - step.error)
            errors.append(step.error)
            return is_hopeless or len(errors) > most_passes or step.relative_move <= _TRIAL_TOL

        descent, gain = self._lloyd.descend(assigner, self._task, stop), 0.0
        if errors[-1] < best.error and (found := Solution.of(assigner, descent)).beats(best):
            gain = 1 - found.error / best.error
            best.become(found)
            self._history += descent.history[1:]
        return gain, descent.n_iter


def neighbours(rows: Rows, centres: Floats) -> Labels:
    """Each centre's nearest few, itself among them. Many are compared only within near groups."""
    if (k := len(centres)) <= 1 + NEIGHBOURS:
        return np.arange(k, dtype=np.int32)[None].repeat(k, axis=0)
    n_groups = math.ceil(k / _COMPARED_CENTRES)
    size = math.ceil(k / n_groups)
    order = near_together(centres, np.arange(k, dtype=np.int32), size)
    found = np.empty((k, 1 + NEIGHBOURS), np.int32)
    for span in cut(range(k), size):
        group = order[span]
        codebook = codebook_for(rows, centres if n_groups == 1 else centres[group])
        nearest = codebook.nearest(codebook.as_rows(np.arange(len(group))), found.shape[1])[0]
        found[group] = group[nearest]
    return found
