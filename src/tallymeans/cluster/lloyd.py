"""Lloyd's iterations, and when to stop them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallymeans._base.progress import Task
from tallymeans._engine.steps import copied, in_steps
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.assign.assigner import Assigner, Assignment
from tallymeans.cluster.assign.codebook import Codebook, sq_norms
from tallymeans.cluster.update.sums import Step

#: A later run or move must beat the best by this share, so that rounding never decides.
LEAST_GAIN = 1e-9

_AUTO_TOL = 1e-4
_AUTO_CLUSTER_TOL = 1e-5


def column_variance(centres: Floats, weights: Floats, error: float) -> float:
    """The mean variance of the columns, from the variance within and between the clusters."""
    total = weights.sum()
    means = in_steps(centres, lambda j: np.einsum("i,ij->j", weights / total, centres[:, j]), 1)
    between = sq_norms(centres, np.concatenate(means)) @ weights
    return float((error + between) / total / centres.shape[1])


@dataclass
class LloydResult:
    """Where some iterations led. `history` has the centres before and after each, if kept."""

    n_iter: int
    stopped: bool
    history: list[Floats]


@dataclass
class Solution:
    centres: Floats
    assignment: Assignment
    descent: LloydResult

    @staticmethod
    def of(assigner: Assigner, descent: LloydResult) -> Solution:
        return Solution(copied(assigner.codebook.centres), assigner.assignment(), descent)

    @property
    def error(self) -> float:
        return self.assignment.error

    def become(self, other: Solution) -> None:
        """In place, so that no caller keeps the old rows' labels and distances alive."""
        vars(self).update(vars(other))

    def beats(self, other: Solution) -> bool:
        return self.error < other.error * (1 - LEAST_GAIN)


@dataclass
class Lloyd:
    """The iterations of one fit, under `KMeans`' parameters of these names."""

    max_iter: int = 300
    tol: float | str = "auto"
    atol: float = 0.0
    keep_history: bool = False
    verbose: bool = False
    _variance: float | None = None

    def descend(
        self, assigner: Assigner, task: Task, stop: Callable[[Step], bool] | None = None
    ) -> LloydResult:
        """Iterate from the assigner's centres until `stop`, which is convergence by default."""
        codebook = assigner.codebook
        history = [copied(codebook.centres)] if self.keep_history else []
        for n_iter in range(1, self.max_iter + 1):
            iteration, step = task.subtask("iteration"), assigner.advance()
            iteration.end(lambda: assigner.metric.centre_attributes(codebook.centres))
            if self.keep_history:
                history.append(copied(codebook.centres))
            if self.verbose:
                print(f"Iteration {n_iter}, inertia {step.error}.")
            stopped = stop(step) if stop else self._has_converged(codebook, step)
            if stopped or task.is_called_off:
                break
        return LloydResult(n_iter, stopped, history)

    def _has_converged(self, codebook: Codebook, step: Step) -> bool:
        if math.sqrt(step.shift) <= self.atol:
            return True
        if not isinstance(tol := self.tol, str):
            tol = float(tol)
        # One outlier can inflate the data's variance at will, but only one cluster's.
        elif self.atol == 0 and step.relative_move <= _AUTO_CLUSTER_TOL:
            tol = _AUTO_TOL
        else:
            return False
        if tol and self._variance is None:
            self._variance = column_variance(codebook.centres, step.weights, step.error)
        return step.shift <= tol * (self._variance or 0)
