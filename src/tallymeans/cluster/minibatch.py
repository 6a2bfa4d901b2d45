"""The mini-batch K-means estimator (Sculley, 2010)."""

import contextlib
import copy
import functools
from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from tallymeans._base.deferred import Deferring
from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_flag, check_number, check_whole
from tallymeans._base.prepared import keep, take
from tallymeans._base.progress import Task
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.values import Rule, check_values, locate_bad_value
from tallymeans._data.weights import read_weights
from tallymeans._engine.config import backend_name, with_settings_fixed
from tallymeans._engine.rows import SparseRows
from tallymeans._engine.steps import in_steps
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.cluster.assign import codebook_for
from tallymeans.cluster.assign.codebook import Codebook, weighted_sum
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.method import suits_search
from tallymeans.cluster.metric import RULES, Points, metric_for
from tallymeans.cluster.samples import compacted, draw_sample, n_counted, sample_size
from tallymeans.cluster.search.rows import TooFineError
from tallymeans.cluster.seeding.starts import count_starts
from tallymeans.cluster.update.batches import (
    Batches,
    Learned,
    best_start,
    learn_by_search,
    learn_from_batches,
)
from tallymeans.cluster.update.online import OnlineState, OnlineUpdater
from tallymeans.cluster.update.sampler import Sampler
from tallymeans.cluster.update.stream import DenseStream, SparseBacklog, SparseStream, Stream
from tallymeans.cluster.update.summary import Summary, is_surprising, recluster

_FITS_FLOAT32 = Rule(
    lambda values: np.abs(values) > np.finfo(np.float32).max,
    "The model's centres are float32, as its first batch was, and cannot hold this value",
)


