"""The metrics: how rows are seen, how a mean becomes a centre, and what a distance is.

Searches and sums know squared Euclidean distances alone. Between rows and centres of unit length,
that is twice the cosine distance, so both metrics share them.
"""

import functools
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.parameters import check_option
from tallymeans._data.values import NO_INFINITY, NO_NAN, require
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import copied, cut, in_steps
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import cells
from tallymeans._kernels.shared.dense import CentreStyle
from tallymeans.cluster.assign import blank_codebook
from tallymeans.cluster.assign.codebook import sq_norms

RULES = (NO_NAN, NO_INFINITY)

#: Outside this range a squared norm has lost digits, or overflowed.
_SAFE_SQ_NORMS = (1e-280, 1e280)


class Points(NamedTuple):
    """What is being clustered: rows as the metric sees them, and the weights that count."""

    rows: Rows
    weights: Floats | None
    metric: Metric


class Metric(ABC):
    """With `float32`, centres are rounded as they will be published, and labels follow those."""

    #: What the kernels are told.
    style: CentreStyle

    @abstractmethod
    def __init__(self, float32: bool = False) -> None: ...

    @abstractmethod
    def points(self, rows: Rows, weights: Floats | None = None) -> Points: ...

    @abstractmethod
    def blank_rows(self, rows: Rows) -> Array:
        """The points that it cannot place. They move no centre, and get label 0."""

    @abstractmethod
    def centres(self, means: Floats) -> Floats:
        """In float64, whatever they are rounded to."""

    @abstractmethod
    def means(self, centres: Floats, variances: Floats) -> Floats:
        """The other way, given each cluster's mean squared distance from its centre."""

    @abstractmethod
    def given_centres(self, given: Floats) -> Floats:
        """From a user's values, which may have any size."""

    @abstractmethod
    def distances(self, sq_distances: Floats, rows: Rows, span: slice, out: Array) -> None:
        """From these points' squared distances, which it may overwrite, to the metric's own."""

    @abstractmethod
    def inertia(self, error: float, blank_weight: float = 0.0) -> float:
        """From the weighted sum of squared distances, and the weight of the blank rows."""

    @abstractmethod
    def resolution(self, n_columns: int) -> float:
        """A squared distance up to this is only rounding."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the centres as they are published."""
        return np.dtype("f4" if self.style.float32 else "f8")

    def blank_weight(self, rows: Rows, weights: Floats | None) -> float:
        """`weights` are the user's, in which blank rows still count."""
        blank = self.blank_rows(rows)
        return float(len(blank) if weights is None else weights[blank].sum())

    def centre_attributes(self, centres: Floats) -> dict[str, Any]:
        """All that an estimator needs to predict with these centres."""
        return {
            "cluster_centers_": copied(centres, self.dtype, "C"),
            "n_features_in_": centres.shape[1],
        }

    def _scaled(self, means: Floats, lengths: Floats | float) -> Floats:
        out = np.empty_like(means)

        def write(columns: slice) -> None:
            scaled = means[:, columns] / lengths
            out[:, columns] = scaled.astype(np.float32) if self.style.float32 else scaled

        in_steps(means, write, axis=1)
        return out


class Euclidean(Metric):
    def __init__(self, float32: bool = False) -> None:
        self.style = CentreStyle(spherical=False, float32=float32)

    def points(self, rows: Rows, weights: Floats | None = None) -> Points:
        return Points(rows, weights, self)

    def blank_rows(self, rows: Rows) -> Array:
        return np.empty(0, np.intp)

    def centres(self, means: Floats) -> Floats:
        return self._scaled(means, 1) if self.style.float32 else means

    def means(self, centres: Floats, variances: Floats) -> Floats:
        return centres

    def given_centres(self, given: Floats) -> Floats:
        return _finite(self.centres(copied(given)), "contains NaN or infinity")

    def distances(self, sq_distances: Floats, rows: Rows, span: slice, out: Array) -> None:
        kernels.distance.take_roots(sq_distances, out)

    def inertia(self, error: float, blank_weight: float = 0.0) -> float:
        return error

    def resolution(self, n_columns: int) -> float:
        return 0.0


class Cosine(Metric):
    """Rows are read at unit length. An all-zero row's cosine with any centre counts as 0."""

    def __init__(self, float32: bool = False) -> None:
        self.style = CentreStyle(spherical=True, float32=float32)

    def points(self, rows: Rows, weights: Floats | None = None) -> Points:
        rows = rows.scaled(_inverse_norms(rows))
        if len(blank := self.blank_rows(rows)):
            weights = np.ones(rows.n_rows) if weights is None else weights.copy()
            weights[blank] = 0
        return Points(rows, weights, self)

    def blank_rows(self, rows: Rows) -> Array:
        return np.flatnonzero(rows.factors == 0)

    def centres(self, means: Floats) -> Floats:
        return self._scaled(means, np.sqrt(sq_norms(means))[:, None])

    def means(self, centres: Floats, variances: Floats) -> Floats:
        return self._scaled(centres, 1 / (1 - variances[:, None] / 2))

    def given_centres(self, given: Floats) -> Floats:
        centres = self.centres(given / np.abs(given).max(axis=1, keepdims=True))
        return _finite(centres, "is all zeros, or contains NaN or infinity")

    def distances(self, sq_distances: Floats, rows: Rows, span: slice, out: Array) -> None:
        assert rows.factors is not None
        sq_distances /= 2
        sq_distances[rows.factors[span] == 0] = 1
        np.minimum(sq_distances, 2, out=out, casting="same_kind")

    def inertia(self, error: float, blank_weight: float = 0.0) -> float:
        return error / 2 + blank_weight

    def resolution(self, n_columns: int) -> float:
        # A norm adds a square for each column, and is off by up to half an epsilon for each.
        error = (n_columns + 16) * np.finfo(np.float64).eps
        return float(error + 16 * self.style.float32 * np.finfo(np.float32).eps) ** 2


METRICS: dict[str, type[Metric]] = {"euclidean": Euclidean, "cosine": Cosine}


@functools.cache
def metric_for(name: str, dtype: np.dtype[Any]) -> Metric:
    check_option("metric", name, tuple(METRICS))
    return METRICS[name](float32=dtype == np.float32)


def _finite(centres: Floats, complaint: str) -> Floats:
    if len(bad := np.flatnonzero(~np.isfinite(centres).all(axis=1))):
        raise ValueError(f"Given centre {bad[0]} {complaint}.")
    return centres


def _inverse_norms(rows: Rows) -> Floats:
    sq_distances = blank_codebook(rows, 1).distances_to_first(rows)
    unsafe = np.flatnonzero(
        ~((sq_distances > _SAFE_SQ_NORMS[0]) & (sq_distances < _SAFE_SQ_NORMS[1]))
    )
    norms = np.sqrt(sq_distances, out=sq_distances)
    for part in cut(range(len(unsafe)), rows.rows_per(2**16)):
        norms[unsafe[part]] = _careful_norms(rows.take(unsafe[part]))
    require(bool(norms.max() < np.inf))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms >= np.finfo(float).tiny)


@np.errstate(all="ignore")
def _careful_norms(rows: Rows) -> Any:
    in_row, _, values = cells(rows.block(slice(None)))
    norms = np.zeros(rows.n_rows)
    np.hypot.at(norms, in_row[values != 0], values[values != 0])
    return norms
