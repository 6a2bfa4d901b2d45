"""K-means on Dask: centres from a weighted sample of every piece, then exact rounds on all."""

from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import clone
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.progress import Task
from tallymeans._base.values import TOO_LARGE
from tallymeans._base.weights import read_weights
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.arguments import CentreStyle, Floats
from tallymeans.cluster.geometry import blank_rows, equate_rounded_copies
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.lloyd import Convergence, Lloyd
from tallymeans.cluster.partition import Points, centre_attributes
from tallymeans.cluster.starts import checked_start, count_starts
from tallymeans.dask.pieces import Piece, in_a_tree, joined, on_each, pieces_of, shared, task
from tallymeans.dask.rounds import DaskPartition, assigned, points_of

_SAMPLE_ROWS = 50_000
_SAMPLE_ROWS_A_CENTRE = 300
_LEAST_ROWS_A_CENTRE = 20
_SAMPLE_CELLS = 2**26


class _Survey(NamedTuple):
    """The weight of the rows that count, and of the all-zero ones, which the cosine leaves out."""

    n_rows: int
    n_cells: float
    weight: float
    blank_weight: float
    is_single: bool
    columns: dict[str, Any]


class _Chances(NamedTuple):
    """A row is drawn with its weight times ``by_cluster + by_error * squared distance``."""

    centres: Floats | None
    by_cluster: Floats
    by_error: float
    seed: int


@all_or_nothing
@with_callbacks
def fit_kmeans(estimator: KMeans, X: Any, sample_weight: Any) -> KMeans:
    estimator._check_parameters()
    is_seeded = isinstance(estimator.init, str)
    if callable(estimator.init) or (not is_seeded and estimator.refine not in ("auto", False)):
        raise ValueError(
            "A callable init, and refine=True from a given start, need all the rows in one place."
        )
    pieces = _held(pieces_of(X, None, sample_weight))
    blank = clone(estimator).set_params(keep_history=False, verbose=0).set_callbacks()
    survey = in_a_tree(_add_surveys, on_each(_survey, pieces, blank)).compute()
    if survey is None or survey.weight == 0:
        raise ValueError("X has no rows that count: none has weight, or all are zero under cosine.")
    style = CentreStyle(unit=estimator.metric == "cosine", single=survey.is_single)
    shape = survey.n_rows, survey.columns["n_features_in_"]
    points = Points(DenseRows(np.broadcast_to(0, shape)), None, style)
    estimator._check_size(points.rows)
    count_starts(estimator.init, estimator.n_init, 1)
    progress = Task.of_fit(estimator, X, None, sample_weight, {}, estimator.max_iter)
    with np.errstate(all="ignore"):
        if is_seeded:
            start = _seed(blank, pieces, survey, style, check_random_state(estimator.random_state))
        else:
            start = checked_start(estimator.init, estimator.n_clusters, points)
        if points.resolution:
            equate_rounded_copies(start, points.resolution)
        partition = DaskPartition(pieces, style, start)
        partition.settle()
        convergence = Convergence(estimator.tol, estimator.atol)
        lloyd = Lloyd(
            convergence, estimator.max_iter, estimator.keep_history, bool(estimator.verbose)
        )
        descent = lloyd.descend(partition, progress)
        error = float(partition.errors().sum())
    if not error < np.inf:
        raise ValueError(TOO_LARGE)
    estimator._warn_of_spare_centres(partition.weights)
    attributes = survey.columns | centre_attributes(partition.codebook.centres, points)
    attributes["inertia_"] = error / 2 + survey.blank_weight if style.unit else error
    attributes["n_iter_"] = descent.n_iter
    if estimator.keep_history:
        attributes["history_"] = np.array(
            [start, *descent.history[1:]], attributes["cluster_centers_"].dtype
        )
    estimator._publish(attributes)
    progress.end(dict)
    return estimator


