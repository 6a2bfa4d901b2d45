"""Explanations, and the features that mark a class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from support import BAYES, KINDS, TEXTS, TOPICS, counts, people

import tallymeans
from tallymeans import GaussianNB, MixedNB, MultinomialNB, WordCounter


def assert_adds_up(model, X, explanation):
    logs, rows = model.predict_log_proba(X), np.arange(len(explanation))
    first, second = (
        np.searchsorted(model.classes_, c) for c in (explanation.label, explanation.versus)
    )
    assert_allclose(explanation.log_odds, logs[rows, first] - logs[rows, second], atol=1e-9)
    assert_allclose(
        explanation.prior + explanation.evidence.sum(axis=1), explanation.log_odds, atol=1e-9
    )
    assert_allclose(sum(line[2] for line in explanation.lines(1, n=2)), explanation.log_odds[1])


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("name", BAYES)
def test_evidence_sums_to_the_log_odds(backend, name, calibrate):
    X, y = counts(90, 7, 4)
    if name not in ("MultinomialNB", "ComplementNB"):
        X[::5, 2] = np.nan
    model = getattr(tallymeans, name)(calibrate=calibrate).fit(X[:60], y[:60])
    for between in (None, (3, 1)):
        dense, thin = model.explain(X, between), model.explain(sparse.csr_array(X), between)
        assert_adds_up(model, X, dense)
        assert_adds_up(model, X, thin)
        assert_array_equal(dense.label, model.predict(X) if between is None else 3)
        assert thin.evidence[:, :7].nnz <= np.count_nonzero(X)
        assert_allclose(thin.evidence[:, :7].toarray(), dense.evidence * (X != 0), atol=1e-12)


def test_evidence_in_a_table_with_text():
    X, y = people()
    model = MixedNB(KINDS).fit(X, y)
    explanation = model.explain(X)
    assert_adds_up(model, X, explanation)
    values = {name: value for name, value, _ in explanation.top(0, 99)}
    assert (values["town"], values["note: more"]) == (X.town[0], 1)
    assert {"note: word4", "town = Lima"} <= set(model.top_features(6)[2])


def test_impossible_rows_have_no_nan():
    model = MultinomialNB(alpha=0).fit([[1, 0, 0], [0, 1, 0], [0, 1, 0]], list("abb"))
    explanation = model.explain([[1, 0, 0], [1, 1, 0], [0, 0, 1]])
    assert_allclose(explanation.log_odds, [np.inf, np.log(2), np.log(2)])
    assert_array_equal(explanation.evidence, [[np.inf, 0, 0], [0, 0, 0], [0, 0, 0]])


def test_a_raw_string_through_a_pipeline():
    pipeline = make_pipeline(WordCounter(), MultinomialNB()).fit(TEXTS, TOPICS)
    assert str(tallymeans.explain(pipeline, "Moon, moon, goal!")).splitlines() == [
        "Row 0: space against sport, log odds +3.00",
        "  feature  value  evidence",
        "  moon         2     +4.80",
        "  goal         1     -1.79",
        "  (prior)            +0.00",
    ]
    assert tallymeans.top_features(pipeline, 2) == {
        "space": ["moon", "launch"],
        "sport": ["team", "goal"],
    }
    assert pipeline[-1].top_features(1, feature_names=pipeline[0])["sport"] == ["team"]


def test_top_features_of_each_model():
    X = pd.DataFrame({"dull": [0, 1, 0, 1] * 5, "key": [0, 0, 2, 3] * 5})
    for name in BAYES:
        top = getattr(tallymeans, name)().fit(X, TOPICS).top_features(1)["sport"]
        assert top == ["key = 2" if name == "CategoricalNB" else "key"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": (0, 9)}, "two different labels"),
        ({"between": 0}, "between"),
        ({"feature_names": ["a"]}, "1 names for 3"),
    ],
)
def test_bad_requests(options, message):
    X, y = counts(20, 3, 2)
    with pytest.raises(ValueError, match=message):
        MultinomialNB().fit(X, y).explain(X, **options)


def test_names_cannot_steer_a_terminal():
    model = MultinomialNB().fit([[1, 0], [0, 1]], ["\x1b[2J", "b"])
    assert "\x1b" not in str(model.explain([[1, 1]], feature_names=["\x1b[31m", "two\nlines"]))


@pytest.mark.parametrize("kind", [tallymeans.GaussianNB, tallymeans.MixedNB])
def test_an_explanation_outlives_the_buffer_that_it_was_made_from(kind):
    X = np.arange(8.0).reshape(4, 2) % 5
    why = kind(*[{0: "gaussian"}] * (kind is tallymeans.MixedNB)).fit(X, [0, 0, 1, 1]).explain(X)
    before = why.top(1)
    X[:] = 9
    assert before
    assert why.top(1) == before


def test_a_frozen_model_is_explained():
    pipeline = make_pipeline(WordCounter(), MultinomialNB()).fit(TEXTS, TOPICS)
    expected = str(tallymeans.explain(pipeline, "moon goal"))
    for model in FrozenEstimator(pipeline), make_pipeline(*map(FrozenEstimator, pipeline)):
        assert str(tallymeans.explain(model, "moon goal")) == expected
        assert tallymeans.top_features(model) == tallymeans.top_features(pipeline)


def test_top_features_follow_the_fit_and_not_later_parameters():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 4)) * [1, 10, 100, 0.1] + np.outer(
        y, [0, 0, 100, 3]
    )
    assert GaussianNB().fit(X, y).set_params(var_smoothing=0.5).top_features(2)[0] == ["x3", "x2"]


def test_an_explanation_is_a_table_in_a_notebook_and_as_a_frame():
    X = pd.DataFrame({"<i>plan</i>": ["<script>", "paid"] * 5})
    explanation = MixedNB().fit(X, ["<b>left</b>", "stayed"] * 5).explain(X[:2])
    page = explanation._repr_html_()
    assert "<table" in page
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<i>", "<b>", "<script>"))
    assert len(explanation.to_frame()) == len(explanation.to_frame(backend="polars")) >= 2
