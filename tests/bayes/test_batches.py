"""`fit`, `partial_fit` in any pieces and `merge` give one model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import BAYES, counts

import tallymeans
from tallymeans import GaussianNB, KMeans, MultinomialNB, merge


@pytest.mark.parametrize("name", BAYES)
@given(seed=st.integers(0, 10**6), cuts=st.sets(st.integers(1, 39), max_size=5))
def test_batches_do_not_matter(backend, name, seed, cuts):
    estimator, random = getattr(tallymeans, name), np.random.default_rng(seed)
    X, y = counts(40, 4, 5, seed)
    if name in ("BernoulliNB", "CategoricalNB", "GaussianNB"):
        X[random.random(X.shape) < 0.1] = np.nan
    weights = random.integers(1, 4, 40)
    whole = estimator().fit(X.repeat(weights, axis=0), y.repeat(weights))
    streamed, parts = estimator(), []
    for rows in np.split(np.arange(40), sorted(cuts)):
        batch = X[rows] if random.random() < 0.5 else sparse.csr_array(X[rows])
        streamed.partial_fit(batch, y[rows], np.arange(5), weights[rows])
        parts.append(estimator().fit(batch, y[rows], weights[rows]))
    for model in (streamed, merge(parts), merge(reversed(parts))):
        assert_allclose(model.class_count_, whole.class_count_)
        assert_allclose(model.predict_log_proba(X), whole.predict_log_proba(X), 1e-9, 1e-11)


def test_variances_merge_far_from_the_origin(backend):
    X, y = counts(300, 2, 2)
    far = X / 8 + 1e12
    parts = [GaussianNB().fit(far[start::3], y[start::3]) for start in range(3)]
    assert_allclose(merge(parts).var_, GaussianNB().fit(X / 8, y).var_, rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", BAYES)
def test_weight_zero_is_an_absent_row(backend, name, form):
    estimator, (X, y) = getattr(tallymeans, name), counts(30, 4, 2)
    expected = estimator().fit(X, y).predict_proba(X)
    padded, labels = np.r_[np.full((2, 4), 1e6), X], np.r_[0, 2, y]
    weights = np.r_[0, 0, np.ones(30)]
    streamed = estimator().partial_fit(form(padded[:2]), labels[:2], [0, 1, 2], weights[:2])
    for model in (estimator().fit(form(padded), labels, weights), streamed.partial_fit(X, y)):
        assert_array_equal(model.classes_, [0, 1, 2])
        assert_allclose(model.predict_proba(X), np.c_[expected, np.zeros(30)], rtol=1e-9)


@pytest.mark.parametrize("name", BAYES)
def test_weight_on_one_label_only(name):
    X, y = counts(30, 4, 2)
    assert getattr(tallymeans, name)().fit(X, y, sample_weight=y).predict(X).all()


@pytest.mark.parametrize("name", BAYES)
def test_a_merged_model_is_its_own(name):
    X, y = counts(60, 4, 3)
    part = getattr(tallymeans, name)().fit(X[:30], y[:30])
    before = part.predict_proba(X)
    merged = merge([part]).partial_fit(X[30:], y[30:])
    assert_array_equal(part.predict_proba(X), before)
    assert_allclose(merged.predict_proba(X), getattr(tallymeans, name)().fit(X, y).predict_proba(X))


X, Y = counts(20, 2, 2)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (lambda: GaussianNB().fit(X, Y), "type.*MultinomialNB.*GaussianNB"),
        (lambda: MultinomialNB(alpha=2).fit(X, Y), r"alpha \(1.0 and 2\)"),
        (lambda: MultinomialNB().fit(X[:, :1], Y), r"number of features \(2 and 1\)"),
        (lambda: MultinomialNB().fit(pd.DataFrame(X, columns=["a", "b"]), Y), "feature names"),
        (lambda: MultinomialNB().fit(X, Y.astype(str)), "labels.*number.*str"),
    ],
)
def test_merge_names_the_difference(other, difference):
    with pytest.raises(ValueError, match=difference):
        merge([MultinomialNB().fit(X, Y), other()])


def test_merge_refuses_what_it_cannot_join():
    with pytest.raises(ValueError, match="at least one"):
        merge([])
    with pytest.raises(NotFittedError, match="Part 0"):
        merge([MultinomialNB()])
    with pytest.raises(TypeError, match="KMeans"):
        merge([KMeans(2).fit(X)])
    with pytest.raises(ValueError, match="fixed priors"):
        merge([MultinomialNB(class_prior=[0.1, 0.9]).fit(X, Y + shift) for shift in (0, 1)])


def test_partial_fit_needs_the_same_classes():
    with pytest.raises(ValueError, match="first call"):
        MultinomialNB().partial_fit(X, Y)
    with pytest.raises(ValueError, match="not the same"):
        MultinomialNB().fit(X, Y).partial_fit(X, Y, classes=[0, 1, 2])


def test_merging_signed_and_unsigned_labels_keeps_them_whole():
    labels = np.array([2**60 + 1], np.uint64), np.array([-1])
    merged = tallymeans.merge(tallymeans.MultinomialNB().fit([[1]], y) for y in labels)
    assert merged.classes_.tolist() == [-1, 2**60 + 1]
