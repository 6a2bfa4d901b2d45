"""The likelihoods' rules for one value, for the twins and for explanations."""

import numpy as np

from tallymeans._kernels.arguments import Array, Floats, GaussianTables, PresenceTables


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


def presence(values: Floats, tables: PresenceTables, columns: Array | int) -> Floats:
    present, absent = tables.log_present[columns], tables.log_absent[columns]
    return times(values, present) + times(1 - values, absent)


def gaussian(values: Floats, tables: GaussianTables, columns: Array | int) -> Floats:
    deviations = (values - tables.mean[columns]) * tables.sharpness[columns]
    return np.where(np.isnan(values), 0.0, tables.log_peak[columns] - deviations**2)
