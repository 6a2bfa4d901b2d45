"""From the `init` and `n_init` parameters to starting centres."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn.utils import check_array

from tallymeans._base.notices import warn
from tallymeans._base.parameters import as_floats
from tallymeans._engine.rows import copied
from tallymeans._kernels.arguments import Floats
from tallymeans.cluster.codebook import styled
from tallymeans.cluster.geometry import check_scale
from tallymeans.cluster.partition import Points
from tallymeans.cluster.seeding import plusplus_rows, random_rows


def count_starts(init: Any, n_init: int | str, when_unguided: int) -> int:
    if isinstance(init, str) or callable(init):
        guided = isinstance(init, str) and init == "k-means++"
        return (1 if guided else when_unguided) if n_init == "auto" else int(n_init)
    if n_init not in ("auto", 1):
        warn(
            "Explicit initial center position passed: performing only one init "
            f"instead of n_init={n_init}.",
            RuntimeWarning,
        )
    return 1


def start_from(init: Any, k: int, X: Any, points: Points, random: RandomState) -> Floats:
    check_scale(points.rows, centres := _start_from(init, k, X, points, random))
    return centres


def _start_from(init: Any, k: int, X: Any, points: Points, random: RandomState) -> Floats:
    rows, weights, style = points
    if callable(init):
        matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
        return checked_start(init(matrix, k, random_state=random), k, points)
    if not isinstance(init, str):
        return checked_start(init, k, points)
    if weights is not None and not weights.any():
        # No row has a direction, so any will do.
        return np.eye(1, rows.n_columns).repeat(k, axis=0)
    if init == "random":
        chosen = random_rows(rows.n_rows, weights, k, random)
    else:
        chosen = plusplus_rows(rows, weights, k, random)
    return styled(rows.take(chosen).to_array(), style)


def checked_start(given: Any, k: int, points: Points) -> Floats:
    centres = as_floats("init", given.toarray() if sparse.issparse(given) else given)
    if centres.ndim != 2 or len(centres) != k:
        raise ValueError(
            f"The shape of the initial centers {centres.shape} does not match "
            f"the number of clusters {k}."
        )
    if centres.shape[1] != points.rows.n_columns:
        raise ValueError(
            f"The shape of the initial centers {centres.shape} does not match "
            f"the number of features of the data {points.rows.n_columns}."
        )
    if points.style.unit:
        centres = centres / np.abs(centres).max(axis=1, keepdims=True)
    centres = styled(copied(centres), points.style)
    if len(bad := np.flatnonzero(~np.isfinite(centres).all(axis=1))):
        zero = "is all zeros, or " if points.style.unit else ""
        raise ValueError(f"Initial centre {bad[0]} {zero}contains NaN or infinity.")
    return centres
