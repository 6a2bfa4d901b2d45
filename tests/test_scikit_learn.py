"""The estimators work wherever scikit-learn's do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import BAYES

import tallymeans

ESTIMATORS = [
    *(getattr(tallymeans, name)() for name in BAYES),
    tallymeans.MixedNB(),
    tallymeans.ClusteredNB(),
    tallymeans.MultinomialNB(alpha="auto", calibrate=True),
    tallymeans.KMeans(),
    tallymeans.MiniBatchKMeans(max_iter=5),
]
X, Y = load_digits(return_X_y=True)
X, Y = X[:400], Y[:400]


def expected_failures(estimator):
    if isinstance(estimator, tallymeans.KMeans | tallymeans.MiniBatchKMeans):
        reason = "seeds at random; see test_weights_are_repeats"
        return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}
    if isinstance(estimator, tallymeans.CategoricalNB):
        checks = [
            "check_classifiers_one_label_sample_weights",
            "check_sample_weight_equivalence_on_dense_data",
            "check_sample_weight_equivalence_on_sparse_data",
        ]
        return dict.fromkeys(checks, "feeds it fractions; see test_bayes_batches.py")
    return {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(backend, estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", BAYES)
def test_search_and_calibration(name):
    model = getattr(tallymeans, name)()
    parameter = "var_smoothing" if name == "GaussianNB" else "alpha"
    grid = {f"{name.lower()}__{parameter}": [0.1, 1.0]}
    search = GridSearchCV(make_pipeline(Binarizer(threshold=7), model), grid, n_jobs=2).fit(X, Y)
    assert search.best_score_ > 0.7
    assert CalibratedClassifierCV(model, cv=3).fit(X, Y).score(X, Y) > 0.8


def test_clusters_as_named_features():
    clusters = tallymeans.KMeans(20, random_state=0).set_output(transform="pandas")
    pipeline = make_pipeline(clusters, tallymeans.GaussianNB()).fit(X, Y)
    assert list(pipeline[-1].feature_names_in_[:2]) == ["kmeans0", "kmeans1"]
    assert pipeline.score(X, Y) > 0.8


@pytest.mark.parametrize("name", [*BAYES, "MiniBatchKMeans"])
def test_an_unpickled_model_goes_on_learning(name):
    model = getattr(tallymeans, name)().fit(X[:200], Y[:200])
    restored = pickle.loads(pickle.dumps(model))
    found, expected = (m.partial_fit(X[200:], Y[200:]).predict(X) for m in (restored, model))
    assert_array_equal(found, expected)
    assert len(np.unique(found)) > 5
