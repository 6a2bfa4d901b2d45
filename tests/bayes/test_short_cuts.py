"""The short cuts that many rows take give the answers, and the errors, of the long way."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import DTYPES, counts, on_python

import tallymeans
from tallymeans import BernoulliNB, CategoricalNB, MultinomialNB
from tallymeans._data.tallies import categories
from tallymeans._engine.config import kernels
from tallymeans._kernels import python
from tallymeans._kernels.shared.blocks import Dense
from tallymeans.bayes.families.screening import screen_for

LINEAR = ["BernoulliNB", "ComplementNB", "MultinomialNB"]


def assert_predicts_the_best(model, X):
    assert_array_equal(model.predict(X), model.predict_joint_log_proba(X).argmax(axis=1))


@pytest.mark.parametrize("threshold", [None, 1.0])
@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "f8"])
def test_the_screen_tells_most_rows_as_its_twin_does(compiled, dtype, threshold):
    random = np.random.default_rng(0)
    for n_rows, n_columns, k in [(1, 16, 2), (33, 17, 3), (47, 63, 4), (70, 65, 7), (50, 300, 41)]:
        X = counts(n_rows, n_columns, 1)[0].astype(dtype)
        table, starts = random.normal(size=(n_columns, k)), random.normal(size=k)
        found, twin = np.empty((2, n_rows), np.int32)
        kernels.screen.clear_classes(Dense(X), screen_for(table, starts, threshold), found)
        python.screen.clear_classes(Dense(X), screen_for(table, starts, threshold), twin)
        best = ((X if threshold is None else threshold < X) @ table + starts).argmax(axis=1)
        for labels in found, twin:
            assert np.mean(labels >= 0) > 0.9
            assert_array_equal(labels[labels >= 0], best[labels >= 0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LINEAR)
def test_screened_rows_of_any_dtype(compiled, tiny_blocks, name, dtype):
    X, y = counts(530, 53, 5)
    model = getattr(tallymeans, name)().fit(X, y)
    assert_predicts_the_best(model, X.astype(dtype))
    assert_predicts_the_best(model, X.astype(dtype).repeat(2, axis=0)[::-2])


@pytest.mark.parametrize("scale", [1e-300, 1e-44, 1e-20, 1, 1e20, 1e36, 1e300])
@pytest.mark.parametrize("share", [0.02, 1])
def test_screened_rows_a_hair_from_the_boundary(backend, share, scale):
    random = np.random.default_rng(0)
    X, y = counts(1000, 100, 2)
    model = MultinomialNB(fit_prior=False).fit(X, y)
    model.class_log_prior_ = np.zeros(2)
    leaning = model.feature_log_prob_[1] - model.feature_log_prob_[0]
    hair = random.normal(size=1000) * 10.0 ** random.uniform(-15, -4, 1000)
    balance = (hair - X @ leaning) * (random.random(1000) < share)
    X[:, leaning.argmax()] += np.maximum(balance, 0) / leaning.max()
    X[:, leaning.argmin()] += np.minimum(balance, 0) / leaning.min()
    assert_predicts_the_best(model, X * scale)


@pytest.mark.parametrize("name", LINEAR)
def test_screened_ties_go_to_the_first_class(backend, name):
    X = counts(600, 50, 1)[0]
    model = getattr(tallymeans, name)().fit(np.tile(X[:9], (3, 1)), np.arange(3).repeat(9))
    assert not model.predict(X).any()


@pytest.mark.parametrize("options", [{"alpha": 0}, {"class_prior": [0, 0.5, 0.5]}])
@pytest.mark.parametrize("kind", [BernoulliNB, MultinomialNB])
def test_impossible_cells_and_classes_are_not_screened(backend, kind, options):
    X, y = counts(600, 50, 3)
    model = kind(**options).fit(X[:15], y[:15])
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_screened_presence_keeps_thresholds_and_missing_cells(backend, dtype):
    X, y = counts(600, 50, 3)
    X = np.choose(np.minimum(X, 2).astype(int), [-1, 0.1, 0.1 + 1e-12]).astype(dtype)
    X[::100, 20:] = np.nan
    assert_predicts_the_best(BernoulliNB(binarize=0.1).fit(X, y), X)


def test_a_row_with_a_missing_cell_changes_no_bit_of_its_neighbours(backend):
    random = np.random.default_rng(0)
    half = random.random((30, 64)) < random.random(64)
    model = BernoulliNB().fit(np.vstack([half, half[:, ::-1]]), np.arange(60) // 30)
    X = random.integers(2, size=(4000, 64)).astype(float)
    X[100::100, 32:] = X[100::100, 31::-1]
    clean = model.predict_joint_log_proba(X)
    X[105::1000, 3] = np.nan
    assert_array_equal(model.predict_joint_log_proba(X)[::2], clean[::2])
    assert_predicts_the_best(model, X)


@pytest.mark.parametrize("column", [0, 20, 52])
@pytest.mark.parametrize(
    ("kind", "dtype", "value"),
    [
        *[(MultinomialNB, dtype, x) for dtype in ("f4", "f8") for x in (-1e-40, np.nan, np.inf)],
        *[(MultinomialNB, "f8", -5e-324), (MultinomialNB, "i2", -1)],
        *[(BernoulliNB, dtype, x) for dtype in ("f4", "f8") for x in (-np.inf, np.inf)],
    ],
)
def test_the_screen_lets_no_bad_cell_through(backend, kind, dtype, value, column):
    X, y = counts(530, 53, 3)
    model, X = kind().fit(X, y), X.astype(dtype)
    X[525, column] = value
    with pytest.raises(ValueError, match=f"row 525, column {column}"):
        model.predict(X)


@pytest.mark.parametrize("k", [1, 2, 3, 7, 8, 9, 17, 256, 257])
def test_best_classes_match_the_twin(compiled, k):
    random = np.random.default_rng(0)
    scores = random.choice([-np.inf, -1, 0, np.inf], (45, k), p=[0.6, 0.2, 0.19, 0.01])
    scores[::7] = -np.inf
    log_prior, (found, twin) = random.random(k), np.empty((2, 45), np.int32)
    kernels.decide.best_classes(scores, log_prior, found)
    python.decide.best_classes(scores, log_prior, twin)
    assert_array_equal(found, twin)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("least", [None, 30])
@pytest.mark.parametrize(
    ("rare", "weight"), [(np.nan, 1), (9, 1), (11, 1), (12, 1), (500, 1), (9, 0), (1e300, 0)]
)
def test_categories_that_a_sample_misses(backend, monkeypatch, form, least, rare, weight):
    X, y = counts(300, 5, 3)
    X, weights = np.minimum(X, 3), np.ones(300)
    X[17, 2], weights[17] = rare, weight
    expected = on_python(lambda: CategoricalNB(min_categories=least).fit(X, y, weights))
    monkeypatch.setattr(categories, "_SAMPLE_ROWS", 5)
    model = CategoricalNB(min_categories=least).fit(form(X), y, weights)
    for found, counted in zip(model.category_count_, expected.category_count_, strict=True):
        assert_array_equal(found, counted, strict=True)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize("code", [-1, -0.1, 0.5, np.inf])
def test_bad_codes_that_a_sample_misses(backend, monkeypatch, form, weight, code):
    X, y = counts(300, 5, 3)
    X[17, 2] = code
    monkeypatch.setattr(categories, "_SAMPLE_ROWS", 5)
    with pytest.raises(ValueError, match="row 17, column 2"):
        CategoricalNB().fit(form(X), y, np.where(np.arange(300) == 17, weight, 1))


def test_a_bad_code_in_the_sample_is_blamed_on_its_own_row(backend, monkeypatch):
    X, y = counts(300, 5, 3)
    X[299, 1] = -1
    monkeypatch.setattr(categories, "_SAMPLE_ROWS", 5)
    with pytest.raises(ValueError, match="row 299, column 1"):
        CategoricalNB().fit(X, y)
