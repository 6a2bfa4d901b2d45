"""Supervised bins for a column of numbers, and whether they beat a Gaussian on held-out rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, xlogy

from tallymeans._kernels.arrays import Array, Floats

_FOLDS = 5
_MOST_CELLS = 2**18
#: One held-out row cannot count against a model by more than this log-likelihood.
_WORST_ROW = math.log(1e-9)


class Histogram(NamedTuple):
    """A column's sorted values, grouped if they are many, with each group's weight by class.

    It is the same for any order of the rows, and for weights as for repeats.
    """

    lowest: Floats
    middle: Floats
    highest: Floats
    weights: Floats

    @staticmethod
    def of(values: Floats, labels: Array, weights: Floats) -> "Histogram":
        distinct, position = np.unique(values, return_inverse=True)
        labels = np.unique(labels, return_inverse=True)[1]
        k, heft = int(labels.max()) + 1, np.bincount(position, weights)
        most_groups = max(2, _MOST_CELLS // k)
        group = np.arange(len(distinct)) * min(most_groups, len(distinct)) // len(distinct)
        firsts = np.flatnonzero(np.diff(group, prepend=-1))
        lowest, highest = distinct[firsts], distinct[np.r_[firsts[1:], len(distinct)] - 1]
        offsets = np.bincount(group, heft * (distinct - lowest[group])) / np.bincount(group, heft)
        table = np.bincount(group[position] * k + labels, weights, len(firsts) * k)
        return Histogram(lowest, lowest + offsets, highest, table.reshape(-1, k).astype(np.float64))

    def cuts(self, decimals: int = 400) -> list[float]:
        """The MDL cuts, each a short number near the middle of its gap."""
        return [
            _short_middle(float(self.highest[start - 1]), float(self.lowest[start]), decimals)
            for start in _mdl_starts(self.weights)[1:]
        ]

    def held_out_likelihoods(self) -> tuple[float, float]:
        """The mean log-likelihood of a held-out row's class: with a Gaussian, and with bins."""
        gaussian, binned = self._held_out(self._gaussian, self._binned)
        return gaussian, binned

    def held_out_as_categories(self) -> float:
        return self._held_out(self._categorical)[0]

    def _held_out(self, *models: Callable[[Floats], Floats]) -> list[float]:
        totals = np.zeros(len(models))
        for held_out in self._folds():
            kept = np.maximum(self.weights - held_out, 0)
            if not (held_out.any() and kept.any()):
                continue
            log_prior = np.log(kept.sum(axis=0) + 1e-9 * kept.sum())
            for number, model in enumerate(models):
                posteriors = np.maximum(log_softmax(model(kept) + log_prior, axis=1), _WORST_ROW)
                totals[number] += (held_out * posteriors).sum()
        return (totals / self.weights.sum()).tolist()

    def _folds(self) -> list[Floats]:
        """Deal out each cell's weight a unit at a time, starting from a fixed random fold."""
        starts = np.random.default_rng(0).integers(_FOLDS, size=self.weights.shape)
        rounds, rests = np.divmod([starts, starts + self.weights], _FOLDS)
        dealt = (rounds + np.clip(rests - fold, 0, 1) for fold in range(_FOLDS))
        return [np.maximum(after - before, 0) for before, after in dealt]

    def _gaussian(self, weights: Floats) -> Floats:
        """Scores as `GaussianNB` gives them by default."""
        x = (self.middle - self.middle[0])[:, None]
        x = x / (x[-1] or 1)
        is_seen, by_value = weights > 0, weights.sum(axis=1, keepdims=True)
        spread = _moments(x, by_value)[1]
        if np.count_nonzero(by_value) < 2 or not spread > 0:
            return np.zeros(weights.shape)
        mean, variance = _moments(x, weights)
        stand_in = spread / np.where(is_seen.any(axis=0), weights.sum(axis=0), 1)
        variance = np.where(is_seen.sum(axis=0) > 1, variance, stand_in) + 1e-9 * spread
        return -0.5 * ((x - mean) ** 2 / variance + np.log(variance))

    def _categorical(self, weights: Floats) -> Floats:
        is_seen = weights.any(axis=1, keepdims=True)
        return np.log((weights + 1) / (weights.sum(axis=0) + is_seen.sum())) * is_seen

    def _binned(self, weights: Floats) -> Floats:
        seen = np.flatnonzero(weights.any(axis=1))
        starts = _mdl_starts(weights[seen])
        counts = np.add.reduceat(weights[seen], starts) + 1
        cuts = self.middle[seen[starts[1:] - 1]] / 2 + self.middle[seen[starts[1:]]] / 2
        return np.log(counts / counts.sum(axis=0))[np.searchsorted(cuts, self.middle)]


def _moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    fractions = weights / np.maximum(weights.sum(axis=0), 1e-300)
    mean = (fractions * x).sum(axis=0)
    return mean, (fractions * (x - mean) ** 2).sum(axis=0)


def _information(weights: Floats) -> Floats:
    """The entropy of the classes along the last axis, times their weight."""
    total = weights.sum(axis=-1)
    return xlogy(total, total) - xlogy(weights, weights).sum(axis=-1)


def _mdl_starts(weights: Floats) -> Array:
    """Where each bin starts. A cut stays if it shortens the labels' description, itself included.

    The rule is Fayyad and Irani's (1993).
    """
    starts, pending = [0], [(0, len(weights))]
    while pending:
        first, stop = pending.pop()
        running = np.cumsum(weights[first:stop], axis=0)
        whole, left, total = running[-1], running[:-1], running[-1].sum()
        if stop - first < 2 or total <= 1 or np.count_nonzero(whole) < 2:
            continue
        right = np.cumsum(weights[stop - 1 : first : -1], axis=0)[::-1]
        remaining = _information(left) + _information(right)
        best = int(np.argmax(remaining <= remaining.min() * (1 + 1e-9)))
        sides = np.array([whole, left[best], right[best]])
        n_classes, information = np.count_nonzero(sides, axis=1), _information(sides)
        tables = n_classes * information / sides.sum(axis=1)
        price = math.log(total - 1) + math.log(3 ** int(n_classes[0]) - 2)
        if information[0] - remaining[best] > price - (tables[0] - tables[1] - tables[2]):
            starts.append(first + best + 1)
            pending += [(first, starts[-1]), (starts[-1], stop)]
    return np.sort(starts)


def _short_middle(low: float, high: float, most_decimals: int) -> float:
    middle, diff = low / 2 + high / 2, high / 2 - low / 2
    rounded = round(middle, min(most_decimals, 2 - math.floor(math.log10(diff or 5e-324))))
    return rounded if low <= rounded < high else low
