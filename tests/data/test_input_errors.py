"""Bad input names its cause, and leaves the model as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import BAYES, counts

import tallymeans
from tallymeans import GaussianNB, KMeans, MiniBatchKMeans, MultinomialNB, kmeans_plusplus

ESTIMATORS = [*BAYES, "KMeans", "MiniBatchKMeans"]
SKIP_NAN = ["BernoulliNB", "CategoricalNB", "GaussianNB"]
X, Y = counts(80, 3, 2)


def readers(model):
    names = ["fit", "partial_fit", "score", "predict", "predict_proba", "transform", "nearest"]
    for name in names:
        if hasattr(model, name):
            yield getattr(model, name), name in names[:3]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [3, 70])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_bad_cell_is_named_and_nothing_changes(backend, name, n_columns, form):
    rows, y = counts(80, n_columns, 2)
    model = getattr(tallymeans, name)().fit(rows, y)
    model.predict(form(rows))
    before = pickle.dumps(model)
    for value in [np.inf, -np.inf] + [np.nan] * (name not in SKIP_NAN):
        rows[77, 2] = value
        word = "NaN" if np.isnan(value) else "infinity"
        for method, takes_y in readers(model):
            with pytest.raises(ValueError, match=f"{word}.*row 77, column 2"):
                method(form(rows), *[y] * takes_y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "call",
    [
        lambda rows: KMeans(2, init=X[:2]).fit(rows, sample_weight=np.arange(80) != 77),
        lambda rows: KMeans(2, init="random", random_state=0).fit(rows),
        lambda rows: KMeans(80, init="random").fit(rows),
        lambda rows: KMeans(2, metric="cosine").fit(rows),
        lambda rows: MiniBatchKMeans(1, batch_size=2, max_iter=1, compute_labels=False).fit(rows),
        lambda rows: kmeans_plusplus(rows, 1),
    ],
)
def test_every_start_meets_a_bad_cell(backend, call, value):
    rows = X.copy()
    rows[77, 2] = value
    for form in (np.asarray, sparse.csr_array):
        with pytest.raises(ValueError, match="row 77, column 2"):
            call(form(rows))


@pytest.mark.parametrize("model", [GaussianNB(), MultinomialNB(), KMeans(2)], ids=repr)
def test_overflow_is_an_error(backend, model):
    with pytest.raises(ValueError, match="too large"):
        model.fit(np.minimum(X, 1) * 1e308, Y)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_failed_first_fit_leaves_no_trace(name):
    model = getattr(tallymeans, name)()
    with pytest.raises(ValueError, match="infinity"):
        model.fit(pd.DataFrame({"a": [np.inf] * 80}), Y)
    assert vars(model).keys() == model.get_params().keys()
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_feature_names(name, frame):
    columns = {"a": X[:, 0], "b": X[:, 1].astype(int), "c": X[:, 2] > 0}
    model = getattr(tallymeans, name)().fit(frame(columns), Y)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    with pytest.raises((TypeError, ValueError), match="olumn 'b'"):
        model.fit(frame(columns | {"b": ["word"] * 80}), Y)
    with pytest.raises(TypeError, match="column 'b'"):
        model.fit(frame(columns | {"b": np.zeros(80, "M8[ms]")}), Y)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan], "row 2 is nan"),
        (["a", None, "b"], "row 1 is None"),
        (["a", np.nan, "b"], "row 1 is nan"),
        (pd.Series([0, 1, None], dtype="Int64"), "row 2"),
        (pd.Series(["a", "b", None], dtype="string"), "row 2"),
        (pl.Series(["a", None, "b"]), "row 1"),
        ([0, 0.5, 1], "continuous.*0.5"),
        (["a", 1, "b"], "cannot be sorted"),
        ([0, 1], "3 rows and y has 2"),
        (np.zeros((3, 2)), "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MultinomialNB().fit(X[:3], y)


@pytest.mark.parametrize("model", [MultinomialNB(), KMeans(1)], ids=repr)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "row 1 has -1"),
        ([1, 1, np.nan], "row 2 has nan"),
        ([0, 0, 0], "zero for every row"),
        ([1, 1], r"shape \(2,\)"),
        (["a", "b", "c"], "real numbers"),
        ([1e308] * 3, "overflows"),
    ],
)
def test_bad_weights(model, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:3], Y[:3], weights)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_parameter_is_checked(name):
    for parameter in getattr(tallymeans, name)().get_params():
        for value in ("nonsense", -1, np.nan):
            with pytest.raises(ValueError, match=f"{parameter}|[Ss]eed"):
                getattr(tallymeans, name)(**{parameter: value}).fit(X, Y)


def test_bad_starts():
    with pytest.raises(ValueError, match="n_samples=80 should be >= n_clusters=81"):
        KMeans(81).fit(X)
    with pytest.raises(ValueError, match="number of clusters 3"):
        KMeans(3, init=X[:2]).fit(X)
    with pytest.raises(ValueError, match="number of features"):
        KMeans(2, init=X[:2, :2]).fit(X)
    with pytest.raises(ValueError, match="centre 1 contains NaN"):
        KMeans(2, init=[[0, 0, 0], [0, np.nan, 0]]).fit(X)
    with pytest.raises(ValueError, match="centre 0 is all zeros"):
        KMeans(2, init=[[0, 0, 0], [0, 1, 0]], metric="cosine").fit(X)


@pytest.mark.parametrize(
    ("part", "position", "value"), [("indices", 5, 3), ("indices", 0, -1), ("indptr", 4, 10**6)]
)
@pytest.mark.parametrize("model", [MultinomialNB(), KMeans(2)], ids=repr)
def test_malformed_csr(backend, model, part, position, value):
    matrix = sparse.csr_array(X)
    getattr(matrix, part)[position] = value
    with pytest.raises(ValueError, match="malformed CSR"):
        model.fit(matrix, Y)


@pytest.mark.parametrize("form", [list, lambda rows: np.array(rows, object)])
@pytest.mark.parametrize("cell", ["x", 10**400, {}], ids=["text", "huge", "dict"])
def test_an_object_that_is_no_number_is_named(form, cell):
    with pytest.raises(ValueError, match="row 1, column 2"):
        tallymeans.GaussianNB().fit(form([[1, 2, 3], [4, None, cell]]), [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tallymeans.GaussianNB().fit([[1], [2]], [0, 1], [1, 10**400]), "sample_weight"),
        (lambda: tallymeans.MultinomialNB(alpha=10**400).fit([[1]], [0]), "'alpha'"),
        (lambda: tallymeans.load("unread", max_bytes=None), "'max_bytes'"),
        (lambda: tallymeans.datasets.read_idx("unread", max_bytes=None), "'max_bytes'"),
        (lambda: tallymeans.GaussianNB().fit([[1], [2]], [0, 1]).explain([[1]]).top(0, -1), "'n'"),
        (
            lambda: tallymeans.MixedNB({0: ["[0001-01-01T00:00+05:00, inf)"]}).fit([[1]], [0]),
            "for an interval",
        ),
        (
            lambda: tallymeans.MixedNB({0: "gaussian", 1: "gaussian"}).fit(
                [[1, 1e300], [2, -1e300]], [0, 0]
            ),
            "too large.*column 1",
        ),
    ],
)
def test_odd_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: tallymeans.MultinomialNB(alpha=0, force_alpha=False).fit([[1]], [0]),
        lambda: tallymeans.MultinomialNB(alpha=0, force_alpha=False).partial_fit([[1]], [0], [0]),
        lambda: tallymeans.WordCounter(vocabulary=["e-mail"]).transform(["up"]),
        lambda: tallymeans.KMeans(2).fit_predict([[1], [1]]),
    ],
)
def test_a_warning_points_at_the_callers_line(call):
    with pytest.warns(UserWarning, match="small|matched|distinct") as caught:
        call()
    assert caught[0].filename == __file__
