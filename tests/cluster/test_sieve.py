"""The filter in 8 bits never loses a near centre, and spares most of the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FORMS, blobs, on_python, squared_distances

from tallymeans import KMeans
from tallymeans._engine.config import kernels
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.search import frame_of
from tallymeans.cluster.assign import dense


def sifted(X, centres, n, sq_distances=None):
    sieve = kernels.sieve.Sieve(centres, *frame_of(centres))
    assert sieve.pack(slice(0, len(centres)))
    return sieve.nearest(
        Dense(X), indices := np.empty((len(X), n), np.int32), sq_distances
    ), indices


def share_measured(X, centres):
    """Checks the labels, and the nearest few with their distances."""
    expected = squared_distances(X, centres)
    order = expected.argsort(axis=1, kind="stable")
    for n in {1, min(19, len(centres))}:
        assert_array_equal(sifted(X, centres, n, found := np.empty((len(X), n)))[1], order[:, :n])
        assert_array_equal(found, np.take_along_axis(expected, order[:, :n], axis=1))
    n_measured, labels = sifted(X, centres, 1)
    assert_array_equal(labels, order[:, :1])
    return n_measured / expected.size


@pytest.mark.parametrize(("n_columns", "k"), [(1, 1), (3, 33), (37, 2500), (130, 70), (4100, 60)])
def test_ordinary_rows_measure_few_centres(backend, n_columns, k):
    X = blobs(k + 40, n_columns, 200)
    share = share_measured(X[k:] + 1e7, X[:k] + 1e7)
    assert share < (0.01 if k > 1000 else 0.9) or backend == "python"


@pytest.mark.parametrize("n_columns", [2, 50, 700])
def test_rows_a_hair_from_the_boundary(compiled, n_columns):
    random = np.random.default_rng(0)
    centres = random.normal(size=(40, n_columns))
    one, other = centres[random.integers(40, size=(2, 300))]
    shares = 0.5 + random.normal(size=(300, 1)) * 10.0 ** random.integers(-17, -1, (300, 1))
    assert 0 < share_measured(one + shares * (other - one), centres) < 0.3


def test_roundings_that_all_lean_one_way(compiled):
    """Two-valued vectors lose along themselves, where the bound is tight."""
    random = np.random.default_rng(0)
    for n_columns in range(300, 3000, 150):
        signs = random.choice([-1.0, 1], n_columns)
        lengths = np.r_[1, -1][:, None] * np.linspace(0.5, 1.5, 30)
        centres = lengths.reshape(-1, 1) * signs
        assert share_measured(random.uniform(-1.5, 1.5, (20, 1)) * signs, centres) < 0.9


def test_sizes_of_every_kind(compiled):
    random = np.random.default_rng(0)
    for _ in range(20):
        centres = random.normal(size=(90, 20)) * 10.0 ** random.choice(
            [-30, -3, 0, 0, 0, 6], (90, 1)
        )
        X = random.normal(size=(50, 20)) * 10.0 ** random.choice([-40, -3, 0, 9, 40], (50, 1))
        assert share_measured(np.r_[X, centres], centres) < 1


def test_ties_crowds_and_bad_cells(compiled):
    centres = np.r_[np.eye(8), np.eye(8)[:1], 5 + blobs(200, 8, 1) * 1e-4, -5 * np.ones((200, 8))]
    assert share_measured(np.r_[centres[[0, 1, 20, 300]], np.full((1, 8), 1e100)], centres) > 0.3
    for bad in (np.nan, 1e200):
        assert sifted(np.full((1, 8), bad), centres, 1)[0] is None


@pytest.mark.parametrize("spread", [1, 1e-6])
def test_nearest_is_exact_whether_the_trial_passes_or_not(compiled, spread):
    X = blobs(900, 20, 1) * spread + np.arange(900)[:, None] % 2
    indices, distances = KMeans.from_centers(X[:300]).nearest(X[300:], 7)
    expected = squared_distances(X[300:], X[:300])
    assert_array_equal(indices, expected.argsort(axis=1, kind="stable")[:, :7])
    assert_array_equal(distances, np.sqrt(np.sort(expected, axis=1)[:, :7]))


@pytest.mark.parametrize(("n_columns", "k"), [(16, 12), (131, 37), (300, 16)])
@pytest.mark.parametrize("spread", [1, 1e-2, 1e-9])
def test_distances_by_norms_lose_no_digits(compiled, n_columns, k, spread):
    X = blobs(140, n_columns, 1) * spread + np.arange(140)[:, None] % 3 + 1e4
    X[:, 8:][np.random.default_rng(0).random((140, n_columns - 8)) < 0.95] = 0
    model = KMeans.from_centers(X[:k])
    assert_allclose(found := model.transform(X), on_python(lambda: model.transform(X)), rtol=1e-11)
    assert_array_equal(model.transform(X[5:6]), found[5:6])
    X[77, 2] = 1e200
    with pytest.raises(ValueError, match="row 77, column 2"):
        model.transform(X)


@pytest.mark.parametrize("form", ["fortran", "strided", "pandas", "polars"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_predictions_are_exact(compiled, monkeypatch, form, metric):
    X = blobs(600, 70, 50).round()
    model = KMeans(90, init=X[:90], max_iter=1, metric=metric).fit(X := FORMS[form](X))
    model.cluster_centers_[80] = model.cluster_centers_[3]
    expected = model.predict(X)
    monkeypatch.setattr(dense, "is_worth_sifting", lambda *_: True)
    assert_array_equal(model.predict(X), expected)
    assert 3 in expected


def test_a_bad_cell_is_named(compiled, monkeypatch):
    monkeypatch.setattr(dense, "is_worth_sifting", lambda *_: True)
    model = KMeans(9, max_iter=1).fit(X := blobs(600, 70, 50))
    X[401, 5] = np.inf
    with pytest.raises(ValueError, match=r"row 401, column 5"):
        model.predict(X)
