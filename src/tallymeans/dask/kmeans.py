"""K-means on Dask: centres from a weighted sample of every piece, then exact rounds on all."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from numpy.random import RandomState
from sklearn.base import clone
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.progress import Task
from tallymeans._data.values import locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.lloyd import Lloyd, LloydResult, Solution
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import METRICS, RULES, Metric
from tallymeans.cluster.samples import n_counted, sample_size
from tallymeans.cluster.seeding.plusplus import check_size
from tallymeans.cluster.seeding.starts import checked_start
from tallymeans.cluster.trainer import train
from tallymeans.dask.pieces import (
    Piece,
    in_a_tree,
    joined,
    on_each,
    pieces_of,
    same_columns,
    shared,
    task,
)
from tallymeans.dask.rounds import DaskAssigner, assigned, points_of

_SAMPLE_ROWS = 50_000
_SAMPLE_ROWS_A_CENTRE = 300
_LEAST_ROWS_A_CENTRE = 20
_SAMPLE_CELLS = 2**26


class _Survey(NamedTuple):
    """The weight of the rows that count, and of the all-zero ones, which the cosine leaves out."""

    n_rows: int
    n_counted: int
    n_cells: float
    weight: float
    blank_weight: float
    is_float32: bool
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
    survey = in_a_tree(_add_surveys, on_each(_survey, pieces, clone(estimator).set_callbacks()))
    if (survey := survey.compute()) is None or survey.weight == 0:
        raise ValueError("X has no rows that count: none has weight, or all are zero under cosine.")
    metric, k = METRICS[estimator.metric](float32=survey.is_float32), int(estimator.n_clusters)
    n_columns, random = survey.columns["n_features_in_"], check_random_state(estimator.random_state)
    check_size(survey.n_rows, n_columns, k)
    method = estimator._method()
    progress = Task.of_fit(estimator, X, None, sample_weight, {}, 1)
    with np.errstate(all="ignore"):
        if not is_seeded:
            method.init = checked_start(estimator.init, k, n_columns, metric)
        assigner_at = partial(DaskAssigner, pieces, metric)
        if sample_size(method.max_samples, survey.n_counted, k) < survey.n_counted:
            centres, descent = _fit_sample(method, metric, pieces, survey, random)
            (assigner := assigner_at(centres)).settle()
            best = Solution.of(assigner, descent)
            descent.history[-1:] = [best.centres] * method.lloyd.keep_history
        else:
            start = method.init
            if is_seeded:
                silent = replace(method.lloyd, keep_history=False, verbose=False)
                start = _fit_sample(replace(method, lloyd=silent), metric, pieces, survey, random)[
                    0
                ]
            best = train(assigner_at, [start], method.lloyd, task=progress, is_given=True)
    inertia = {"inertia_": metric.inertia(best.error, survey.blank_weight)}
    return estimator._publish_solution(best, metric, survey.columns | inertia, progress)


def _held(pieces: list[Any]) -> list[Any]:
    """Keep the pieces on a cluster's workers between rounds. With none, they are read again."""
    is_cluster = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")
    return list(dask.persist(*pieces)) if is_cluster else pieces


def _survey(piece: Piece, blank: KMeans) -> _Survey:
    rows, columns = blank._read_first(piece.X)
    weights = read_weights(piece.weights, rows.n_rows, may_be_zero=True)
    points = points_of(piece, METRICS[blank.metric]())
    assigned(points, np.zeros((1, rows.n_columns)))
    return _Survey(
        rows.n_rows,
        n_counted(points),
        rows.n_rows * rows.cells_per_row,
        rows.n_rows if points.weights is None else float(points.weights.sum()),
        points.metric.blank_weight(points.rows, weights),
        rows.dtype == np.float32,
        columns,
    )


def _add_surveys(surveys: list[_Survey]) -> _Survey:
    n_rows, counts, n_cells, weight, blank_weight, is_float32, columns = zip(*surveys, strict=True)
    return _Survey(
        sum(n_rows),
        sum(counts),
        sum(n_cells),
        sum(weight),
        sum(blank_weight),
        all(is_float32),
        same_columns(columns),
    )


def _fit_sample(
    method: Method, metric: Metric, pieces: list[Any], survey: _Survey, random: RandomState
) -> tuple[Floats, LloydResult]:
    """Rough centres from an even sample show which rows matter; a second sample favours those."""
    k = method.k
    affordable = _SAMPLE_CELLS / (1 + survey.n_cells / survey.n_rows)
    wanted, least = sample_size(method.max_samples, survey.n_counted, k), _LEAST_ROWS_A_CENTRE * k
    # A sample's size is left to chance, so it is never drawn so small that it could be empty.
    size = max(least, min(wanted, affordable, max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CENTRE * k)))
    method = replace(method, max_samples=wanted)

    def cluster(method: Method, chances: _Chances) -> tuple[Floats, LloydResult]:
        sample = in_a_tree(joined, on_each(_draw, pieces, metric, chances))
        return task(_cluster, sample, shared(method), metric, random.randint(2**31)).compute()

    if survey.n_counted <= size:
        return cluster(method, _Chances(None, np.array([np.inf]), 0, 0))
    even = _Chances(
        None, np.array([max(least, size / 5) / survey.weight]), 0, random.randint(2**31)
    )
    quick = Method(k, lloyd=Lloyd(max_iter=5))
    rough = DaskAssigner(pieces, metric, cluster(quick, even)[0])
    rough.settle()
    by_cluster = (size / survey.weight + size / k / rough.sizes) / 3
    by_error = size / 3 / error if (error := rough.assignment().error) else 0.0
    chances = _Chances(rough.codebook.centres, by_cluster, by_error, random.randint(2**31))
    return cluster(method, chances)


@np.errstate(all="ignore")
def _draw(piece: Piece, metric: Metric, chances: _Chances) -> Piece:
    points = points_of(piece, metric)
    weights = np.ones(points.rows.n_rows) if points.weights is None else points.weights
    if chances.centres is None:
        fractions = weights * chances.by_cluster[0]
    else:
        codebook, labels = assigned(points, chances.centres)
        sq_distances = codebook.own_distances(points.rows, labels)
        fractions = weights * (chances.by_cluster[labels] + chances.by_error * sq_distances)
    draws = np.random.default_rng([chances.seed, piece.number]).random(len(weights))
    drawn = np.flatnonzero(draws < fractions)
    return piece.take(drawn)._replace(weights=weights[drawn] / np.minimum(fractions[drawn], 1))


@np.errstate(all="ignore")
def _cluster(
    sample: Piece, method: Method, metric: Metric, seed: int
) -> tuple[Floats, LloydResult]:
    if len(sample.weights) < method.k:
        sample = sample.take(np.resize(np.arange(len(sample.weights)), method.k))
    points, random = points_of(sample, metric), check_random_state(seed)
    with locate_bad_value(points.rows, RULES):
        best = find_centres(points, method, random)
    return best.centres, best.descent
