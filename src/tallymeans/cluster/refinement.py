"""Escaping local optima: move the least useful centres to where the error is largest.

The idea is that of breathing k-means (Fritzke, 2020) and random swap (Fränti, 2018). Here a move
merges two neighbouring clusters and splits a third; Lloyd's iterations then judge it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tallymeans._base.progress import Task
from tallymeans._engine.config import kernels
from tallymeans._engine.steps import copied
from tallymeans._kernels.arrays import Floats, Positions
from tallymeans.cluster.assign.in_memory import InMemoryAssigner
from tallymeans.cluster.lloyd import Lloyd, LloydResult, Solution
from tallymeans.cluster.metric import Points
from tallymeans.cluster.update.sums import Step

_NEIGHBOURS = 6
#: Of the way to a row of the cluster, on either side of its centre. In many dimensions, a longer
#: step would leave both halves farther from the rows than their neighbours are.
SPLIT_REACH = 0.01
_TRIAL_TOL = 1e-5
_TRIAL_COST = 2  # iterations' worth of work to set one up
_FAILURE_COST = 1.3  # how much less promising a failure makes the clusters in it
_IDLE = 0.3  # a centre that is worth less than this share of the average one


class Effort(NamedTuple):
    """How hard to look. Work is counted in Lloyd's iterations."""

    least_promise: float  # a cluster's error over a merge's cost, for the move to be tried
    least_worth: float  # of all merges' costs, over the inertia; below it only idle centres move
    patience: int  # iterations that may go by without a gain that repays them
    least_rate: float  # the share of the inertia that makes an iteration worth its time
    cap: int  # times max_iter, in all
    horizon: int  # a trial ends when this many more steps like its last would not save it


FULL = Effort(least_promise=0, least_worth=0, patience=800, least_rate=5e-5, cap=10, horizon=30)


def auto_effort(n_rows: int) -> Effort:
    """Among few rows, small gains only fit the sample's noise, so they are chased less."""
    return Effort(
        least_promise=0.5,
        least_worth=0.1,
        patience=min(26, max(4, round(math.sqrt(n_rows) / 6))),
        least_rate=max(5e-5, 2 / n_rows),
        cap=1,
        horizon=5,
    )


def split_share(points: Points) -> float:
    """A cautious guess at the share of a cluster's error that splitting it removes."""
    return 0.5 / math.sqrt(points.rows.n_columns)


class Move(NamedTuple):
    freed: int
    absorber: int
    split: int


class _Survey:
    """The cheapest merges and the costliest clusters of a solution."""

    def __init__(self, assigner: InMemoryAssigner, best: Solution, least_worth: float) -> None:
        codebook, step = assigner.codebook, best.descent.last_step
        k, self.weights, self.errors = codebook.n_centres, step.weights, step.errors
        near, sq_distances = codebook.nearest(
            codebook.as_rows(np.arange(k)), min(k, 1 + _NEIGHBOURS)
        )
        own, theirs = self.weights[:, None], self.weights[near]
        # Ward's formula: what merging two clusters adds to the inertia.
        costs = np.where(
            near == np.arange(k)[:, None], np.inf, own / (own + theirs) * theirs * sq_distances
        )
        # Rounded, so that ties fall alike on every backend.
        costs, errors = ((values / best.error).astype("f4") for values in (costs, self.errors))
        self.costs, self.gains = costs.min(axis=1).tolist(), errors.tolist()
        self.partners = near[np.arange(k), costs.argmin(axis=1)].tolist()
        self.merges = list(range(k))
        if (worth := sum(self.costs)) < least_worth:
            self.merges = [c for c in self.merges if self.costs[c] < _IDLE * worth / k]

    def moves(self, most: int, least_promise: float) -> list[Move]:
        """The most promising moves that share no cluster."""
        costs, gains = self.costs, self.gains
        merges = sorted(self.merges, key=costs.__getitem__)
        moves: list[Move] = []
        used: set[int] = set()
        for split in sorted(range(len(gains)), key=gains.__getitem__, reverse=True):
            if split in used:
                continue
            used.add(split)
            free = (c for c in merges if c not in used and self.partners[c] not in used)
            if (freed := next(free, None)) is None:
                used.remove(split)
                continue
            if not gains[split] > least_promise * costs[freed]:
                break
            moves.append(Move(freed, self.partners[freed], split))
            used.update(moves[-1])
            if len(moves) == most:
                break
        return moves

    def note_failure(self, move: Move) -> None:
        self.costs[move.freed] *= _FAILURE_COST
        self.costs[move.absorber] *= _FAILURE_COST
        self.gains[move.split] /= _FAILURE_COST


