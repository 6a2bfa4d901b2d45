"""The filter in 8 bits never gives a wrong label, and says when it is in doubt."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import FORMS, blobs, squared_distances

from tallymeans import KMeans
from tallymeans._engine.config import kernels
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.search import frame_of
from tallymeans.cluster.assign import dense


def sifted(X, centres):
    sieve, labels = kernels.sieve.Sieve(centres, *frame_of(centres)), np.empty(len(X), np.int32)
    assert sieve.pack(slice(0, len(centres)))
    sieve.assign(Dense(X), labels)
    return labels


def share_decided(X, centres):
    labels, expected = sifted(X, centres), squared_distances(X, centres).argmin(axis=1)
    assert_array_equal(labels[labels >= 0], expected[labels >= 0])
    return np.mean(labels >= 0)


@pytest.mark.parametrize(("n_columns", "k"), [(1, 1), (3, 33), (37, 2500), (130, 70), (4100, 60)])
def test_ordinary_rows_are_decided(backend, n_columns, k):
    X = blobs(k + 40, n_columns, 200)
    assert share_decided(X[k:] + 1e7, X[:k] + 1e7) > 0.9


@pytest.mark.parametrize("n_columns", [2, 50, 700])
def test_rows_a_hair_from_the_boundary(compiled, n_columns):
    random = np.random.default_rng(0)
    centres = random.normal(size=(40, n_columns))
    one, other = centres[random.integers(40, size=(2, 300))]
    shares = 0.5 + random.normal(size=(300, 1)) * 10.0 ** random.integers(-17, -1, (300, 1))
    assert 0.5 < share_decided(one + shares * (other - one), centres) < 1


def test_roundings_that_all_lean_one_way(compiled):
    """Two-valued vectors lose along themselves, where the bound is tight."""
    random = np.random.default_rng(0)
    for n_columns in range(300, 3000, 150):
        signs = random.choice([-1.0, 1], n_columns)
        lengths = np.r_[1, -1][:, None] * np.linspace(0.5, 1.5, 30)
        centres = lengths.reshape(-1, 1) * signs
        assert share_decided(random.uniform(-1.5, 1.5, (20, 1)) * signs, centres) > 0.9


def test_sizes_of_every_kind(compiled):
    random = np.random.default_rng(0)
    for _ in range(20):
        centres = random.normal(size=(90, 20)) * 10.0 ** random.choice(
            [-30, -3, 0, 0, 0, 6], (90, 1)
        )
        X = random.normal(size=(50, 20)) * 10.0 ** random.choice([-40, -3, 0, 9, 40], (50, 1))
        assert share_decided(np.r_[X, centres], centres) > 0


def test_ties_crowds_and_bad_cells_are_left_in_doubt(compiled):
    centres = np.r_[np.eye(8), np.eye(8)[:1], 5 + blobs(200, 8, 1) * 1e-4, -5 * np.ones((200, 8))]
    X = np.r_[centres[[0, 1, 20]], np.full((1, 8), np.nan), np.full((1, 8), 1e200)]
    assert_array_equal(sifted(X, centres), [-1, 1, -1, -1, -1])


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
