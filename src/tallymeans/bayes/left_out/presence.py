"""Left-out scores of the Bernoulli model."""

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Array, Floats
from tallymeans.bayes.left_out.cells import OwnCells, less, map_cells, units_of

_SERIES_TERMS = 10
_SERIES_REACH = 1 / 32  # to this power, it is below rounding


def bernoulli(
    labelled: LabelledRows,
    scores: Floats,
    threshold: float | None,
    counts: tuple[Floats, Floats],
    smoothing: tuple[Floats, Floats],
) -> Floats:
    """Correct the full model's scores in place. Pairs are for presence, then absence."""
    (present, absent), (alphas, betas) = counts, smoothing
    labels, units, totals = labelled.labels, units_of(labelled), present.sum(axis=0)
    observed, priors = present + absent, alphas + betas
    # The own class's score if the row were empty, which each of its cells then corrects.
    own = _sum_logs(absent, betas, labels, units) - _sum_logs(observed, priors, labels, units)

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

    map_cells(labelled, correct)
    scores[np.arange(len(labels)), labels] = own
    return scores


def _sum_logs(counts: Floats, added: Floats, labels: Array, units: Floats) -> Floats:
    """For each row, the sum over all the columns of log(its class's count - its unit + added)."""
    sums = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        distinct, position = np.unique(units[rows], return_inverse=True)
        # Large counts go through the series of log(1 - t), so that many weights cost no more.
        is_large = (distinct[-1] < _SERIES_REACH * counts[label]) & (len(distinct) > _SERIES_TERMS)
        large, small = (counts[label] + added)[is_large], counts[label, ~is_large]
        found = np.array([np.log(less(small, u) + added[~is_large]).sum() for u in distinct])
        found += np.log(large).sum()
        for power in range(1, 1 + _SERIES_TERMS * bool(len(large))):
            total = ((distinct[-1] / large) ** power).sum()
            found -= (distinct / distinct[-1]) ** power * total / power
        sums[rows] = found[position]
    return sums
