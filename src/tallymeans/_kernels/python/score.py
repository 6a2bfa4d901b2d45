"""Joint log-likelihoods of dense rows, written to `out`, shaped (rows, classes)."""

import numpy as np

from tallymeans._kernels import terms
from tallymeans._kernels.arguments import Dense, Floats, GaussianTables, PresenceTables
from tallymeans._kernels.reading import dense_values

BACKEND = "python"


@np.errstate(all="ignore")
def counts(block: Dense, log_prob: Floats, log_prior: Floats, out: Floats) -> bool:
    values = dense_values(block)
    out[:] = log_prior
    for column, entries in enumerate(log_prob):
        out += terms.times(values[:, column, None], entries)
    return terms.are_counts(values)


@np.errstate(all="ignore")
def presence(
    block: Dense, tables: PresenceTables, threshold: float | None, log_prior: Floats, out: Floats
) -> bool:
    shares, valid = terms.as_presence(dense_values(block), threshold)
    out[:] = log_prior
    for column in range(shares.shape[1]):
        out += terms.presence(shares[:, column, None], tables, column)
    return valid


@np.errstate(all="ignore")
def gaussian(block: Dense, tables: GaussianTables, log_prior: Floats, out: Floats) -> bool:
    values = dense_values(block)
    out[:] = log_prior
    for column in range(values.shape[1]):
        out += terms.gaussian(values[:, column, None], tables, column)
    return not np.isinf(values).any()
