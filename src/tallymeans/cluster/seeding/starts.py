"""From the `init` and `n_init` parameters to starting centres."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn.utils import check_array

from tallymeans._data.errors import as_floats, warn
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.metric import Metric, Points
from tallymeans.cluster.seeding.plusplus import check_scale, plusplus_rows, random_rows


def count_starts(init: Any, n_init: int | str, when_unguided: int) -> int:
    if isinstance(init, str) or callable(init):
        guided = isinstance(init, str) and init in ("auto", "k-means++")
        return (1 if guided else when_unguided) if n_init == "auto" else int(n_init)
    if n_init not in ("auto", 1):
        warn(
            "Explicit initial center position passed: performing only one init "
            f"instead of n_init={n_init}.",
            RuntimeWarning,
        )
    return 1


def start_from(init: Any, k: int, X: Any, points: Points, random: RandomState) -> Floats:
    """X is what the user gave, for a callable `init`."""
    check_scale(points.rows, centres := _start_from(init, k, X, points, random))
    return centres


def _start_from(init: Any, k: int, X: Any, points: Points, random: RandomState) -> Floats:
    rows, weights, metric = points
    if callable(init):
        matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
        return checked_start(init(matrix, k, random_state=random), k, rows.n_columns, metric)
    if not isinstance(init, str):
        return checked_start(init, k, rows.n_columns, metric)
    if weights is not None and not weights.any():
        # No row has a direction, so any will do.
        return np.eye(1, rows.n_columns).repeat(k, axis=0)
    if init == "random":
        chosen = random_rows(rows.n_rows, weights, k, random)
    else:
        chosen = plusplus_rows(rows, weights, k, random)
    return metric.centres(rows.take(chosen).to_array())


def checked_start(given: Any, k: int, n_columns: int, metric: Metric) -> Floats:
    centres = as_floats("init", given.toarray() if sparse.issparse(given) else given)
    if centres.ndim != 2 or len(centres) != k:
        raise ValueError(
            f"The shape of the initial centers {centres.shape} does not match "
            f"the number of clusters {k}."
        )
    if centres.shape[1] != n_columns:
        raise ValueError(
            f"The shape of the initial centers {centres.shape} does not match "
            f"the number of features of the data {n_columns}."
        )
    return metric.given_centres(centres)
