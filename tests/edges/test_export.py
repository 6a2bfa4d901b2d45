"""Models as scikit-learn's, through ONNX, through skops, and from centres found elsewhere."""

import numpy as np
import pandas as pd
import pytest
import specimens
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import BAYES, blobs, counts, squared_distances

import tallymeans as tm

X, Y = counts(300, 12, 4)
X[:, 3] = 2
FRAME = pd.DataFrame(X).add_prefix("c")
MODELS = {
    **{name: getattr(tm, name)() for name in BAYES},
    "auto": tm.MultinomialNB(alpha="auto", class_prior=[0.1, 0.2, 0.3, 0.4]),
    "beta": tm.BernoulliNB(beta=5, binarize=1.0),
    "norm": tm.ComplementNB(norm=True),
    "KMeans": tm.KMeans(5, random_state=0, keep_history=True),
    "MiniBatchKMeans": tm.MiniBatchKMeans(5, random_state=0),
    "pipeline": make_pipeline(MinMaxScaler(), tm.MultinomialNB()),
    "chain": make_pipeline(
        StandardScaler(),
        tm.KMeans(6, random_state=0),
        tm.GaussianNB(),
    ),
}


def is_all_theirs(model):
    parts = [model, *model.get_params().values()]
    return not any(type(part).__module__.startswith("tallymeans") for part in parts)


@pytest.mark.parametrize("name", MODELS)
def test_scikit_learn_predicts_the_same(name):
    ours = MODELS[name].fit(FRAME, Y)
    theirs = tm.to_sklearn(ours)
    assert is_all_theirs(theirs)
    assert_array_equal(theirs.predict(FRAME), expected := ours.predict(FRAME))
    method = "predict_proba" if hasattr(ours, "classes_") else "transform"
    assert_allclose(getattr(theirs, method)(FRAME), getattr(ours, method)(FRAME), atol=1e-7)
    if hasattr(theirs, "partial_fit"):
        theirs.partial_fit(FRAME[:50], Y[1:51])
    assert_array_equal(ours.predict(FRAME), expected)


def through_onnx(model, rows, **options):
    runtime = pytest.importorskip("onnxruntime")
    graph = pytest.importorskip("skl2onnx").to_onnx(tm.to_sklearn(model), rows[:1], **options)
    return runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
# skl2onnx takes no K-means before a pipeline's last step.
@pytest.mark.parametrize("name", [name for name in MODELS if name != "chain"])
def test_onnx_predicts_the_same(name):
    rows = X.astype(np.int64 if name == "CategoricalNB" else np.float32)
    model = MODELS[name].fit(rows, Y)
    is_classifier = hasattr(model, "classes_")
    labels, values = through_onnx(model, rows, options={"zipmap": False} if is_classifier else None)
    assert_array_equal(labels, model.predict(rows))
    assert_allclose(
        values, (model.predict_proba if is_classifier else model.transform)(rows), atol=1e-4
    )


def test_a_text_pipeline_with_a_backlog():
    texts = [f"word{row % 7} word{row % 3} other{row}" for row in range(9000)]
    model = make_pipeline(CountVectorizer(), "passthrough", make_pipeline(tm.MultinomialNB())).fit(
        texts, np.arange(9000) % 7
    )
    model[2][0].partial_fit(model[0].transform(["word1 word2"]), [4])
    assert_allclose(tm.to_sklearn(model).predict_proba(texts[:9]), model.predict_proba(texts[:9]))


def test_k_means_keeps_its_names_and_output():
    model = tm.KMeans(3, random_state=0).set_output(transform="pandas").fit(FRAME)
    pd.testing.assert_frame_equal(tm.to_sklearn(model).transform(FRAME), model.transform(FRAME))


