"""Learning from a sample of the rows, and from a stream whose clusters arrive late."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import blobs, interrupted, memory_growth, on_python, planted

from tallymeans import KMeans, MiniBatchKMeans, load, save
from tallymeans.cluster import minibatch, samples

both = pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])


@both
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("shape", [(3, 6, 400, 20), (150, 60, 200, 2)], ids=["small", "searched"])
def test_a_sample_gives_the_centres_and_all_rows_the_inertia(estimator, form, shape):
    X, centres = planted(*shape, seed=0)
    best, X = KMeans(len(centres), init=centres).fit(X).inertia_, form(X)
    model = estimator(len(centres), max_samples=0.4, random_state=0).fit(X)
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(model.inertia_, -model.score(X), rtol=1e-12)
    assert best * (1 - 1e-9) <= model.inertia_ < best * (1.02 if estimator is KMeans else 1.1)


@pytest.mark.parametrize(
    ("max_samples", "size"), [(1, 1), (7, 7), (0.25, 5), (1e-9, 1), (1.0, 20), (99, 20)]
)
@pytest.mark.parametrize("pile_rows", [2**20, 6])
def test_a_sample_has_so_many_different_rows_that_have_weight(
    monkeypatch, pile_rows, max_samples, size
):
    monkeypatch.setattr(samples, "_PILE_ROWS", pile_rows)
    model = KMeans(1, max_samples=max_samples).fit(np.eye(40), sample_weight=np.arange(40) % 2)
    assert_allclose(np.sort(model.cluster_centers_[0, 1::2])[-size:], 1 / size)


@both
def test_a_sample_keeps_the_heavy_rows_and_the_weight_of_the_light_ones(estimator):
    X, weights = np.r_[np.ones(5), np.zeros(5000)][:, None], np.r_[np.full(5, 1e3), np.ones(5000)]
    for seed in range(3):
        model = estimator(1, max_samples=0.2, random_state=seed).fit(X, sample_weight=weights)
        assert_allclose(model.cluster_centers_, 0.5, atol=0.03)


def test_a_large_sample_is_not_copied(monkeypatch):
    X, model = blobs(3000, 5, 9), KMeans(9, max_samples=0.5, metric="cosine", random_state=0)
    expected = model.fit(X).cluster_centers_
    monkeypatch.setattr(samples, "bytes_for_bounds", lambda rows: 0)
    assert_allclose(model.fit(X).cluster_centers_, expected, rtol=1e-12)


@both
@pytest.mark.parametrize("max_samples", [0, 2, -1, 0.0, 1.5, 100.0, np.nan, True, "all"])
def test_a_bad_sample_size_is_refused(estimator, max_samples):
    with pytest.raises(ValueError, match="max_samples"):
        estimator(3, max_samples=max_samples).fit(blobs(200, 2, 3))


def streamed(X, k, batch_size, model=None, **options):
    model = model or MiniBatchKMeans(k, random_state=0, **options)
    for start in range(0, X.shape[0], batch_size):
        model.partial_fit(X[start : start + batch_size])
    return model


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "a3", "unbalance"])
def test_benchmarks_in_the_order_of_their_files(data, name):
    known = pd.read_csv(data / "sipu/reference_sse.csv", index_col="name").loc[name]
    X = np.loadtxt(data / f"sipu/{name}.txt")
    assert -streamed(X, int(known["k"]), 500).score(X) < 1.1 * known["sse_lloyd_from_gt"]


@pytest.mark.parametrize(
    ("form", "metric", "batch_size", "spread"),
    [
        (np.asarray, "euclidean", 200, 3),
        (np.float32, "euclidean", 200, 0.4),
        (np.asarray, "euclidean", 25, 3),
        (np.asarray, "euclidean", 1500, 3),
        (np.asarray, "cosine", 200, 3),
        (sparse.csr_array, "euclidean", 200, 3),
        (sparse.csr_array, "cosine", 200, 3),
    ],
)
def test_clusters_that_arrive_one_by_one(form, metric, batch_size, spread):
    X, centres = planted(200, 20, 200, spread, seed=0)
    best = KMeans(20, init=centres, metric=metric).fit(X).inertia_
    model = streamed(form(X), 20, batch_size, metric=metric)
    assert -model.score(X) < 1.05 * best
    assert len(model._summary.weights) <= 4 * 20


def test_a_stream_is_the_same_on_every_backend(compiled):
    X, _ = planted(6, 8, 60, 9, seed=0)
    expected = on_python(lambda: streamed(X, 8, 50).cluster_centers_)
    assert_allclose(streamed(X, 8, 50).cluster_centers_, expected, rtol=1e-9)


def test_a_cluster_that_trickles_in_late():
    random = np.random.default_rng(0)
    model = streamed(early := random.normal(size=(20_000, 8)), 4, 1000)
    late = random.normal(size=(20_000, 8))
    late[::50] += 7
    streamed(late, 4, 200, model)
    best = KMeans(4, random_state=0).fit(np.r_[early, late]).inertia_
    assert -model.score(np.r_[early, late]) < 1.05 * best


def test_a_model_too_large_for_a_summary_still_finds_them(monkeypatch):
    monkeypatch.setattr("tallymeans.cluster.update.summary._MOST_CELLS", 0)
    X, centres = planted(30, 12, 100, 3, seed=0)
    model = streamed(X, 12, 100)
    assert len(model._summary.weights) == 0
    assert -model.score(X) < 1.05 * KMeans(12, init=centres).fit(X).inertia_


@pytest.mark.parametrize(
    ("shape", "k", "batch_size", "most"),
    [((40_000, 10, 30), 20, 200, 9), ((20_000, 300, 25), 128, 512, 1)],
    ids=["few centres", "idle centres, which split clusters"],
)
def test_a_steady_stream_is_seldom_reclustered(monkeypatch, shape, k, batch_size, most):
    calls, recluster = [], minibatch.recluster
    monkeypatch.setattr(minibatch, "recluster", lambda *given: calls.append(1) or recluster(*given))
    streamed(blobs(*shape), k, batch_size)
    assert len(calls) <= most


@pytest.mark.parametrize("options", [{"init": np.array([[0.0], [1]])}, {"reassignment_ratio": 0}])
def test_given_centres_and_ratios_keep_to_running_means(options):
    model = MiniBatchKMeans(2, **options).partial_fit([[0], [1]]).partial_fit([[100], [100], [100]])
    assert_allclose(np.sort(model.cluster_centers_.ravel()), [0, 301 / 4])


def test_a_stored_stream_goes_on_alike(tmp_path):
    X, _ = planted(5, 10, 100, 9, seed=0)
    model = streamed(X[:500], 10, 100)
    save(model, tmp_path / "model")
    copies = [load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    expected = streamed(X[500:], 10, 100, model).cluster_centers_
    for copy in copies:
        assert_array_equal(streamed(X[500:], 10, 100, copy).cluster_centers_, expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_float32_stream_follows_a_slow_drift(form):
    batches = np.linspace(1e4, 1e4 + 2, 4000 * 16, dtype="f4").reshape(4000, 16, 1)
    model = MiniBatchKMeans(1, compute_labels=False)
    for number, batch in enumerate(batches):
        model.partial_fit(form(batch))
        if number == 2000:
            model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.cluster_centers_, np.float32([[10001]]), strict=True)
    with pytest.raises(ValueError, match=r"float32.*row 0, column 0 is 1e.40"):
        model.partial_fit(form([[1e40]]))
    assert (model.cluster_centers_[0, 0], model.n_steps_) == (10001, 4000)
    model.cluster_centers_[0, 0] = 5
    assert model.partial_fit(form([[5]])).cluster_centers_[0, 0] == 5


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"reassignment_ratio": 0.5}])
def test_a_sparse_stream_is_the_same_whether_or_not_its_centres_are_read(backend, dtype, options):
    X = blobs(900, 30, 6) + 40 * (np.arange(900) >= 600)[:, None]
    X = sparse.csr_array((X * (X > 0.5)).astype(dtype))
    unread, read = (MiniBatchKMeans(6, random_state=0, **options) for _ in range(2))
    edges = [0, 200, 201, 203, 400, 401, 600, 800, 802]
    for rows in map(slice, edges[:-1], edges[1:], strict=True):
        read = pickle.loads(pickle.dumps(read.partial_fit(X[rows])))
        assert "cluster_centers_" not in vars(unread.partial_fit(X[rows]))
        assert_array_equal(unread.labels_, read.predict(X[rows]))
        assert_allclose(unread.inertia_, -read.score(X[rows]), rtol=1e-12)
    assert_array_equal(unread.cluster_centers_, read.cluster_centers_)
    assert unread.cluster_centers_.dtype == dtype


def test_a_sparse_row_costs_its_centre_and_a_failed_one_nothing():
    X = sparse.random_array((300, 20_000), density=0.0005, format="csr", random_state=0)
    model, expected = (MiniBatchKMeans(100, random_state=0).partial_fit(X) for _ in range(2))
    n_steps = interrupted(lambda: expected.partial_fit(X[:1]), 0)
    assert memory_growth(lambda: model.partial_fit(X[:1])) < 8 * 100 * 20_000 / 10
    with pytest.raises(KeyboardInterrupt):
        interrupted(lambda: model.partial_fit(X[1:2]), n_steps - 1)
    found, expected = (each.partial_fit(X[2:3]).cluster_centers_ for each in (model, expected))
    assert_array_equal(found, expected)