def refine(
    assigner: InMemoryAssigner,
    best: Solution,
    lloyd: Lloyd,
    effort: Effort,
    random: RandomState,
    task: Task,
) -> Solution:
    """Improve `best` in place, at whose centres the assigner must be."""
    first, k = best.descent, len(best.centres)
    if k < 3 or assigner.is_saturated or best.error == 0:
        return best
    survey, history = _Survey(assigner, best, effort.least_worth), list(best.descent.history)
    most, patience, budget = max(1, k // 8), float(effort.patience), effort.cap * lloyd.max_iter
    while budget > 0:
        # Out of patience, it still tries the moves whose split alone should repay the merge.
        promise = effort.least_promise if patience > 0 else 1 / split_share(assigner.points)
        if not (moves := survey.moves(most, promise)):
            break
        assigner.move_to(_after_moves(assigner.points, best, survey.weights, moves, random))
        trial = _Trial(best.error, effort.horizon, budget)
        descent = lloyd.descend(assigner, task, trial)
        budget = 0 if task.is_called_off else budget - descent.n_iter
        patience -= descent.n_iter + _TRIAL_COST
        if trial.inertia < best.error and (gain := _keep_if_better(best, assigner, descent)):
            patience = min(effort.patience, patience + gain / effort.least_rate)
            history += descent.history
            if assigner.is_saturated or best.error == 0:
                break
            survey = _Survey(assigner, best, effort.least_worth)
        elif len(moves) > 1:
            most = len(moves) // 2
        else:
            survey.note_failure(moves[0])
    if best.descent is first:
        return best
    # Trials stop at a looser tolerance than the user's.
    assigner.move_to(best.centres)
    best.become(Solution.of(assigner, lloyd.descend(assigner, task)))
    best.descent.history[:1], best.descent.n_iter = history, first.n_iter
    return best


def _keep_if_better(best: Solution, assigner: InMemoryAssigner, descent: LloydResult) -> float:
    """Returns the share of the inertia that was gained."""
    if not (found := Solution.of(assigner, descent)).beats(best):
        return 0.0
    gain = 1 - found.error / best.error
    best.become(found)
    return gain


class _Trial:
    """Ends a descent that has settled, or that is not going to beat the best."""

    def __init__(self, best_inertia: float, horizon: int, budget: int) -> None:
        self._to_beat, self._horizon, self._budget = best_inertia, horizon, budget
        self.inertia = np.inf

    def __call__(self, step: Step) -> bool:
        before, self.inertia = self.inertia, step.error
        self._budget -= 1
        hopeless = self.inertia - self._to_beat > self._horizon * (before - self.inertia)
        return hopeless or self._budget == 0 or step.relative_move <= _TRIAL_TOL


def _after_moves(
    points: Points, best: Solution, weights: Floats, moves: list[Move], random: RandomState
) -> Floats:
    freed, absorber, split = np.array(moves).T
    centres = copied(best.centres)
    share = (weights[freed] / (weights[freed] + weights[absorber]))[:, None]
    merged = centres[absorber] + share * (centres[freed] - centres[absorber])
    towards = points.rows.take(_far_members(points, best, split, random)).to_array()
    reach = SPLIT_REACH * (towards - centres[split])
    # Opposite unit centres can merge into nothing.
    merged = np.where(merged.any(axis=1, keepdims=True), merged, centres[absorber])
    moved = np.concatenate([merged, centres[split] + reach, centres[split] - reach])
    centres[np.concatenate([absorber, freed, split])] = points.metric.centres(moved)
    return centres


def _far_members(
    points: Points, best: Solution, clusters: Positions, random: RandomState
) -> Positions:
    """A row of each cluster, drawn by its share of the error."""
    fractions, members = np.full(len(best.centres), np.nan), np.zeros(len(best.centres), np.int64)
    fractions[clusters] = random.random_sample(len(clusters))
    kernels.draw.draw_members(
        best.assignment.labels, best.assignment.sq_distances, points.weights, fractions, members
    )
    return members[clusters]
