"""The tables that score rows, and the rules for one value. Tables are (columns, classes)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions


class PresenceTables(NamedTuple):
    """A Bernoulli model. `all_absent` is the log-likelihood of an empty row."""

    log_present: Floats
    log_absent: Floats
    log_odds: Floats
    all_absent: Floats
    has_finite_odds: bool


class Screen(NamedTuple):
    """A linear model in float32, which is enough to tell most rows' best class.

    `weights` has a row for each class and then one of ones, which gives a row's total; it is padded
    with zeros to 4 rows and 16 columns. Apart from float32's sums, a score is within
    ``total * error_share + least_error`` of the float64 one, less an amount common to all classes.
    Cells count as 1 above the threshold and as 0 otherwise, if there is one.
    """

    weights: NDArray[np.float32]
    starts: Floats
    largest_weight: float
    error_share: float
    least_error: float
    threshold: float | None


class GaussianTables(NamedTuple):
    """A cell's log-density is ``log_normalizer - ((x - mean) * inv_scale) ** 2``."""

    mean: Floats
    inv_scale: Floats
    log_normalizer: Floats
    total_normalizer: Floats


class Zeros(NamedTuple):
    """The log-likelihoods of the cells that a CSR row does not store.

    Mild ones are added for all columns at once and taken back for the stored cells. That would
    cancel away the digits of steep ones, which are zero in `mild` and added one by one.
    """

    mild: Floats
    mild_total: Floats
    steep_columns: Labels
    steep: Floats


def are_counts(values: Floats) -> bool:
    return bool(np.all((values >= 0) & (values < np.inf)))


def are_codes(values: Floats) -> bool:
    return not np.any((values < 0) | np.isinf(values) | (values > np.trunc(values)))


def as_presence(values: Floats, threshold: float | None) -> tuple[Floats, bool]:
    """Shares of presence, NaN where missing, and whether the values were valid."""
    if threshold is None:
        return values, not np.any((values < 0) | (values > 1))
    return np.where(np.isnan(values), np.nan, values > threshold), not np.isinf(values).any()


def times(counts: Floats, entries: Floats) -> Floats:
    """A product in which a zero or missing count gives zero, even against an infinity."""
    return np.where(counts > 0, counts * entries, 0.0)


def presence_term(values: Floats, tables: PresenceTables, columns: Array | int) -> Floats:
    present, absent = tables.log_present[columns], tables.log_absent[columns]
    return times(values, present) + times(1 - values, absent)


def gaussian_term(values: Floats, tables: GaussianTables, columns: Array | int) -> Floats:
    deviations = (values - tables.mean[columns]) * tables.inv_scale[columns]
    return np.where(np.isnan(values), 0.0, tables.log_normalizer[columns] - deviations**2)


#: A count is used up when no more than this share of it is left, which may be rounding.
USED_UP = 1e-11


def less(counts: Floats, taken: Floats | float) -> Floats:
    """What is left of the counts, and exactly 0 if they are used up."""
    left = counts - taken
    left[~(left > USED_UP * counts)] = 0
    return left


class WeightedCells(NamedTuple):
    """Some rows' cells. Each takes an amount off its row's own class, or else off every other."""

    starts: Positions
    columns: Positions
    weights: Floats
    taken: Floats
    labels: Labels
    is_own_taken: bool
