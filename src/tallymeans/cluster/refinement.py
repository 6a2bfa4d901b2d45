"""Escaping local optima: move the least useful centres to where the error is largest.

The idea is that of breathing k-means (Fritzke, 2020) and random swap (Fränti, 2018). Here a move
merges two neighbouring clusters and splits a third; Lloyd's iterations then judge it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import Task
from tallymeans._kernels.arguments import Floats, Positions
from tallymeans.cluster.codebook import styled
from tallymeans.cluster.lloyd import Descent, Lloyd, Solution, relative_move
from tallymeans.cluster.partition import Partition, Points, Step

_NEIGHBOURS = 6
#: Of the way to a row of the cluster, on either side of its centre. In many dimensions, a longer
#: step would leave both halves farther from the rows than their neighbours are.
SPLIT_REACH = 0.01
_TRIAL_TOL = 1e-5
_TRIAL_COST = 2  # iterations' worth of work to set one up
_LEAST_RATE = 5e-5  # the share of the inertia that makes an iteration worth its time
_IDLE = 0.3  # a centre that is worth less than this share of the average one


class Effort(NamedTuple):
    """How hard to look. Work is counted in Lloyd's iterations."""

    least_promise: float  # a cluster's error over a merge's cost, for the move to be tried
    least_worth: float  # of all merges' costs, over the inertia; below it only idle centres move
    patience: int  # iterations that may go by without a gain that repays them
    cap: int  # times max_iter, in all
    horizon: int  # a trial ends when this many more steps like its last would not save it


AUTO = Effort(least_promise=0.5, least_worth=0.1, patience=26, cap=1, horizon=5)
FULL = Effort(least_promise=0.0, least_worth=0.0, patience=800, cap=10, horizon=30)


class Move(NamedTuple):
    freed: int
    absorber: int
    split: int


class _Survey:
    """The cheapest merges and the costliest clusters of a solution."""

    def __init__(self, partition: Partition, best: Solution) -> None:
        codebook, step = partition.codebook, best.descent.last_step
        k, self.weights, self.errors = codebook.n_centres, step.weights, step.errors
        near, squares = codebook.nearest(codebook.as_rows(), min(k, 1 + _NEIGHBOURS))
        own, theirs = self.weights[:, None], self.weights[near]
        # Ward's formula: what merging two clusters adds to the inertia.
        costs = np.where(
            near == np.arange(k)[:, None], np.inf, own / (own + theirs) * theirs * squares
        )
        # Rounded, so that ties fall alike on every backend.
        costs, errors = ((values / best.inertia).astype("f4") for values in (costs, self.errors))
        self.costs, self.gains = costs.min(axis=1).tolist(), errors.tolist()
        self.partners = near[np.arange(k), costs.argmin(axis=1)].tolist()
        self.failures = np.zeros((2, k))

    def moves(self, most: int, effort: Effort) -> list[Move]:
        """The most promising moves that share no cluster. Failure makes a cluster less so."""
        costs = self.costs * 1.3 ** self.failures[0]
        gains = self.gains / 1.3 ** self.failures[1]
        merges = np.argsort(costs, kind="stable").tolist()
        if (worth := sum(self.costs)) < effort.least_worth:
            merges = [c for c in merges if self.costs[c] < _IDLE * worth / len(costs)]
        moves: list[Move] = []
        used: set[int] = set()
        for split in np.argsort(-gains, kind="stable").tolist():
            if split in used:
                continue
            used.add(split)
            free = (c for c in merges if c not in used and self.partners[c] not in used)
            if (freed := next(free, None)) is None:
                used.remove(split)
                continue
            if not gains[split] > effort.least_promise * costs[freed]:
                break
            moves.append(Move(freed, self.partners[freed], split))
            used.update(moves[-1])
            if len(moves) == most:
                break
        return moves

    def note_failure(self, move: Move) -> None:
        self.failures[0, [move.freed, move.absorber]] += 1
        self.failures[1, move.split] += 1