@pytest.mark.parametrize(
    ("model", "error", "named"),
    [
        (tm.MixedNB(), TypeError, "MixedNB"),
        (make_pipeline(MinMaxScaler(), tm.ClusteredNB()), TypeError, "ClusteredNB"),
        (FeatureUnion([("a", tm.KMeans(2))]), TypeError, "KMeans is inside a FeatureUnion"),
        (tm.GaussianNB(calibrate=True), ValueError, "calibrate=True"),
        (tm.BernoulliNB(alpha=0), ValueError, "alpha=0"),
        (tm.KMeans(2, metric="cosine"), ValueError, "metric='cosine'"),
    ],
)
@pytest.mark.filterwarnings("ignore:MixedNB leaves out")
def test_what_has_no_equivalent_is_refused_by_name(model, error, named):
    model.fit(X, Y)
    with pytest.raises(error, match=named):
        tm.to_sklearn(model)


def test_other_refusals():
    with pytest.raises(NotFittedError):
        tm.to_sklearn(tm.KMeans())
    with pytest.raises(TypeError, match=r"TfidfVectorizer\. It reads words by other rules"):
        tm.to_sklearn(tm.TfidfVectorizer().fit(["some words"]))
    with pytest.raises(ValueError, match="a class that has had no rows"):
        tm.to_sklearn(tm.ComplementNB().partial_fit(X, Y, classes=range(5)))
    with pytest.raises(TypeError, match="not a list"):
        tm.to_sklearn([])


@pytest.mark.parametrize("name", specimens.SPECIMENS)
def test_skops_stores_every_estimator(name):
    skops = pytest.importorskip("skops.io")
    model, rows = specimens.fitted(name)
    stored = skops.dumps(model)
    loaded = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    assert specimens.answers(loaded, rows) == specimens.answers(model, rows)


def test_save_names_skops_for_a_foreign_step(tmp_path):
    with pytest.raises(TypeError, match=r"MinMaxScaler.*skops"):
        tm.save(make_pipeline(MinMaxScaler(), tm.GaussianNB()).fit(X, Y), tmp_path / "model")


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, np.ndarray.tolist])
def test_a_model_from_centres(form, tmp_path):
    rows = blobs(200, 5, 9).astype(np.float32).astype(float)
    model = tm.KMeans.from_centers(form(centres := rows[:9].copy()))
    centres[:] = 0
    tm.save(model, tmp_path / "model")
    for each in (model, tm.load(tmp_path / "model"), tm.to_sklearn(model)):
        found = each.predict(rows.astype(each.cluster_centers_.dtype))
        assert_array_equal(found, squared_distances(rows, rows[:9]).argmin(axis=1))
    assert model.n_clusters == 9
    assert (model.cluster_centers_.dtype == np.float32) == (form is np.float32)


def test_centres_with_names_under_the_cosine():
    model = tm.KMeans.from_centers(pd.DataFrame({"a": [10, 0], "b": [0, 0.1]}), metric="cosine")
    assert_array_equal(model.cluster_centers_, np.eye(2))
    assert model.predict(pd.DataFrame({"a": [3], "b": [4]})) == [1]
    assert list(model.feature_names_in_) == ["a", "b"]


@pytest.mark.parametrize(
    ("centres", "metric", "complaint"),
    [
        ([[0, 1], [np.nan, 1]], "euclidean", "centre 1 contains NaN"),
        ([[0, 0], [1, 1]], "cosine", "centre 0 is all zeros"),
        ([1, 2], "euclidean", "2D"),
        ([[1, 2]], "l1", "metric"),
    ],
)
def test_bad_centres(centres, metric, complaint):
    with pytest.raises(ValueError, match=complaint):
        tm.KMeans.from_centers(centres, metric)


@pytest.mark.parametrize(("dtype", "place"), [("f4", [40.7, -74]), ("f8", [1.7e9, 0])])
def test_centres_far_from_the_origin(dtype, place):
    rows = pd.DataFrame(blobs(900, 2, 1) * 0.03 + place, columns=["a", "b"], dtype=dtype)
    model = tm.KMeans(8, random_state=0).fit(rows)
    assert_array_equal(tm.to_sklearn(model).predict(rows), model.labels_)
    assert_allclose(tm.to_sklearn(model).transform(rows), model.transform(rows), atol=1e-6)
