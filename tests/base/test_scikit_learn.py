"""The estimators work wherever scikit-learn's do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_clusterer
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ScoringMonitor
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
    tallymeans.WeightedNB(),
    tallymeans.MixedKMeans(),
    tallymeans.ClusteredNB(),
    tallymeans.MultinomialNB(alpha="auto", calibrate=True),
    tallymeans.KMeans(),
    tallymeans.MiniBatchKMeans(max_iter=5),
]
X, Y = load_digits(return_X_y=True)
X, Y = X[:400], Y[:400]


def expected_failures(estimator):
    if is_clusterer(estimator):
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
@pytest.mark.filterwarnings("ignore:The terms and their weights are fixed")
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


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_weights_under_metadata_routing(estimator):
    weights = np.arange(len(Y)) % 3
    if "random_state" in estimator.get_params():
        estimator = clone(estimator).set_params(random_state=0)
    rows = X[:, 20:26]
    expected = clone(estimator).fit(rows, Y, weights).predict(rows)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(clone(estimator).fit(rows, Y, weights).predict(rows), expected)
        pipeline = make_pipeline(clone(estimator).set_fit_request(sample_weight=True))
        assert_array_equal(pipeline.fit(rows, Y, sample_weight=weights).predict(rows), expected)
        with pytest.raises(TypeError, match=r"unexpected.*colour"):
            clone(estimator).fit(rows, Y, colour=1)
    with pytest.raises(TypeError, match=r"unexpected.*colour"):
        clone(estimator).fit(rows, Y, colour=1)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_monitor_gets_its_validation_rows(estimator):
    rows, methods = X[:, 20:26], ["fit", *["partial_fit"] * hasattr(estimator, "partial_fit")]
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val=lambda model, X, y: model.score(X, y))
        monitor.set_on_fit_task_end_request(X_val=True, y_val=True)
        model = clone(estimator).set_callbacks(monitor)
        for method in methods:
            getattr(model, method)(rows[:300], Y[:300], X_val=rows[300:], y_val=Y[300:])
            scores = [line["score"] for line in monitor.get_logs().val_scores]
            assert model.score(rows[300:], Y[300:]) in scores


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_inputs_whose_indexes_are_in_other_orders(estimator):
    frame, labels = pd.DataFrame(X[:, 20:26]), pd.Series(Y)
    with pytest.warns(UserWarning, match="X and sample_weight have the same index in different"):
        clone(estimator).fit(frame, labels, (labels + 1)[::-1])
    if is_classifier(estimator):
        with pytest.warns(UserWarning, match=r"pass y\.loc\[X\.index\]"):
            clone(estimator).fit(frame, labels.sort_values())
    # As after a split, with the frame made afresh by a transformer.
    clone(estimator).fit(frame[:200], labels[::-2])


def test_priors_and_centres_whose_keys_are_in_other_orders():
    labels = pd.Series(list("abb"))
    with pytest.warns(UserWarning, match="priors is read by position"):
        tallymeans.GaussianNB(priors=labels.value_counts(normalize=True)).fit(np.eye(3), labels)
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    with pytest.warns(UserWarning, match="init is read by position"):
        tallymeans.KMeans(2, init=frame[["b", "a"]]).fit(frame)