class MiniBatchKMeans(Deferring, BaseKMeans):
    """K-means from small random batches: sooner than `KMeans`, and a little less good.

    Parameters
    ----------
    n_clusters, init, max_samples, metric, verbose, random_state
        As for `KMeans`. Where that would search, `fit` is a quick search that scans each row once,
        unless `tol`, `max_no_improvement`, `init_size`, `n_init` or `reassignment_ratio` is set.
    max_iter : int, default=100
        The most passes over the data.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Whether to end with `labels_` and an exact `inertia_`. `fit` then also refills empty
        clusters, and after random batches takes one step on all the rows.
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
        than it would be elsewhere, so a small, far cluster keeps its centre. It also lets
        `partial_fit` find clusters that arrive late, unless the centres were given.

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
    _private_attributes = ("_online", "_summary", "_random", "_unrounded")
    _tables = ("cluster_centers_", "_unrounded")
    _online: OnlineState
    _summary: Summary
    _random: RandomState
    #: float32 centres as they were learned: a long stream moves them by less than their rounding.
    _unrounded: Floats | None
    n_steps_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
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
        max_samples: float | None = None,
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
        self.max_samples = max_samples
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
        warn_of_other_order(X=X, sample_weight=sample_weight)
        task = Task.of_fit(self, X, y, sample_weight, params, None)
        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            points = self._points(rows, weights)
            learned = self._learn(X, points, n_starts, random, task)
            centres = points.metric.centres(unrounded := learned.centres)
            if self.compute_labels:
                last = learned.finish(centres)
                unrounded = centres = last.centres
                self._warn_of_spare_centres(last.assignment.n_filled)
                labels = last.assignment.labels
                attributes |= self._label_attributes(points, weights, labels, last.error)
            else:
                if not learned.has_read_all:
                    # It may have missed a bad cell.
                    origin = codebook_for(rows, centres[:1])
                    weighted_sum(origin.distances_to_first(rows), None)
                total = rows.n_rows if points.weights is None else float(points.weights.sum())
                attributes["inertia_"] = points.metric.inertia(learned.mean_error * total)
        if not isinstance(self.random_state, Integral):
            random = _own(random)
        attributes |= {"n_iter_": learned.n_passes, "n_steps_": learned.n_batches}
        attributes |= {"_online": learned.state, "_random": random}
        attributes["_summary"] = Summary.blank(rows.n_columns)
        attributes["_unrounded"] = unrounded if points.metric.style.float32 else None
        self._publish(attributes | points.metric.centre_attributes(centres))
        task.end(dict)
        return self

    def _learn(
        self, X: Any, points: Points, n_starts: int, random: RandomState, task: Task
    ) -> Learned:
        k, batches = int(self.n_clusters), self._batches()
        sample = draw_sample(points, sample_size(self.max_samples, n_counted(points), k), random)
        # A setting of the batches that the user gave is for Sculley's method to obey.
        is_free = batches == Batches(self.batch_size, self.max_iter, verbose=bool(self.verbose))
        is_free &= isinstance(self.init, str) and self.init == "auto" and n_starts == 1
        if is_free and suits_search(sample, k):
            with contextlib.suppress(TooFineError):
                return learn_by_search(points, sample, k, batches, random, task)
        sampler = Sampler(points if sample is points else compacted(sample), random)
        start = best_start(self.init, k, n_starts, X, sampler, batches)
        return learn_from_batches(points, sampler, start, batches, self.compute_labels, task)

    def _batches(self) -> Batches:
        return Batches(
            self.batch_size,
            self.max_iter,
            self.tol,
            self.max_no_improvement,
            self.init_size,
            self.reassignment_ratio,
            bool(self.verbose),
        )

    @all_or_nothing
    @with_callbacks
    @with_settings_fixed
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Take one step on these rows. The first batch needs at least `n_clusters` of them."""
        self._check_parameters()
        if is_first := not (self._current_backlog() or hasattr(self, "cluster_centers_")):
            rows, attributes = self._read_first(X)
            self._check_size(rows)
            attributes["_random"], dtype = _own(check_random_state(self.random_state)), rows.dtype
        else:
            rows, attributes = self._read(X), self._kept_attributes()
            attributes["_random"], dtype = self._random, self._centres_dtype()
        weights = read_weights(sample_weight, rows.n_rows, may_be_zero=not is_first)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        task = Task.of_fit(self, X, y, sample_weight, params, method="partial_fit")
        if dtype == np.float32 and rows.dtype == np.float64 and self.metric == "euclidean":
            check_values(rows, (*RULES, _FITS_FLOAT32))

        @functools.cache
        def random() -> RandomState:
            attributes["_random"] = _own(attributes["_random"])
            return attributes["_random"]

        with locate_bad_value(rows, RULES), np.errstate(all="ignore"):
            points = metric_for(self.metric, dtype).points(rows, weights)
            stream = self._first_stream(X, points, random()) if is_first else self._resumed(points)
            labels = stream.searcher.labels_of(points.rows)
            learned, is_moved = self._step(stream.learner, points, labels, random, is_first)
            centres, codebook = stream.publish(points.metric, is_moved)
            attributes |= learned | centres
            if self.compute_labels:
                attributes |= self._label_all(points, codebook, weights, labels)
        self._publish(attributes | {"n_steps_": 1 if is_first else self.n_steps_ + 1})
        if stream.close():
            keep(self, *self._stream_key(), stream)
        task.end(dict)
        return self

    def _first_stream(self, X: Any, points: Points, random: RandomState) -> Stream:
        sampler = Sampler(points, random)
        centres = best_start(self.init, int(self.n_clusters), 1, X, sampler, self._batches())
        return self._open_stream(points, centres, centres)

    def _open_stream(self, points: Points, centres: Floats, published: Floats) -> Stream:
        if isinstance(points.rows, SparseRows):
            return SparseStream(centres, points.metric)
        return DenseStream(points.rows, centres, published, bool(self.compute_labels))

    def _stream_key(self) -> tuple[Hashable, tuple[Any, ...]]:
        sources = () if self._current_backlog() else (self.cluster_centers_,)
        return ("stream", backend_name()), sources

    def _resumed(self, points: Points) -> Stream:
        """A kept stream holds while the centres are unchanged, or are still its own backlog."""
        kept = take(self, *self._stream_key())
        is_current = kept and kept.backlog is self._current_backlog()
        if is_current and kept.suits(points.rows, bool(self.compute_labels)):
            return kept
        published = self._fitted_centres()
        return self._open_stream(points, self._centres_so_far(published), published)

    def _step(
        self,
        codebook: Codebook,
        batch: Points,
        labels: Labels,
        random: Callable[[], RandomState],
        is_first: bool,
    ) -> tuple[dict[str, Any], Array]:
        """Move the codebook's centres. Gives the stream's new state, and which centres moved."""
        state = OnlineState.blank(codebook.n_centres) if is_first else self._online
        summary = Summary.blank(batch.rows.n_columns) if is_first else self._summary
        updater = OnlineUpdater(codebook, state, random)
        step = updater.learn(batch, self.reassignment_ratio, labels)
        # Centres that the user gave keep their meanings.
        is_free = self.reassignment_ratio == "auto" and isinstance(self.init, str)
        if is_free and is_surprising(state, batch, step):
            before = self._centres_so_far(self._fitted_centres())
            summary, centres, updater.state = recluster(summary, before, state, batch, random())
            codebook.move_to(centres)
            updater.is_moved[:] = True
        return {"_online": updater.state, "_summary": summary}, updater.is_moved

    def _caught_up(self, backlog: SparseBacklog) -> dict[str, Any]:
        return backlog.attributes()

    def _centres_dtype(self) -> np.dtype[Any]:
        if backlog := self._current_backlog():
            return backlog.metric.dtype
        return np.asarray(self.cluster_centers_).dtype

    def _centres_so_far(self, published: Floats) -> Floats:
        """The unrounded centres, unless the user has changed the published ones."""
        unrounded = self._unrounded
        if unrounded is None or unrounded.shape != published.shape:
            return published
        is_kept = in_steps(
            published, lambda span: (unrounded[span].astype("f4") == published[span]).all()
        )
        return unrounded if all(is_kept) else published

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
            "summary": self._summary._asdict() if len(self._summary.weights) else None,
        }

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        shape, unrounded = np.shape(self.cluster_centers_), None
        weights, errors = (fields.table(name, shape[:1], COUNTS) for name in ("weights", "errors"))
        # Format version 1 has neither of these.
        summary = Summary.blank(shape[1])
        if "summary" in fields and fields.raw("summary") is not None:
            summary = Summary.restored(fields.within(fields.raw("summary"), "The summary"), *shape)
        if "unrounded" in fields and fields.raw("unrounded") is not None:
            unrounded = fields.table("unrounded", shape, "finite")
        return {
            "_online": OnlineState(weights, errors, fields.whole("unreviewed")),
            "_random": fields.value("random", "a random state", lambda r: type(r) is RandomState),
            "_unrounded": unrounded,
            "_summary": summary,
        }


def _own(random: RandomState) -> RandomState:
    """A copy to draw from or to keep, so that a model's generator moves only when it learns."""
    return copy.deepcopy(random)
