"""Plain NumPy twins of the compiled kernels: the reference in tests, and the fallback.

A kernel that reads the user's values returns whether they were all valid. The caller finds the
cell to blame, so that the loops need not.
"""

from tallymeans._kernels.python import (
    assign,
    count,
    count_codes,
    csr,
    decide,
    distance,
    distinct,
    draw,
    gather,
    means,
    moments,
    score,
    score_cells,
    screen,
    seed,
    sparse_distance,
    sparse_means,
    waiting,
    words,
)

__all__ = [
    "assign",
    "count",
    "count_codes",
    "csr",
    "decide",
    "distance",
    "distinct",
    "draw",
    "gather",
    "means",
    "moments",
    "score",
    "score_cells",
    "screen",
    "seed",
    "sparse_distance",
    "sparse_means",
    "waiting",
    "words",
]
