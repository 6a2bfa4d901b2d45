"""Small inputs that Naive Bayes is often wrong on, with their right values."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from support import BAYES, column, counts

import tallymeans
from tallymeans import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(params=["dense", "csr"])
def form(request):
    convert = np.asarray if request.param == "dense" else sparse.csr_array
    return lambda X: convert(np.asarray(X, getattr(X, "dtype", float)))


@pytest.mark.parametrize("code", [2, nan, 1e300])
def test_unseen_category_is_skipped(form, code):
    model = CategoricalNB().fit(form([[0, 0], [0, 1], [1, 1], [1, 1]]), [0, 0, 1, 1])
    assert_allclose(model.predict_proba(form([[0, code]])), [[3 / 4, 1 / 4]])


@pytest.mark.parametrize("estimator", [BernoulliNB, CategoricalNB])
def test_missing_cell_is_skipped(form, estimator):
    model = estimator().fit(form([[1, 1], [1, nan], [0, 0], [nan, 0]]), [0, 0, 1, 1])
    assert_allclose(model.predict_proba(form([[1, nan]]))[0, 0], 9 / 13)


def test_missing_measurement_is_skipped(form):
    X = [[0, 1], [2, nan], [nan, 3], [4, nan], [6, nan]]
    model = GaussianNB().fit(form(X), [0, 0, 0, 1, 1])
    assert_allclose(model.theta_, [[1, 2], [5, 2]])
    assert_allclose(model.var_, 1, rtol=1e-8)
    assert_allclose(model.predict_proba(form([[nan, nan], [3, nan]])), [[0.6, 0.4]] * 2)


def test_no_smoothing(form):
    model = MultinomialNB(alpha=0).fit(form([[2, 0], [1, 1]]), [0, 1])
    assert_allclose(model.predict_proba(form([[1, 0], [0, 1]])), [[2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize("estimator", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_impossible_row_gets_the_priors(form, estimator):
    model = estimator(alpha=0).fit(form([[1, 0], [0, 1], [0, 1]]), [0, 1, 1])
    rows = form([[1, 1], [1, 0]])
    assert_allclose(model.predict_proba(rows), [[1 / 3, 2 / 3], [1, 0]])
    assert_array_equal(model.predict(rows), [1, 0])


@pytest.mark.parametrize(
    "model",
    [
        MultinomialNB(alpha=0),
        BernoulliNB(alpha=0),
        CategoricalNB(alpha=0),
        ComplementNB(alpha=0),
        ComplementNB(alpha=0, norm=True),
        GaussianNB(var_smoothing=0),
    ],
    ids=repr,
)
def test_unsmoothed_probabilities_are_never_nan(form, model):
    for seed in range(20):
        X, y = counts(5, 1 + seed % 4, 3, seed)
        X[y == 2] = 0
        model.fit(form(X), y, [1, 1, 1, 1, seed % 2])
        found = model.predict_proba(form(counts(30, X.shape[1], 3)[0]))
        assert_allclose(found.sum(axis=1), 1)


def test_row_by_row(form):
    model = GaussianNB()
    for x, label in zip([0, 2, 4, 6], [0, 0, 1, 1], strict=True):
        model.partial_fit(form([[x]]), [label], classes=[0, 1, 2])
    assert_allclose(model.predict_proba(form([[2]])), [[0.982014, 0.017986, 0]], atol=1e-6)


def test_units(form):
    X = np.column_stack([[0, 2, 4, 6, 4, 6], [1e6, -1e6] * 3])
    model = GaussianNB().fit(form(X), [0, 0, 1, 1, 1, 1])
    assert_allclose(model.predict_proba(form([[1, 0]]))[0, 0], 0.999330, atol=1e-6)


def test_any_units_give_the_same_answer(form):
    X, y = counts(200, 5, 3)
    scaled = X * [1e-100, 1e-7, 1, 1e9, 1e100] + [0, 0, 1.7e9, 0, 0]
    expected = GaussianNB().fit(X, y).predict_proba(X)
    found = GaussianNB().fit(form(scaled), y).predict_proba(form(scaled))
    # A float64 mean near 1.7e9 is only held to 2e-7.
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("var_smoothing", ["auto", 1e-9, 0])
@pytest.mark.parametrize("value", [7, 0.1])
def test_constant_column(form, var_smoothing, value):
    model = GaussianNB(var_smoothing=var_smoothing).fit(form(column([value] * 3)), [0, 1, 1])
    assert_allclose(model.predict_proba(form(column([value, 8]))), [[1 / 3, 2 / 3]] * 2)


@pytest.mark.parametrize("scale", [1, 10])
def test_constant_in_one_class(form, scale):
    model = GaussianNB().fit(form(column([0.1, 0.1, 0.1, 0, 0.5, 0.9]) * scale), [0, 0, 0, 1, 1, 1])
    assert_allclose(model.predict_proba(form([[0.11 * scale]]))[0, 0], 0.761743, atol=1e-6)


def test_float32_sums(form):
    X = column([1000.25, 1000.75] * 50_000, np.float32)
    assert_allclose(GaussianNB().fit(form(X), np.zeros(len(X))).var_, 0.0625, rtol=2e-9)


def test_digits_gain_from_the_default_smoothing():
    assert cross_val_score(GaussianNB(), *load_digits(return_X_y=True)).mean() > 0.845


@pytest.mark.parametrize("name", BAYES)
def test_undeclared_label(name):
    model = getattr(tallymeans, name)().partial_fit([[1, 0], [0, 1]], [0, 1], classes=[0, 1])
    with pytest.raises(ValueError, match=r"\[7\]"):
        model.partial_fit([[1, 1]], [7])
    assert_array_equal(model.class_count_, [1, 1])


def test_nonsense_is_refused(form):
    X, y = form([[1, 0], [0, 1]]), [0, 1]
    with pytest.raises(ValueError, match=r"whole numbers: row 0, column 0 is 0\.2"):
        CategoricalNB().fit(form(column([0.2, 0.7])), y)
    with pytest.raises(ValueError, match="whole numbers"):
        CategoricalNB().fit(X, y).predict(form([[0, 0.5]]))
    for model in (MultinomialNB(class_prior=[-1, 2]), GaussianNB(priors=[-1, 2])):
        with pytest.raises(ValueError, match="non-negative"):
            model.fit(X, y)
    for estimator in (MultinomialNB, ComplementNB, CategoricalNB):
        with pytest.raises(ValueError, match=r"Negative values.*row 0, column 1 is -3"):
            estimator().fit(X, y).predict(form([[1, -3]]))
    with pytest.raises(ValueError, match="between 0 and 1"):
        BernoulliNB(binarize=None).fit(X * 2, y)
    with pytest.raises(ValueError, match="between 0 and 1"):
        BernoulliNB(binarize=None).fit(X, y).predict(X * 2)


def test_threshold_is_met_in_the_datas_own_precision(form):
    X = column([0.1, 0.2], np.float32)
    assert_array_equal(BernoulliNB(binarize=0.1).fit(form(X), [0, 1]).feature_count_, [[0], [1]])


def test_near_certain_presence_keeps_its_digits(form):
    model = BernoulliNB(alpha=1e-13).fit(form([[1], [1], [1]]), [0, 1, 1])
    assert_allclose(model.predict_proba(form([[0]])), 0.5, rtol=1e-9)


def test_complement_never_picks_a_class_without_rows():
    model = ComplementNB().partial_fit([[3, 0], [0, 3]], [0, 1], classes=[0, 1, 2])
    assert_allclose(model.predict_proba([[1, 1]]), [[0.5, 0.5, 0]])


def test_huge_tables_are_refused(form):
    with pytest.raises(
        ValueError, match=r"Column 1 has category codes up to 1,000,000,000.*Ordinal"
    ):
        CategoricalNB().fit(form([[0, 1e9], [1, 0]]), [0, 1])
    with pytest.raises(ValueError, match="1,000 classes would need a table"):
        CategoricalNB().fit(form(np.full((1000, 1), 1e6)), np.arange(1000))
    with pytest.raises(ValueError, match="1,000 classes by 1,000,000 columns"):
        MultinomialNB().fit(sparse.csr_array((1000, 10**6)), np.arange(1000))


@pytest.mark.parametrize("var_smoothing", ["auto", 1e-9])
def test_gaussian_values_too_small_to_square(form, var_smoothing):
    X, y, model = column([1, 2, 11, 12]), [0, 0, 1, 1], GaussianNB(var_smoothing=var_smoothing)
    with pytest.raises(ValueError, match=r"too small.*Column 1"):
        model.fit(form(np.c_[np.ones(4), X] * 1e-165), y)
    with pytest.raises(ValueError, match=r"too small.*Column 0"):
        tallymeans.MixedNB({0: "gaussian"}, var_smoothing=var_smoothing).fit(X * 1e-165, y)
    assert model.fit(form(X * 1e-150), y).score(form(X * 1e-150), y) == 1


@pytest.mark.parametrize(("heavy", "light"), [(1e12, 1e-4), (1e3 / 3, 1e-9), (1e100, 1e-100)])
def test_a_light_row_counts_in_the_cells_that_csr_does_not_store(heavy, light):
    X, y, weights = column([5, 5, 0, 1, 2]), [0, 0, 0, 1, 1], [heavy, heavy / 7, light, 1, 1]
    dense, thin = (GaussianNB(var_smoothing=0).fit(r, y, weights) for r in (X, sparse.csr_array(X)))
    assert_allclose(thin.var_, dense.var_, rtol=1e-9)
    counts = CategoricalNB().fit(sparse.csr_array(X), y, weights).category_count_[0]
    assert_allclose(counts[:, 0], [light, 0], rtol=1e-12)
