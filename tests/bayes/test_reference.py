"""Naive Bayes against scikit-learn and against the python backend."""

from functools import partial

import numpy as np
import pytest
import sklearn.naive_bayes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import BAYES, DTYPES, FORMS, LAYOUTS, counts, on_python

import tallymeans

METHODS = ["predict_proba", "predict_log_proba", "predict_joint_log_proba"]
TAKE_NAN = ["BernoulliNB", "CategoricalNB", "GaussianNB"]
PRIOR = [0.2, 0.5, 0.3]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultinomialNB", {}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 11), "class_prior": PRIOR}),
        ("MultinomialNB", {"alpha": 0.01, "fit_prior": False}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True, "alpha": 0.3}),
        ("BernoulliNB", {}),
        ("BernoulliNB", {"binarize": 1.0, "alpha": 0.5, "class_prior": PRIOR}),
        ("CategoricalNB", {}),
        ("CategoricalNB", {"min_categories": 12, "alpha": 2}),
        ("CategoricalNB", {"min_categories": np.arange(1, 12)}),
        ("GaussianNB", {"var_smoothing": 1e-9}),
        ("GaussianNB", {"var_smoothing": 0.0, "priors": PRIOR}),
    ],
)
def test_matches_scikit_learn(backend, name, options, weighted):
    X, y = counts(300, 11, 3)
    weights = np.random.default_rng(0).uniform(0.1, 3, 300) if weighted else None
    theirs = getattr(sklearn.naive_bayes, name)(**options).fit(X, y, weights)
    ours = getattr(tallymeans, name)(**options).fit(X, y, weights)
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for attribute, expected in vars(theirs).items():
        # scikit-learn ignores the weights in epsilon_.
        if attribute.endswith("_") and not (weighted and attribute == "epsilon_"):
            found = getattr(ours, attribute)
            pairs = (
                zip(found, expected, strict=True) if type(found) is list else [(found, expected)]
            )
            for pair in pairs:
                assert_allclose(*pair, rtol=1e-9, err_msg=attribute)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for method in METHODS:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-8, atol=1e-12)


SHAPES = [
    (n_rows, n_columns, n_classes)
    for n_rows, n_columns, n_classes in zip(
        [1, 2, 7, 8, 9, 31, 32, 33, 63, 65, 100, 127, 129, 200, 257, 300, 90, 75],
        [1, 9, 2, 3, 7, 8, 15, 17, 63, 64, 65, 4, 5, 130, 1, 16, 33, 200],
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 15, 17, 31, 33, 40, 70, 2, 25],
        strict=True,
    )
]


@pytest.mark.parametrize("binarize", [None, 0, 0.5, 127, 254.5, 255, 1e9])
@pytest.mark.parametrize("n_columns", [1, 4, 15, 16, 17, 100])
def test_bytes_are_counted_exactly(backend, n_columns, binarize):
    X = np.random.default_rng(0).choice(np.uint8([0, 1, 127, 128, 254, 255]), (700, n_columns))
    y = np.arange(700) % 3
    is_counts = binarize is None
    model = tallymeans.MultinomialNB() if is_counts else tallymeans.BernoulliNB(binarize=binarize)
    counted = X if is_counts else binarize < X
    expected = [counted[y == label].sum(axis=0) for label in range(3)]
    assert_array_equal(model.fit(X, y).feature_count_, expected)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("name", BAYES)
def test_awkward_shapes_match_the_twin(compiled, name, form, tiny_blocks):
    for shape in SHAPES:
        X, y = counts(*shape)
        weights = np.random.default_rng(1).integers(0, 4, len(X)) / 3
        weights[0] = 1
        if name in TAKE_NAN and shape[0] % 2:
            X[np.random.default_rng(2).random(X.shape) < 0.05] = np.nan
        twin = on_python(lambda: getattr(tallymeans, name)().fit(X, y, weights))  # noqa: B023
        model = getattr(tallymeans, name)().fit(form(X), y, weights)
        for method in METHODS:
            expected = on_python(lambda: getattr(twin, method)(X))  # noqa: B023
            assert_allclose(getattr(model, method)(form(X)), expected, rtol=1e-9, atol=1e-11)
        best = model.predict_joint_log_proba(form(X)).argmax(axis=1)
        assert_array_equal(model.predict(form(X)), model.classes_[best])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BAYES)
