"""Small inputs that K-means is often wrong on, with their right values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import blobs, column

from tallymeans import ClusteredNB, KMeans, MiniBatchKMeans, kmeans_plusplus
from tallymeans.cluster.metric import Cosine

pytestmark = pytest.mark.usefixtures("backend")
dense_and_csr = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@dense_and_csr
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_far_from_the_origin(form, estimator):
    X = form(column([0, 1, 10, 11]) + 1.7e9)
    model = estimator(2, random_state=0).fit(X)
    a, b, c, d = model.predict(X)
    assert a == b != c == d
    assert_array_equal(np.sort(model.transform(X)[0]), [0.5, 10.5])


@dense_and_csr
def test_centring_is_not_enough(form):
    X = form(column([-1e5] * 4 + [1e5, 1e5 + 1, 1e5 + 10, 1e5 + 11], np.float32))
    assert [KMeans(3, random_state=seed).fit(X).inertia_ for seed in range(5)] == [1] * 5


@dense_and_csr
@pytest.mark.parametrize("max_iter", [1, 300])
def test_empty_cluster(form, max_iter):
    model = KMeans(3, init=column([-3, 8, 11]), max_iter=max_iter).fit(form(column([2, 2, 4, 7])))
    assert model.inertia_ == 0


@dense_and_csr
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "random", np.zeros((3, 1))], ids=str)
def test_duplicates(form, estimator, init):
    X = form(column([0] * 20 + [1, 2]))
    for seed in range(8):
        assert estimator(3, init=init, n_init=1, max_iter=9, random_state=seed).fit(X).inertia_ == 0


@dense_and_csr
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(form, metric, init):
    X = form(np.array([[0.1, 0.7], [0.3, 0.1]] * 7, np.float32))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\).*n_clusters \(5\)"):
        model = KMeans(5, init=init, metric=metric, random_state=0).fit(X)
    assert model.inertia_ <= (1e-13 if metric == "cosine" else 0)
    assert model.n_iter_ == 1


@dense_and_csr
@pytest.mark.parametrize("outlier", [1e4, 1e12])
def test_one_outlier_does_not_end_the_fit(form, outlier):
    X = form(column([*range(10), outlier]))
    assert KMeans(3, init=column([0, 1, outlier])).fit(X).inertia_ == 20


def test_an_outlier_that_leaves_takes_no_digits_with_it():
    X = column([1e20, 0.1, 0.2, 0.6, 3e20, 1.1e20])
    model = KMeans(2, init=column([0.9e20, 1.15e20]), tol=0).fit(X, None, [1, 1, 1, 1, 0.01, 1e3])
    assert_allclose(model.cluster_centers_[0], 0.3, rtol=1e-15)


def test_obvious_clusters_are_found():
    stencil, grid = (np.indices((side, side)).reshape(2, -1).T for side in (3, 6))
    X = (6 * grid[:, None] + stencil).reshape(-1, 2)
    assert [KMeans(36, random_state=seed).fit(X).inertia_ for seed in range(20)] == [432] * 20


@pytest.mark.parametrize("batch_size", [32, 1024])
def test_mini_batch_keeps_a_small_cluster(batch_size):
    X, start = column([0] * 500 + [1] * 500 + [1000] * 2), column([0, 1, 1000])
    for seed in range(5):
        model = MiniBatchKMeans(3, init=start, batch_size=batch_size, max_iter=9, random_state=seed)
        assert model.fit(X).inertia_ == 0
        assert_array_equal(model.set_params(compute_labels=False).fit(X).cluster_centers_, start)
    model = MiniBatchKMeans(3, init=start)
    for _ in range(20):
        model.partial_fit(X[:1000])
    assert_array_equal(model.cluster_centers_, start)


@dense_and_csr
def test_weight_zero_is_an_absent_row(form):
    X = blobs(40, 2, 3)
    padded, weights = form(np.r_[[[1e6, 1e6]], X]), np.r_[0, np.ones(40)]
    start = np.r_[X[:2], [[9e5, 9e5]]]
    expected = KMeans(3, init=start).fit(X)
    assert_allclose(KMeans(3, init=start).fit(padded, None, weights).inertia_, expected.inertia_)
    for estimator in (KMeans, MiniBatchKMeans):
        for init in ("k-means++", "random"):
            model = estimator(3, init=init, max_iter=5, random_state=0).fit(padded, None, weights)
            assert model.cluster_centers_.max() < 100


@dense_and_csr
def test_weights_are_repeats(form):
    X, weights = blobs(60, 3, 4), np.arange(60) % 3 + 1
    weighted = KMeans(4, init=X[:4]).fit(form(X), sample_weight=weights)
    repeated = KMeans(4, init=X[:4]).fit(form(X.repeat(weights, axis=0)))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_allclose(weighted.inertia_, repeated.inertia_)


@dense_and_csr
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_columns", [3, 590, 5000])
@pytest.mark.parametrize("lengths", [[1, 1, 1, 1], [1, 3, 7, 11]])
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_one_direction_is_one_cluster(form, dtype, n_columns, lengths, estimator):
    X = form(np.outer(lengths, np.ones(n_columns)).astype(dtype))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(1\)"):
        model = estimator(2, metric="cosine", random_state=0).fit(X)
    assert_array_equal(model.labels_, 0)


@dense_and_csr
def test_refilling_ends_even_if_rounding_passes_for_distance(monkeypatch, form):
    monkeypatch.setattr(Cosine, "resolution", lambda *_: 0.0)
    with pytest.warns(ConvergenceWarning):
        KMeans(3, metric="cosine", random_state=0).fit(form(np.ones((4, 590))))


def test_copies_of_a_long_text_are_one_part():
    X, y = np.repeat(np.kron(np.eye(2), np.ones(590)), 30, axis=0), np.arange(60) // 30
    assert list(ClusteredNB(random_state=0).fit(X, y).part_classes_) == [0, 1]


@dense_and_csr
@pytest.mark.parametrize(
    "call", [KMeans(2).fit, MiniBatchKMeans(2).fit, MiniBatchKMeans(2).partial_fit]
)
def test_values_too_small_to_square_are_refused(form, call):
    with pytest.raises(ValueError, match=r"too small.*1.1e-164"):
        call(form(column([0, 1, 10, 11]) * 1e-165))
    assert KMeans(2).fit(form(column([0, 1, 10, 11]) * 1e-140)).inertia_ == pytest.approx(
        1e-280, rel=1e-9, abs=0
    )


def test_seeding_past_the_table_limit_is_refused():
    with pytest.raises(ValueError, match="300 clusters by 1,048,576 columns"):
        kmeans_plusplus(sparse.eye_array(300, 2**20, format="csr"), 300)
    with pytest.raises(ValueError, match="1,000,000,000 trials"):
        kmeans_plusplus(np.eye(3), 2, n_local_trials=10**9)
