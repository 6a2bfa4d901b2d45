"""The mini-batch K-means estimator (Sculley, 2010)."""

import copy
import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_flag, check_number, check_whole
from tallymeans._base.progress import Task
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.values import Rule, check_values, locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.steps import copied, in_steps
from tallymeans._kernels.arrays import Floats
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.lloyd import LEAST_GAIN, Lloyd, column_variance
from tallymeans.cluster.metric import METRICS, RULES
from tallymeans.cluster.seeding.starts import count_starts, start_from
from tallymeans.cluster.trainer import train
from tallymeans.cluster.update.online import OnlineState, OnlineUpdater
from tallymeans.cluster.update.sampler import Sampler

#: In `fit`, batch t counts as t to this power, so that rows won by early centres fade.
_RECENCY = 6
_PATIENCE = 10
_ENOUGH_BATCHES = 24
_ENOUGH_ROWS = 240  # for each centre
_FITS_FLOAT32 = Rule(
    lambda values: np.abs(values) > np.finfo(np.float32).max,
    "The model's centres are float32, as its first batch was, and cannot hold this value",
)


class MiniBatchKMeans(BaseKMeans):
    """K-means from small random batches: sooner than `KMeans`, and a little less good.

    Parameters
    ----------
    n_clusters, init, metric, verbose, random_state
        As for `KMeans`.
    max_iter : int, default=100
        The most passes over the data.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether to end with `labels_` and an exact `inertia_`. `fit` then also refills empty
        clusters and takes one step on all the rows.
    tol : float, default=0.0
        Stop when the centres' summed squared move is at most this share of the mean variance.
    max_no_improvement : "auto", int or None, default="auto"
        Stop after this many batches that do not lower the smoothed inertia. "auto" is 10, and
        with `compute_labels` also stops after a third of a pass, 24 batches and 240 rows a
        centre.
    init_size : int, optional
        The rows sampled for seeding: three batches by default, and at least `n_clusters`.
    n_init : "auto" or int, default="auto"
        How many seedings to keep the best of. "auto" is 3 for "random" or a callable, else 1.
    reassignment_ratio : "auto" or float, default="auto"
        With a number, centres with less than that share of the heaviest one's weight are moved
        to random rows, as in scikit-learn. "auto" moves a light centre only if it is worth less
        than it would be elsewhere, so a small, far cluster keeps its centre.

    Attributes
    ----------
    cluster_centers_, labels_, n_features_in_, feature_names_in_
        As for `KMeans`. After `partial_fit`, the labels are those of the last batch.
    inertia_ : float
        As for `KMeans`; an estimate from the batches without `compute_labels`.
    n_iter_, n_steps_ : int
        The passes over the data, and the batches.
    """

    _optional_attributes = (*BaseKMeans._optional_attributes, "labels_", "inertia_", "n_iter_")
    _private_attributes = ("_online", "_random", "_unrounded")
    _online: OnlineState
    _random: RandomState
    #: float32 centres as they were learned: a long stream moves them by less than their rounding.
    _unrounded: Floats | None = None
    n_steps_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | str | None = "auto",
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float | str = "auto",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("batch_size", self.batch_size, 1)
        check_flag("compute_labels", self.compute_labels)
        check_number("tol", self.tol)
        check_whole("max_no_improvement", self.max_no_improvement, 0, also=("auto", None))
        check_whole("init_size", self.init_size, 1, also=(None,))
        check_number("reassignment_ratio", self.reassignment_ratio, also=("auto",))

    @all_or_nothing
    @with_callbacks
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Find the centres afresh. The arguments are those of `KMeans.fit`."""
        self._check_parameters()
        rows, attributes = self._read_first(X)
        self._check_size(rows)
        weights = read_weights(sample_weight, rows.n_rows)
        n_starts = count_starts(self.init, self.n_init, 3)
        random = check_random_state(self.random_state)
        batch_size = min(self.batch_size, rows.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        most_steps = self._limits(rows.n_rows, batch_size)[0]
        task = Task.of_fit(self, X, y, sample_weight, params, most_steps)
        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            points = self._points(rows, weights)
            sampler = Sampler(points, random)
            start = self._best_start(X, sampler, n_starts)
            updater = OnlineUpdater(
                codebook_for(rows, start), OnlineState.blank(len(start)), random
            )
            n_steps, mean_error = self._run_batches(updater, sampler, batch_size, task)
            centres = points.metric.centres(unrounded := updater.codebook.centres)
            if self.compute_labels:
                last = train(assigner_for(points), [centres], Lloyd(max_iter=1, tol=0))
                unrounded = centres = last.centres
                self._warn_of_spare_centres(last.assignment.n_filled)
                labels = last.assignment.labels
                attributes |= self._label_attributes(points, weights, labels, last.error)
            else:
                # The batches may have missed a bad cell.
                origin = codebook_for(rows, centres[:1])
                weighted_sum(origin.own_distances(rows, np.zeros(rows.n_rows, np.int32)), None)
                attributes["inertia_"] = points.metric.inertia(mean_error * sampler.total_weight)
        if not isinstance(self.random_state, Integral):
            random = _own(random)
        attributes["n_iter_"] = math.ceil(n_steps * batch_size / rows.n_rows)
        attributes |= {"n_steps_": n_steps, "_online": updater.state, "_random": random}
        attributes["_unrounded"] = unrounded if points.metric.style.float32 else None
        self._publish(attributes | points.metric.centre_attributes(centres))
        task.end(dict)
        return self

    @all_or_nothing
    @with_callbacks
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Take one step on these rows. The first batch needs at least `n_clusters` of them."""
        self._check_parameters()
        is_first = not hasattr(self, "cluster_centers_")
        if is_first:
            rows, attributes = self._read_first(X)
            self._check_size(rows)
            random, dtype = _own(check_random_state(self.random_state)), rows.dtype
        else:
            rows, attributes = self._read(X), self._kept_attributes()
            random, dtype = _own(self._random), self.cluster_centers_.dtype
        weights = read_weights(sample_weight, rows.n_rows, may_be_zero=not is_first)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        task = Task.of_fit(self, X, y, sample_weight, params, method="partial_fit")
        if dtype == np.float32 and rows.dtype == np.float64 and self.metric == "euclidean":
            check_values(rows, (*RULES, _FITS_FLOAT32))
        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            points = METRICS[self.metric](float32=dtype == np.float32).points(rows, weights)
            if is_first:
                centres = self._best_start(X, Sampler(points, random), 1)
                state = OnlineState.blank(len(centres))
            else:
                centres, state = self._centres_so_far(), self._online
            updater = OnlineUpdater(codebook := codebook_for(rows, centres), state, random)
            updater.learn(points, self.reassignment_ratio)
            attributes |= points.metric.centre_attributes(codebook.centres)
            attributes["_unrounded"] = codebook.centres if points.metric.style.float32 else None
            if self.compute_labels:
                if points.metric.style.float32:
                    codebook = codebook_for(rows, copied(attributes["cluster_centers_"], "f8"))
                attributes |= self._label_all(points, codebook, weights)
        attributes["n_steps_"] = 1 if is_first else self.n_steps_ + 1
        self._publish(attributes | {"_online": updater.state, "_random": random})
        task.end(dict)
        return self

    def _centres_so_far(self) -> Floats:
        """The unrounded centres, unless the user has changed the published ones."""
        unrounded, published = self._unrounded, self._fitted_centres()
        if unrounded is None or unrounded.shape != published.shape:
            return published
        is_kept = in_steps(
            published, lambda span: (unrounded[span].astype("f4") == published[span]).all()
        )
        return unrounded if all(is_kept) else published

    def _best_start(self, X: Any, sampler: Sampler, n_starts: int) -> Floats:
        k, size = int(self.n_clusters), self.init_size or 3 * self.batch_size
        size = size if size >= k else 3 * k
        if n_starts == 1:
            return start_from(self.init, k, X, sampler.sample(size), sampler.random)
        judge, best, least = sampler.sample(size), None, math.inf
        for _ in range(n_starts):
            start = start_from(self.init, k, X, sampler.sample(size), sampler.random)
            codebook = codebook_for(judge.rows, start)
            inertia = self._label_all(judge, codebook, judge.weights)["inertia_"]
            if inertia < least * (1 - LEAST_GAIN):
                best, least = start, inertia
        assert best is not None
        return best

    def _run_batches(
        self, updater: OnlineUpdater, sampler: Sampler, batch_size: int, task: Task
    ) -> tuple[int, float]:
        """Returns the number of steps, and the smoothed error for each unit of weight."""
        n_rows = sampler.points.rows.n_rows
        if sampler.total_weight == 0:
            return 0, 0.0
        rate = min(1, 2 * batch_size / (n_rows + 1))
        smoothed, least, n_stalled, threshold = 0.0, math.inf, 0, -1.0
        most_steps, patience = self._limits(n_rows, batch_size)
        for n_steps in range(1, most_steps + 1):
            updater.fade((1 - 1 / n_steps) ** _RECENCY)
            batch = task.subtask("batch")
            step = updater.learn(sampler.draw(batch_size), self.reassignment_ratio)
            batch.end(lambda: sampler.points.metric.centre_attributes(updater.codebook.centres))
            error = float(step.error / step.weights.sum())
            # The first batch measures the seeding, not the centres learned.
            smoothed = error if n_steps <= 2 else smoothed + rate * (error - smoothed)
            if self.verbose:
                print(f"Batch {n_steps}, mean error {error}, smoothed {smoothed}.")
            if task.is_called_off:
                break
            if n_steps == 1:
                if self.tol > 0:
                    threshold = self.tol * column_variance(updater.codebook.centres, step)
                continue
            n_stalled = 0 if smoothed < least * (1 - LEAST_GAIN) else n_stalled + 1
            least = min(least, smoothed)
            if step.shift <= threshold or n_stalled >= patience:
                break
        return n_steps, smoothed

    def _limits(self, n_rows: int, batch_size: int) -> tuple[int, float]:
        """The most steps in all, and the most in a row without improvement."""
        most_steps, patience = self.max_iter * n_rows // batch_size, self.max_no_improvement
        if not isinstance(patience, str):
            return most_steps, math.inf if patience is None else patience
        if self.compute_labels:
            # The closing step on all the rows does better than more batches would.
            enough_rows = max(n_rows / 3, _ENOUGH_ROWS * self.n_clusters)
            most_steps = min(most_steps, max(_ENOUGH_BATCHES, math.ceil(enough_rows / batch_size)))
        return most_steps, _PATIENCE

    def _check_public(self, fields: Fields) -> None:
        super()._check_public(fields)
        fields.whole("n_steps_")

    def _store_private(self) -> dict[str, Any]:
        weights, errors, n_unreviewed = self._online
        return {
            "weights": weights,
            "errors": errors,
            "unreviewed": n_unreviewed,
            "random": self._random,
            "unrounded": self._unrounded,
        }

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        shape, unrounded = np.shape(self.cluster_centers_), None
        weights, errors = (fields.table(name, shape[:1], COUNTS) for name in ("weights", "errors"))
        # Format version 1 has none.
        if "unrounded" in fields and fields.raw("unrounded") is not None:
            unrounded = fields.table("unrounded", shape, "finite")
        return {
            "_online": OnlineState(weights, errors, fields.whole("unreviewed")),
            "_random": fields.value("random", "a random state", lambda r: type(r) is RandomState),
            "_unrounded": unrounded,
        }


def _own(random: RandomState) -> RandomState:
    """A copy to draw from or to keep, so that a model's generator moves only when it learns."""
    return copy.deepcopy(random)