def refine(
    partition: Partition,
    best: Solution,
    lloyd: Lloyd,
    effort: Effort,
    random: RandomState,
    task: Task,
) -> Solution:
    """Improve `best` in place, at whose centres the partition must be."""
    first, k = best.descent, len(best.centres)
    if k < 3 or partition.is_saturated or best.inertia == 0:
        return best
    survey, history = _Survey(partition, best), list(best.descent.history)
    most, patience, budget = max(1, k // 8), float(effort.patience), effort.cap * lloyd.max_iter
    while patience > 0 and budget > 0 and (moves := survey.moves(most, effort)):
        partition.move_to(_after_moves(partition.points, best, survey.weights, moves, random))
        trial = _Trial(best.inertia, effort.horizon, budget)
        descent = lloyd.descend(partition, task, trial)
        budget = 0 if task.is_called_off else budget - descent.n_iter
        patience -= descent.n_iter + _TRIAL_COST
        if trial.inertia < best.inertia and (gain := _keep_if_better(best, partition, descent)):
            patience = min(effort.patience, patience + gain / _LEAST_RATE)
            history += descent.history
            if partition.is_saturated or best.inertia == 0:
                break
            survey = _Survey(partition, best)
        elif len(moves) > 1:
            most = len(moves) // 2
        else:
            survey.note_failure(moves[0])
    if best.descent is first:
        return best
    # Trials stop at a looser tolerance than the user's.
    partition.move_to(best.centres)
    best.become(Solution.of(partition, lloyd.descend(partition, task)))
    best.descent.history[:1], best.descent.n_iter = history, first.n_iter
    return best


def _keep_if_better(best: Solution, partition: Partition, descent: Descent) -> float:
    """Returns the share of the inertia that was gained."""
    if not (found := Solution.of(partition, descent)).beats(best):
        return 0.0
    gain = 1 - found.inertia / best.inertia
    best.become(found)
    return gain


class _Trial:
    """Ends a descent that has settled, or that is not going to beat the best."""

    def __init__(self, best_inertia: float, horizon: int, budget: int) -> None:
        self._to_beat, self._horizon, self._budget = best_inertia, horizon, budget
        self.inertia = np.inf

    def __call__(self, partition: Partition, step: Step) -> bool:
        before, self.inertia = self.inertia, float(step.errors.sum())
        self._budget -= 1
        hopeless = self.inertia - self._to_beat > self._horizon * (before - self.inertia)
        return hopeless or self._budget == 0 or relative_move(step) <= _TRIAL_TOL


def _after_moves(
    points: Points, best: Solution, weights: Floats, moves: list[Move], random: RandomState
) -> Floats:
    freed, absorber, split = np.array(moves).T
    centres = best.centres.copy(order="K")
    share = (weights[freed] / (weights[freed] + weights[absorber]))[:, None]
    merged = centres[absorber] + share * (centres[freed] - centres[absorber])
    towards = points.rows.take(_far_members(points, best, split, random)).to_array()
    reach = SPLIT_REACH * (towards - centres[split])
    # Opposite unit centres can merge into nothing.
    merged = np.where(merged.any(axis=1, keepdims=True), merged, centres[absorber])
    moved = np.concatenate([merged, centres[split] + reach, centres[split] - reach])
    centres[np.concatenate([absorber, freed, split])] = styled(moved, points.style)
    return centres


def _far_members(
    points: Points, best: Solution, clusters: Positions, random: RandomState
) -> Positions:
    """A row of each cluster, drawn by its share of the error."""
    chosen = np.zeros(len(best.centres), bool)
    chosen[clusters] = True
    members = np.flatnonzero(chosen[best.labels])
    labels, drawn = best.labels[members], []
    for cluster, share in zip(clusters, random.random_sample(len(clusters)), strict=True):
        rows = members[labels == cluster]
        errors = best.squares[rows] * (1 if points.weights is None else points.weights[rows])
        running = np.cumsum(errors)
        drawn.append(rows[np.searchsorted(running, share * running[-1])])
    return np.array(drawn)
