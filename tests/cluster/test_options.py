"""Starts, stopping, history, refinement, the cosine and mini-batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from support import blobs, column, squared_distances

from tallymeans import KMeans, MiniBatchKMeans, choose_k
from tallymeans.cluster.assign.assigner import Assigner
from tallymeans.cluster.refine.rounds import Effort

dense_and_csr = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
X = blobs(300, 2, 20) * [1, 3]


def test_history_is_plain_lloyd(backend):
    model = KMeans(5, init=X[:5], tol=0, keep_history=True).fit(X)
    assert model.history_.shape == (model.n_iter_ + 1, 5, 2)
    assert_array_equal(model.history_[0], X[:5])
    assert_array_equal(model.history_[-1], model.cluster_centers_)
    for before, after in zip(model.history_, model.history_[1:], strict=False):
        labels = squared_distances(X, before).argmin(axis=1)
        assert_allclose(after, [X[labels == label].mean(axis=0) for label in range(5)], atol=1e-12)
    assert not hasattr(model.set_params(keep_history=False).fit(X), "history_")


def test_atol_stops_at_the_first_small_move(backend):
    model = KMeans(5, init=X[:5], atol=0.4, keep_history=True).fit(X)
    moves = np.linalg.norm(np.diff(model.history_, axis=0), axis=(1, 2))
    assert 0 < moves[-1] <= 0.4 < moves[:-1].min()


def test_random_start_is_distinct_rows():
    rows = column([0] * 30 + [1, 2, 3])
    for seed in range(10):
        model = KMeans(4, init="random", n_init=1, keep_history=True, random_state=seed).fit(rows)
        assert sorted(model.history_[0, :, 0]) == [0, 1, 2, 3]


def test_callable_start_gets_the_rows_as_given():
    calls = []

    def first_rows(rows, k, random_state):
        calls.append(random_state.randint(10))
        return rows[:k]

    model = KMeans(3, init=first_rows, keep_history=True).fit(X + 100)
    assert len(calls) == 10
    assert_array_equal(model.history_[0], X[:3] + 100)


def test_algorithm_changes_nothing():
    lloyd, elkan = (KMeans(6, algorithm=a, random_state=0).fit(X) for a in ("lloyd", "elkan"))
    assert_array_equal(lloyd.cluster_centers_, elkan.cluster_centers_)


def test_refinement_keeps_only_improvements():
    gains = []
    for seed in range(10):
        plain, auto, full = (
            KMeans(16, refine=refine, keep_history=True, random_state=seed).fit(X)
            for refine in (False, "auto", True)
        )
        for model in (auto, full):
            assert_array_equal(model.history_[: len(plain.history_)], plain.history_)
            assert_array_equal(model.history_[-1], model.cluster_centers_)
            assert (len(model.history_) > len(plain.history_)) == (model.inertia_ < plain.inertia_)
            assert_array_equal(model.labels_, model.predict(X))
        gains.append([1 - auto.inertia_ / plain.inertia_, 1 - full.inertia_ / plain.inertia_])
    assert np.min(gains) >= 0
    assert 0.01 < np.mean(gains, axis=0)[0] < np.mean(gains, axis=0)[1]


def test_plain_gains_are_followed_when_patience_is_spent(monkeypatch):
    monkeypatch.setattr("tallymeans.cluster.trainer.effort_for", lambda *_: Effort(0, 1, 300))
    rows = column([10 * group + step for group in range(12) for step in (0, 1)])
    for seed in range(10):
        assert KMeans(12, init="random", n_init=1, random_state=seed).fit(rows).inertia_ == 6


def test_a_given_start_is_refined_only_on_request():
    rows, start = column([0, 1, 10, 11, 20, 21]), column([0, 1, 15])
    for init in (start, lambda *_, **__: start):
        assert KMeans(3, init=init).fit(rows).inertia_ == 101
        assert KMeans(3, init=init, refine=True).fit(rows).inertia_ == 1.5


def test_refinement_keeps_to_its_cap(monkeypatch):
    steps, advance = [], Assigner.advance
    monkeypatch.setattr(Assigner, "advance", lambda self: steps.append(1) or advance(self))
    KMeans(16, max_iter=3, refine=True, random_state=0).fit(X)
    assert 3 * 10 < len(steps) <= 3 * (1 + 10 + 1)


@dense_and_csr
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_cosine(backend, form, estimator):
    rows = blobs(90, 7, 4)
    lengths = 10.0 ** np.random.default_rng(0).integers(-200, 200, (90, 1))
    options = {"n_clusters": 4, "metric": "cosine", "max_iter": 20, "random_state": 0}
    model = estimator(**options).fit(form(rows * lengths))
    distances = 1 - normalize(rows) @ model.cluster_centers_.T
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert_allclose(model.transform(form(rows)), distances, atol=1e-14)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_allclose([model.inertia_, -model.score(form(rows))], distances.min(axis=1).sum())
    assert_allclose(model.cluster_centers_, estimator(**options).fit(rows).cluster_centers_)


@dense_and_csr
def test_cosine_of_all_zero_rows(backend, form):
    rows = np.r_[np.zeros((3, 4)), blobs(30, 4, 3)]
    options = {"n_clusters": 3, "init": rows[3:6], "metric": "cosine"}
    model, without = KMeans(**options).fit(form(rows)), KMeans(**options).fit(form(rows[3:]))
    assert_allclose(model.cluster_centers_, without.cluster_centers_)
    assert_allclose(model.inertia_, without.inertia_ + 3)
    assert not model.labels_[:3].any()
    assert not model.predict(form(rows[:3])).any()
    assert_array_equal(model.transform(form(rows[:3])), np.ones((3, 3)))
    assert_array_equal(model.nearest(form(rows[:1]), 2), [[[0, 1]], [[1, 1]]])
    for estimator in (KMeans, MiniBatchKMeans):
        with pytest.warns(ConvergenceWarning):
            assert estimator(2, metric="cosine").fit(form(rows[:3])).inertia_ == 3


@dense_and_csr
def test_cosine_of_rows_that_cancel(backend, form):
    model = KMeans(1, metric="cosine").fit(form(column([2, -3])))
    assert (abs(model.cluster_centers_[0, 0]), model.inertia_) == (1, 2)


@dense_and_csr
@pytest.mark.parametrize("n", [1, 3, 20])
def test_nearest(backend, form, n):
    model = KMeans(20, init=X[:20], max_iter=1).fit(X)
    indices, distances = model.nearest(form(X), n)
    assert_array_equal(indices, model.transform(X).argsort(axis=1)[:, :n])
    assert_allclose(distances, np.sort(model.transform(X), axis=1)[:, :n])
    with pytest.raises(ValueError, match="n=21 is more than the 20 clusters"):
        model.nearest(X, 21)


@dense_and_csr
def test_partial_fit_averages_what_a_centre_has_won(backend, form):
    model = MiniBatchKMeans(2, init=column([0, 100]))
    model.partial_fit(form(column([1, 3, 90]))).partial_fit(form(column([8])), None, [2])
    assert_allclose(model.cluster_centers_, [[5], [90]])
    assert (model.n_steps_, model.inertia_, list(model.labels_)) == (2, 18, [0])


@pytest.mark.parametrize("ratio", ["auto", 0.01])
def test_streaming_finds_a_cluster_that_comes_late(ratio):
    random = np.random.default_rng(0)
    model = MiniBatchKMeans(3, init=column([0, 10, -3]), reassignment_ratio=ratio, random_state=0)
    for _ in range(60):
        model.partial_fit(random.choice([0.0, 10.0, 20.0], (100, 1)))
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [0, 10, 20], atol=1.5)


def test_mini_batch_stops_as_told():
    options = {"batch_size": 50, "max_iter": 20, "random_state": 0}
    whole = MiniBatchKMeans(4, max_no_improvement=None, **options).fit(X)
    assert (whole.n_steps_, whole.n_iter_) == (120, 20)
    assert MiniBatchKMeans(4, max_no_improvement=None, tol=0.01, **options).fit(X).n_steps_ < 40
    assert MiniBatchKMeans(4, max_no_improvement=3, **options).fit(X).n_steps_ < 60
    unlabelled = MiniBatchKMeans(4, compute_labels=False, **options).fit(X)
    assert not hasattr(unlabelled, "labels_")
    assert_allclose(unlabelled.inertia_, -unlabelled.score(X), rtol=0.2)


@pytest.mark.parametrize("flag", [np.False_, np.True_])
def test_a_search_takes_numpy_flags(flag):
    model = KMeans(50, keep_history=flag, random_state=0).fit(blobs(8000, 100, 50))
    assert hasattr(model, "history_") == flag


def test_bad_settings_after_the_fit_are_named():
    X = blobs(50, 2, 2)
    with pytest.raises(ValueError, match="'metric' parameter"):
        choose_k(X, range(2, 5), KMeans(metric="cosin"))
    with pytest.raises(ValueError, match="more than the 2 clusters"):
        KMeans(2).fit(X).nearest(X[:1], 10**30)


def test_centres_may_be_replaced_by_a_list():
    model = MiniBatchKMeans(2, random_state=0).fit(blobs(50, 2, 2))
    model.cluster_centers_ = [[0.0, 0.0], [3.0, 4.0]]
    assert model.transform(np.zeros((1, 2), np.float32)).tolist() == [[0, 5]]
    assert model.partial_fit([[3.0, 4.0]]).labels_.tolist() == [1]
