"""Supervised bins for a column of numbers, and whether they beat a Gaussian on held-out rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._kernels.arrays import Array, Floats

_FOLDS = 5
_MOST_CELLS = 2**17
#: One held-out row cannot count against a model by more than this log-likelihood.
_WORST_ROW = math.log(1e-9)


class Histogram(NamedTuple):
    """A column's sorted values, grouped if they are many, with each group's weight by class.

    It is the same for any order of the rows, and for weights as for repeats.
    """

    lowest: Floats
    middle: Floats
    highest: Floats
    weights: Floats  # (classes, groups)

    @staticmethod
    def of(values: Floats, labels: Array, weights: Floats) -> Histogram:
        distinct, position = np.unique(values, return_inverse=True)
        labels = np.unique(labels, return_inverse=True)[1]
        k, heft = int(labels.max()) + 1, np.bincount(position, weights)
        most_groups = max(2, _MOST_CELLS // k)
        group = np.arange(len(distinct)) * min(most_groups, len(distinct)) // len(distinct)
        firsts = np.flatnonzero(np.diff(group, prepend=-1))
        lowest, highest = distinct[firsts], distinct[np.r_[firsts[1:], len(distinct)] - 1]
        offsets = np.bincount(group, heft * (distinct - lowest[group])) / np.bincount(group, heft)
        table = np.bincount(labels * len(firsts) + group[position], weights, k * len(firsts))
        return Histogram(lowest, lowest + offsets, highest, table.reshape(k, -1).astype(np.float64))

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
        """A model maps weights to log-likelihoods, each of shape (folds, classes, groups)."""
        held_out = self._folds()
        kept = np.maximum(self.weights - held_out, 0)
        is_used = held_out.any(axis=(1, 2)) & kept.any(axis=(1, 2))
        if not is_used.any():
            return [0.0] * len(models)
        held_out, kept, totals = held_out[is_used], kept[is_used], []
        sizes = kept.sum(axis=2, keepdims=True)
        log_prior = np.log(sizes + 1e-9 * sizes.sum(axis=1, keepdims=True))
        for model in models:
            scores = model(kept) + log_prior
            scores -= scores.max(axis=1, keepdims=True)
            scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
            totals.append((held_out * np.maximum(scores, _WORST_ROW)).sum() / self.weights.sum())
        return list(map(float, totals))

    def _folds(self) -> Floats:
        """Deal out each cell's weight a unit at a time, starting from a fixed random fold."""
        starts = np.random.default_rng(0).integers(_FOLDS, size=self.weights.T.shape).T.copy()
        rounds, folds = np.floor((ends := starts + self.weights) / _FOLDS), np.arange(_FOLDS)
        dealt = np.clip(ends - _FOLDS * rounds - folds[:, None, None], 0, 1) + rounds
        return np.maximum(dealt - (starts > folds[:, None, None]), 0)

    def _gaussian(self, weights: Floats) -> Floats:
        """Scores as `GaussianNB` gives them by default."""
        x = self.middle - self.middle[0]
        x, by_value = x / (x[-1] or 1), weights.sum(axis=1, keepdims=True)
        spread = _moments(x, by_value)[1]
        is_flat = (np.count_nonzero(by_value, axis=2, keepdims=True) < 2) | ~(spread > 0)
        (mean, variance), n_seen = _moments(x, weights), (weights > 0).sum(axis=2, keepdims=True)
        stand_in = spread / np.where(n_seen, weights.sum(axis=2, keepdims=True), 1)
        variance = np.where(n_seen > 1, variance, stand_in) + 1e-9 * spread
        variance = np.where(is_flat, 1, variance)
        return ((x - mean) ** 2 / variance + np.log(variance)) * np.where(is_flat, 0, -0.5)

    def _categorical(self, weights: Floats) -> Floats:
        is_seen = weights.any(axis=1, keepdims=True)
        totals = weights.sum(axis=2, keepdims=True) + is_seen.sum(axis=2, keepdims=True)
        return np.log((weights + 1) / totals) * is_seen

    def _binned(self, weights: Floats) -> Floats:
        scores = np.empty(weights.shape)
        for fold, out in zip(weights, scores, strict=True):
            seen = np.flatnonzero(fold.any(axis=0))
            starts = seen[own := _mdl_starts(fold.take(seen, axis=1))]
            counts = np.add.reduceat(fold, starts, axis=1) + 1
            cuts = self.middle[seen[own[1:] - 1]] / 2 + self.middle[starts[1:]] / 2
            np.log(counts / counts.sum(axis=1)[:, None]).take(
                cuts.searchsorted(self.middle), 1, out
            )
        return scores


def _moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    fractions = weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-300)
    mean = (fractions * x).sum(axis=2, keepdims=True)
    return mean, (fractions * (x - mean) ** 2).sum(axis=2, keepdims=True)


def _mdl_starts(weights: Floats) -> Array:
    kernels.bins.mdl_cuts(
        np.ascontiguousarray(weights), is_start := np.zeros(weights.shape[1], bool)
    )
    return np.flatnonzero(is_start)


def _short_middle(low: float, high: float, most_decimals: int) -> float:
    middle, diff = low / 2 + high / 2, high / 2 - low / 2
    rounded = round(middle, min(most_decimals, 2 - math.floor(math.log10(diff or 5e-324))))
    return rounded if low <= rounded < high else low
