"""Nearest centres. A codebook measures any rows; an assigner keeps one set of rows labelled."""

import numpy as np

from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.assign.dense import DenseCodebook
from tallymeans.cluster.assign.sparse import SparseCodebook


def blank_codebook(rows: Rows, n_centres: int) -> Codebook:
    """One whose centres are all at the origin."""
    if isinstance(rows, SparseRows):
        return SparseCodebook(n_centres, rows.n_columns)
    return DenseCodebook(np.zeros((n_centres, rows.n_columns)))


def codebook_for(rows: Rows, centres: Floats) -> Codebook:
    return SparseCodebook.of(centres) if isinstance(rows, SparseRows) else DenseCodebook(centres)


def lasting_codebook(rows: Rows, centres: Floats) -> Codebook:
    """For many calls, on rows of this kind."""
    if isinstance(rows, SparseRows):
        return SparseCodebook.of(centres)
    return DenseCodebook(centres, is_lasting=True)
