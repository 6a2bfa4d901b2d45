"""Left-out scores of the Bernoulli model."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.rows import in_steps
from tallymeans._kernels.arguments import Array, Floats, Labels
from tallymeans.bayes.left_out.cells import OwnCells, less, map_cells, units_of
from tallymeans.bayes.likelihood import Likelihood

_SERIES_TERMS = 10
_SERIES_REACH = 1 / 32  # to this power, it is below rounding


def bernoulli(
    full: Likelihood,
    threshold_for: Callable[[np.dtype[Any]], float | None],
    counts: tuple[Floats, Floats, Floats],
    smoothing: tuple[Floats, Floats],
) -> Callable[[LabelledRows], Floats]:
    """`counts` are of presence, absence and both; `smoothing` is for the first two."""
    (present, absent, observed), (alphas, betas) = counts, smoothing
    totals, priors = present.sum(axis=0), alphas + betas
    absent_logs, observed_logs = _LogSums(absent, betas), _LogSums(observed, priors)

    def score(labelled: LabelledRows) -> Floats:
        labels, units = labelled.labels, units_of(labelled)
        scores, threshold = (
            full.scores(labelled.rows, len(present)),
            threshold_for(labelled.rows.dtype),
        )
        # The own class's score if the row were empty, which each of its cells then corrects.
        own = absent_logs(labels, units) - observed_logs(labels, units)

        def correct(cells: OwnCells) -> None:
            x, unit, columns = cells.values, cells.each(cells.row_units), cells.columns
            x = x if threshold is None else np.where(np.isnan(x), x, x > threshold)
            is_sole = (x > 0) & (less(totals[columns], unit * x) == 0)
            lacking, beta = cells.own(absent), betas[columns]
            log_size = np.log(less(cells.own(observed), unit) + priors[columns])
            term = x * np.log(less(cells.own(present), unit * x) + alphas[columns])
            term += (1 - x) * np.log(less(lacking, unit * (1 - x)) + beta) - log_size
            term[np.isnan(x) | is_sole] = 0
            own[cells.span] += cells.sums(term - (np.log(less(lacking, unit) + beta) - log_size))
            sole, x = cells.only(is_sole), x[is_sole]
            terms = x * np.log(present[:, sole.columns] + alphas[sole.columns])
            terms += (1 - x) * np.log(absent[:, sole.columns] + betas[sole.columns])
            terms -= np.log(observed[:, sole.columns] + priors[sole.columns])
            scores[cells.span] -= sole.sums(terms.T)

        map_cells(labelled, correct, breadth=1 + len(present) // 16)
        scores[np.arange(len(labels)), labels] = own
        return scores

    return score


class _LogSums:
    """For each row, the sum over all the columns of log(its class's count - its unit + added)."""

    def __init__(self, counts: Floats, added: Floats) -> None:
        self._counts, self._added = counts, added
        self._series: dict[tuple[int, float], tuple[list[float], Array]] = {}
        by_step = in_steps(counts, lambda c: np.log(less(counts[c], 1.0) + added).sum(axis=1))
        self._of_whole_units = np.concatenate(by_step)

    def __call__(self, labels: Labels, units: Floats) -> Floats:
        sums = self._of_whole_units[labels]
        for label in np.unique(labels[units < 1]):
            rows = np.flatnonzero((labels == label) & (units < 1))
            distinct, position = np.unique(units[rows], return_inverse=True)
            sums[rows] = self._of_fractions(label, distinct)[position]
        return sums

    def _of_fractions(self, label: int, units: Floats) -> Floats:
        """Large counts go through the series of log(1 - t), so that many weights cost no more."""
        counts, added = self._counts[label], self._added
        scale = math.ldexp(1, math.frexp(units[-1])[1])
        if (label, scale) not in self._series:
            is_large = scale < _SERIES_REACH * counts
            large, powers = (counts + added)[is_large], range(1, 1 + _SERIES_TERMS)
            terms = [np.log(large).sum(), *(-((scale / large) ** p).sum() / p for p in powers)]
            self._series[label, scale] = terms, np.flatnonzero(~is_large)
        terms, small = self._series[label, scale]
        of_small = [np.log(less(counts[small], unit) + added[small]).sum() for unit in units]
        return np.polynomial.polynomial.polyval(units / scale, terms) + of_small
