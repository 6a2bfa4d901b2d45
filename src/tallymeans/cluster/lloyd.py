"""Lloyd's iterations, and when to stop them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallymeans._base.progress import Task
from tallymeans._engine.rows import copied, in_steps
from tallymeans._kernels.arguments import Floats, Labels
from tallymeans.cluster.codebook import sq_norms, weighted_sum
from tallymeans.cluster.partition import Partition, Step, centre_attributes

#: A later run or move must beat the best by this share, so that rounding never decides.
LEAST_GAIN = 1e-9

_AUTO_TOL = 1e-4
_AUTO_CLUSTER_TOL = 1e-5


def column_variance(centres: Floats, step: Step) -> float:
    """The mean variance of the columns, from the variance within and between the clusters."""
    weights, error, total = step.weights, step.error, step.weights.sum()
    means = in_steps(centres, lambda j: np.einsum("i,ij->j", weights / total, centres[:, j]), 1)
    between = sq_norms(centres, np.concatenate(means)) @ weights
    return float((error + between) / total / centres.shape[1])


class Convergence:
    """Says whether a step was small enough to be the last."""

    def __init__(self, tol: float | str, atol: float) -> None:
        self._is_auto = tol == "auto" and atol == 0
        self._tol = _AUTO_TOL if self._is_auto else 0.0 if tol == "auto" else float(tol)
        self._atol = atol
        self._variance: float | None = None

    def __call__(self, partition: Partition, step: Step) -> bool:
        if step.shift**0.5 <= self._atol:
            return True
        # One outlier can inflate the data's variance at will, but only one cluster's.
        if self._tol == 0 or (self._is_auto and step.relative_move > _AUTO_CLUSTER_TOL):
            return False
        if self._variance is None:
            self._variance = column_variance(partition.codebook.centres, step)
        return step.shift <= self._tol * self._variance


@dataclass
class Descent:
    """Where some iterations led. `history` has the centres before and after each, if kept."""

    n_iter: int
    stopped: bool
    last_step: Step
    history: list[Floats]


@dataclass
class Solution:
    centres: Floats
    labels: Labels
    squares: Floats
    inertia: float
    descent: Descent

    @staticmethod
    def of(partition: Partition, descent: Descent) -> "Solution":
        squares = partition.own_distances()
        inertia = weighted_sum(squares, partition.points.weights)
        centres = copied(partition.codebook.centres)
        return Solution(centres, partition.labels.copy(), squares, inertia, descent)

    def become(self, other: "Solution") -> None:
        """In place, so that no caller keeps the old rows' labels and distances alive."""
        vars(self).update(vars(other))

    def beats(self, other: "Solution") -> bool:
        return self.inertia < other.inertia * (1 - LEAST_GAIN)


@dataclass(frozen=True)
class Lloyd:
    convergence: Convergence
    max_iter: int
    keep_history: bool
    verbose: bool

    def descend(
        self,
        partition: Partition,
        task: Task,
        stop: Callable[[Partition, Step], bool] | None = None,
    ) -> Descent:
        """Iterate from the partition's centres until `stop`, which is convergence by default."""
        stop, history = stop or self.convergence, self.snapshot(partition)
        for n_iter in range(1, self.max_iter + 1):
            iteration, step = task.subtask("iteration"), partition.advance()
            iteration.end(lambda: centre_attributes(partition.codebook.centres, partition.points))
            history += self.snapshot(partition)
            if self.verbose:
                print(f"Iteration {n_iter}, inertia {step.error}.")
            if (stopped := stop(partition, step)) or task.is_called_off:
                break
        return Descent(n_iter, stopped, step, history)

    def snapshot(self, partition: Partition) -> list[Floats]:
        return [copied(partition.codebook.centres)] if self.keep_history else []