def test_every_dtype_and_layout(backend, name, dtype):
    X, y = counts(70, 19, 3)
    X = X.astype(dtype)
    expected = getattr(tallymeans, name)().fit(X.astype(float), y).predict_proba(X.astype(float))
    forms = [np.asarray, *LAYOUTS.values()]
    if dtype not in ("f2", ">f4", ">i2"):
        forms.append(sparse.csr_array)
    for form in forms:
        given = form(X)
        found = getattr(tallymeans, name)().fit(given, y).predict_proba(given)
        assert_allclose(found, expected, rtol=1e-9)


def test_every_float16_is_read_exactly(backend):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = values[np.isfinite(values)][None]
    assert_array_equal(tallymeans.GaussianNB().fit(finite, [0]).theta_, finite)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", BAYES)
def test_every_form_of_input(backend, name, form):
    X, y = counts(70, 9, 3)
    if name in TAKE_NAN:
        X[::7, 2] = np.nan
    expected = getattr(tallymeans, name)().fit(X, y).predict_proba(X)
    given = FORMS[form](X)
    found = getattr(tallymeans, name)().fit(given, y).predict_proba(given)
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["ham", "spam", "ünï"]),
        np.array(["ham", "spam", "ünï"], object),
        np.array([b"a", b"b", b"c"]),
        np.array([-128, 0, 127], np.int8),
        np.array([-(2**62), 5, 2**62]),
        np.array([2**63, 2**63 + 1, 2**63 + 2], np.uint64),
        np.array([2**40, 2**40 + 1, 2**40 + 9]),
        np.array([-1.0, 2.0, 7.0]),
        np.array([False, True]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_any_label_type(labels):
    X, y = counts(60, 5, len(labels))
    expected = labels[tallymeans.MultinomialNB().fit(X, y).predict(X)]
    fitted = tallymeans.MultinomialNB().fit(X, labels[y])
    streamed = tallymeans.MultinomialNB().partial_fit(X, labels[y], classes=labels[::-1])
    for model in (fitted, streamed, tallymeans.merge([fitted])):
        assert model.classes_.dtype == labels.dtype
        assert_array_equal(model.predict(X), expected)


def test_beta_gives_the_tutorials_smoothing(backend):
    X, y = counts(50, 7, 2)
    model = tallymeans.BernoulliNB(alpha=0.5, beta=6 * 0.5).fit(X, y)
    for label in (0, 1):
        expected = ((X[y == label] > 0).sum(axis=0) + 0.5) / (25 + 7 * 0.5)
        assert_allclose(np.exp(model.feature_log_prob_[label]), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_shares_of_presence_match_scikit_learn(backend, form):
    X, y = counts(80, 6, 2)
    X = np.minimum(X / 3, 1)
    ours = tallymeans.BernoulliNB(binarize=None).fit(form(X), y)
    theirs = sklearn.naive_bayes.BernoulliNB(binarize=None).fit(X, y)
    assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X))


@pytest.mark.parametrize("name", BAYES)
def test_predictions_follow_replaced_attributes(backend, name):
    X, y = counts(90, 6, 3)
    model, other = (
        getattr(tallymeans, name)().fit(X, y),
        getattr(tallymeans, name)().fit(X, y[::-1]),
    )
    model.predict(X)
    for attribute, value in vars(other).items():
        if attribute.endswith("_"):
            setattr(model, attribute, value)
    assert_array_equal(model.predict_proba(X), other.predict_proba(X))
    table = "theta_" if name == "GaussianNB" else "feature_log_prob_"
    setattr(model, table, getattr(model, table)[1:])
    with pytest.raises(ValueError, match=table):
        model.predict(X)


@pytest.mark.parametrize("n_columns", [3, 8, 21])
def test_an_odd_code_in_any_column(compiled, n_columns):
    X, y = counts(60, n_columns, 3)
    model = tallymeans.CategoricalNB().fit(X, y)
    for column in range(n_columns):
        rows = X[:4].copy()
        rows[:, column] = np.nan, model.n_categories_[column], 1e300, -0.0
        assert_allclose(model.predict_proba(rows), on_python(partial(model.predict_proba, rows)))
        for bad in (-1, 0.5, 1e-300, np.inf, -np.inf):
            rows[3, column] = bad
            with pytest.raises(ValueError, match=f"row 3, column {column}"):
                model.predict(rows)


@pytest.mark.parametrize(
    ("least", "phrase"),
    [([[3, 2], [2, 4]], "'min_categories' should have shape"), ([2.5, 3], "integral type")],
)
def test_bad_min_categories_is_refused_in_the_words_that_users_search_for(least, phrase):
    for library in sklearn.naive_bayes, tallymeans:
        with pytest.raises(ValueError, match=phrase):
            library.CategoricalNB(min_categories=least).fit([[0, 0], [1, 1]], [0, 1])
