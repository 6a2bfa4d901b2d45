"""Plain NumPy twins of the compiled kernels: the reference in tests, and the fallback.

A twin says what its kernel computes, in the most obvious way. The `.pyx` of the same name and
folder gives each array's shape and role. A kernel that reads the user's values returns whether they
were all valid; the caller finds the bad cell, so that the loops need not.
"""

from tallymeans._kernels.python.bayes import (
    bins,
    count,
    count_codes,
    decide,
    evidence,
    loss,
    moments,
    score,
    score_cells,
    screen,
    smoothed_logs,
)
from tallymeans._kernels.python.kmeans.dense import assign, distance, means, sieve
from tallymeans._kernels.python.kmeans.refine import split, ward
from tallymeans._kernels.python.kmeans.search import clusters, hartigan, shortlist
from tallymeans._kernels.python.kmeans.seeding import draw, seed
from tallymeans._kernels.python.kmeans.sparse import sparse_distance, sparse_means
from tallymeans._kernels.python.read import csr, gather
from tallymeans._kernels.python.runtime import distinct, waiting
from tallymeans._kernels.python.text import cells, spelling, words