def _held(pieces: list[Any]) -> list[Any]:
    """Keep the pieces on a cluster's workers between rounds. With none, they are read again."""
    is_cluster = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
    return list(dask.persist(*pieces)) if is_cluster else pieces


def _survey(piece: Piece, blank: KMeans) -> _Survey:
    rows, columns = blank._read_first(piece.X)
    weights = read_weights(piece.weights, rows.n_rows, may_be_zero=True)
    points = points_of(piece, CentreStyle(unit=blank.metric == "cosine"))
    assigned(points, np.zeros((1, rows.n_columns)))
    zeros = blank_rows(points.rows)
    return _Survey(
        rows.n_rows,
        rows.n_rows * rows.cells_per_row,
        rows.n_rows if points.weights is None else float(points.weights.sum()),
        len(zeros) if weights is None else float(weights[zeros].sum()),
        rows.dtype == np.float32,
        columns,
    )


def _add_surveys(surveys: list[_Survey]) -> _Survey:
    n_rows, n_cells, weight, blank_weight, is_single, columns = zip(*surveys, strict=True)
    for other in columns[1:]:
        if differing := [
            key for key in other if not np.array_equal(other[key], columns[0].get(key))
        ]:
            first, second = columns[0].get(differing[0]), other[differing[0]]
            raise ValueError(f"The partitions of X differ in their columns: {first} and {second}.")
    return _Survey(
        sum(n_rows), sum(n_cells), sum(weight), sum(blank_weight), all(is_single), columns[0]
    )


def _seed(
    blank: KMeans, pieces: list[Any], survey: _Survey, style: CentreStyle, random: Any
) -> Floats:
    """Rough centres from an even sample show which rows matter; a second sample favours those."""
    k = blank.n_clusters
    affordable = _SAMPLE_CELLS / (1 + survey.n_cells / survey.n_rows)
    size = max(
        _LEAST_ROWS_A_CENTRE * k, min(affordable, max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CENTRE * k))
    )

    def cluster(model: KMeans, chances: _Chances) -> Floats:
        sample = in_a_tree(joined, on_each(_draw, pieces, style, chances))
        seeded = model.set_params(random_state=random.randint(2**31))
        return task(_cluster, sample, shared(seeded)).compute()

    if survey.n_rows <= size:
        return cluster(blank, _Chances(None, np.array([np.inf]), 0, 0))
    even = _Chances(None, np.array([size / 5 / survey.weight]), 0, random.randint(2**31))
    rough = DaskPartition(
        pieces, style, cluster(KMeans(k, max_iter=5, refine=False, metric=blank.metric), even)
    )
    rough.settle()
    error, weights = rough.errors().sum(), rough.weights
    by_cluster = (size / survey.weight + size / k / weights) / 3
    by_error = size / 3 / error if error else 0.0
    return cluster(
        blank, _Chances(rough.codebook.centres, by_cluster, by_error, random.randint(2**31))
    )


@np.errstate(all="ignore")
def _draw(piece: Piece, style: CentreStyle, chances: _Chances) -> Piece:
    points = points_of(piece, style)
    weights = np.ones(points.rows.n_rows) if points.weights is None else points.weights
    if chances.centres is None:
        shares = weights * chances.by_cluster[0]
    else:
        codebook, labels = assigned(points, chances.centres)
        squares = codebook.own_distances(points.rows, labels)
        shares = weights * (chances.by_cluster[labels] + chances.by_error * squares)
    draws = np.random.default_rng([chances.seed, piece.number]).random(len(weights))
    drawn = np.flatnonzero(draws < shares)
    return piece.take(drawn)._replace(weights=weights[drawn] / np.minimum(shares[drawn], 1))


def _cluster(sample: Piece, model: KMeans) -> Floats:
    if len(sample.weights) < model.n_clusters:
        sample = sample.take(np.resize(np.arange(len(sample.weights)), model.n_clusters))
    fitted = clone(model)._quiet().fit(sample.X, None, sample.weights)
    return fitted.cluster_centers_.astype(np.float64)
