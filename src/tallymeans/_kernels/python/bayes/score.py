"""Joint log-likelihoods of dense rows, written to `out`, shaped (rows, classes)."""

import numpy as np

from tallymeans._kernels.arrays import Floats
from tallymeans._kernels.shared.bayes import (
    GaussianTables,
    PresenceTables,
    are_counts,
    as_presence,
    gaussian_term,
    presence_term,
    times,
)
from tallymeans._kernels.shared.blocks import Dense, dense_values


@np.errstate(all="ignore")
def counts(block: Dense, log_prob: Floats, log_prior: Floats, out: Floats) -> bool:
    values = dense_values(block)
    out[:] = log_prior
    for column, entries in enumerate(log_prob):
        out += times(values[:, column, None], entries)
    return are_counts(values)


@np.errstate(all="ignore")
def presence(
    block: Dense, tables: PresenceTables, threshold: float | None, log_prior: Floats, out: Floats
) -> bool:
    fractions, valid = as_presence(dense_values(block), threshold)
    out[:] = log_prior
    for column in range(fractions.shape[1]):
        out += presence_term(fractions[:, column, None], tables, column)
    return valid


@np.errstate(all="ignore")
def gaussian(block: Dense, tables: GaussianTables, log_prior: Floats, out: Floats) -> bool:
    values = dense_values(block)
    out[:] = log_prior
    for column in range(values.shape[1]):
        out += gaussian_term(values[:, column, None], tables, column)
    return not np.isinf(values).any()
