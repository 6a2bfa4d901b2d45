"""Joint log-likelihoods cell by cell: CSR rows, and categories in rows of either kind."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.bayes import (
    GaussianTables,
    PresenceTables,
    Zeros,
    are_codes,
    are_counts,
    as_presence,
    gaussian_term,
    presence_term,
    times,
)
from tallymeans._kernels.shared.blocks import Block, Dense, Sparse, dense_values, sparse_rows


def _unstored(zeros: Zeros | None, columns: Array) -> Floats | float:
    if zeros is None:
        return 0.0
    steep = zeros.steep[~np.isin(zeros.steep_columns, columns)]
    return zeros.mild_total - zeros.mild[columns].sum(axis=0) + steep.sum(axis=0)


@np.errstate(all="ignore")
def counts(block: Sparse, log_prob: Floats, log_prior: Floats, out: Floats) -> bool:
    valid = True
    for row, (columns, values) in enumerate(sparse_rows(block)):
        out[row] = log_prior + times(values[:, None], log_prob[columns]).sum(axis=0)
        valid &= are_counts(values)
    return valid


@np.errstate(all="ignore")
def presence(
    block: Sparse,
    tables: PresenceTables,
    threshold: float | None,
    zeros: Zeros,
    log_prior: Floats,
    out: Floats,
) -> bool:
    all_valid = True
    for row, (columns, values) in enumerate(sparse_rows(block)):
        fractions, valid = as_presence(values, threshold)
        stored = presence_term(fractions[:, None], tables, columns).sum(axis=0)
        out[row] = log_prior + _unstored(zeros, columns) + stored
        all_valid &= valid
    return all_valid


@np.errstate(all="ignore")
def gaussian(
    block: Sparse, tables: GaussianTables, zeros: Zeros, log_prior: Floats, out: Floats
) -> bool:
    valid = True
    for row, (columns, values) in enumerate(sparse_rows(block)):
        stored = gaussian_term(values[:, None], tables, columns).sum(axis=0)
        out[row] = log_prior + _unstored(zeros, columns) + stored
        valid &= not np.isinf(values).any()
    return valid


@np.errstate(all="ignore")
def categories(
    block: Block,
    log_prob: Floats,
    starts: Positions,
    zeros: Zeros | None,
    log_prior: Floats,
    out: Floats,
) -> bool:
    """Code c of column j is ``log_prob[starts[j] + c]``. Missing and unknown codes are skipped."""
    n_levels, valid = np.diff(starts), True
    if isinstance(block, Dense):
        values = dense_values(block)
        out[:] = log_prior
        for column, codes in enumerate(values.T):
            known = (codes >= 0) & (codes < n_levels[column])
            out[known] += log_prob[starts[column] + codes[known].astype(np.int64)]
        return are_codes(values)
    for row, (columns, codes) in enumerate(sparse_rows(block)):
        known = (codes >= 0) & (codes < n_levels[columns])
        stored = log_prob[starts[columns[known]] + codes[known].astype(np.int64)].sum(axis=0)
        out[row] = log_prior + _unstored(zeros, columns) + stored
        valid &= are_codes(codes)
    return valid
