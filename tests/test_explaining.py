"""Explanations, descriptions, choosing k, and callbacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.callback import FitCallback, ProgressBar
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import calinski_harabasz_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
    scale,
)
from support import BAYES, blobs, counts
from test_mixed import KINDS, people

import tallymeans
from tallymeans import KMeans, MiniBatchKMeans, MixedNB, MultinomialNB, WordCounter, choose_k

WINES = load_wine(as_frame=True).data
TEXTS = ["the moon the orbit", "the moon launch", "the goal the team", "the team won"] * 5
TOPICS = ["space", "space", "sport", "sport"] * 5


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


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        make_pipeline(StandardScaler(), PowerTransformer()).set_output(transform="pandas"),
        make_column_transformer(
            (StandardScaler(), slice(3, None)),
            remainder="passthrough",
            verbose_feature_names_out=False,
        ),
    ],
)
def test_describe_gives_original_units(scaler):
    pipeline = make_pipeline(scaler, KMeans(3, random_state=0)).fit(WINES)
    description, groups = (
        tallymeans.describe(pipeline, WINES, n=4),
        WINES.groupby(pipeline[-1].labels_),
    )
    assert [cluster.size for cluster in description] == list(groups.size())
    for cluster in description:
        deviations = (groups.mean().loc[cluster.label] - WINES.mean()) / WINES.std(ddof=0)
        assert [trait.name for trait in cluster.traits] == list(deviations.abs().nlargest(4).index)
        for name, *figures in cluster.traits:
            assert_allclose(
                figures, [groups.mean()[name][cluster.label], WINES[name].mean(), deviations[name]]
            )
    assert "proline" in str(description)


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_describe_undoes_a_column_transformer(sparse_threshold):
    people = pd.DataFrame({"age": [20.0, 22, 60, 62], "town": list("abcd")})
    columns = make_column_transformer(
        (StandardScaler(), ["age"]), (OneHotEncoder(), ["town"]), sparse_threshold=sparse_threshold
    ).set_params(transformer_weights={"standardscaler": 10})
    description = tallymeans.describe(make_pipeline(columns, KMeans(2)).fit(people), people)
    assert_allclose(sorted(cluster.traits[0].mean for cluster in description), [21, 61])


def test_steps_that_cannot_name_their_output():
    columns = make_column_transformer((FunctionTransformer(np.log1p), [0]))
    pipeline = make_pipeline(columns, tallymeans.GaussianNB()).fit(
        np.c_[[1, 2, 8, 9]], list("aabb")
    )
    assert tallymeans.top_features(pipeline) == {"a": ["x0"], "b": ["x0"]}


def test_describe_gives_words():
    steps = WordCounter(), TfidfTransformer(), KMeans(2, metric="cosine", random_state=0)
    lines = str(tallymeans.describe(make_pipeline(*steps).fit(TEXTS), TEXTS, n=1)).splitlines()
    assert sorted(line[11:] for line in lines) == ["10 rows (50%): moon", "10 rows (50%): team"]


def test_choose_k():
    X = scale(WINES)
    choice = choose_k(X, range(1, 9))
    assert (choice.best_k, choice.model.n_clusters, choice.calinski_harabasz[0]) == (3, 3, 0)
    assert_allclose(choice.calinski_harabasz[2], calinski_harabasz_score(X, choice.model.labels_))
    assert_allclose(choice.inertia[[0, 2]], [X.size, choice.model.inertia_])
    assert choose_k(sparse.csr_array(X), [5, 3, 2], MiniBatchKMeans(random_state=0)).best_k == 3
    with pytest.warns(UserWarning, match="edge of the range"):
        choose_k(X, [2, 3])
    with (
        pytest.warns(UserWarning, match="edge"),
        pytest.warns(UserWarning, match="'proline' holds 99.8%"),
    ):
        choose_k(WINES, [2, 3])
    for ks in ([], 5, [1], [2.5], [2, 178]):
        with pytest.raises(ValueError, match="ks"):
            choose_k(X, ks)


class Recorder(FitCallback):
    def __init__(self, stop_after=None):
        self.stop_after, self.begun, self.scores = stop_after, [], []

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        self.begun.append(context.task_name)

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.scores.append(fitted_estimator.score(X))
        return len(self.scores) == self.stop_after


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_callbacks_watch_and_stop_a_fit(kind):
    X, recorder = blobs(500, 2, 30), Recorder()
    model = kind(12, random_state=0).set_callbacks(recorder).fit(X)
    assert model.inertia_ == kind(12, random_state=0).fit(X).inertia_
    assert len(recorder.begun) == len(recorder.scores) > 10
    assert recorder.scores[0] < recorder.scores[-1] == -model.inertia_
    model.set_callbacks(Recorder(stop_after=2)).fit(X, sample_weight=np.ones(len(X)))
    assert getattr(model, "n_steps_", model.n_iter_) == 2


@pytest.mark.parametrize(
    "last", [KMeans(2), MiniBatchKMeans(2), tallymeans.ClusteredNB(), MultinomialNB()]
)
def test_a_progress_bar_in_a_pipeline(capsys, last):
    make_pipeline(WordCounter(), last).set_callbacks(ProgressBar()).fit(TEXTS, TOPICS)
    shown = capsys.readouterr().out
    assert type(last).__name__[:6] in shown
    assert "100%" in shown


@pytest.mark.parametrize("kind", [tallymeans.GaussianNB, tallymeans.MixedNB])
def test_an_explanation_outlives_the_buffer_that_it_was_made_from(kind):
    X = np.arange(8.0).reshape(4, 2) % 5
    why = kind(*[{0: "gaussian"}] * (kind is tallymeans.MixedNB)).fit(X, [0, 0, 1, 1]).explain(X)
    before = why.top(1)
    X[:] = 9
    assert before
    assert why.top(1) == before


def test_scaled_words_are_still_described_as_words():
    steps = tallymeans.WordCounter(), MaxAbsScaler(), tallymeans.KMeans(2, random_state=0)
    texts = ["moon orbit", "team goal"] * 3
    assert "moon, orbit" in repr(tallymeans.describe(make_pipeline(*steps).fit(texts), texts))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_empty_rows_are_left_out_and_reported(form):
    noise = np.abs(np.random.default_rng(0).normal(0, 0.05, (800, 8)))
    X = form(np.r_[np.eye(8).repeat(100, axis=0) + noise, np.zeros((400, 8))])
    choice = choose_k(X, range(2, 13), KMeans(metric="cosine", random_state=0))
    without = choose_k(X[:800], range(2, 13), KMeans(metric="cosine", random_state=0))
    assert (choice.best_k, choice.n_empty, without.n_empty) == (8, 400, 0)
    assert_allclose(choice.calinski_harabasz[6], without.calinski_harabasz[6])
    description = choice.model.describe(X)
    assert [(cluster.size, cluster.share) for cluster in description] == [(100, 1 / 8)] * 8
    assert description.n_empty == 400
    assert "400 empty rows" in str(choice)
    assert "400 empty rows" in str(description)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_rounding_is_no_trait(steps):
    X = pd.DataFrame({"rate": [0.1 + 0.2] * 3 + [0.3] * 3, "age": [20.0, 22, 24, 60, 62, 64]})
    for cluster in tallymeans.describe(make_pipeline(*steps, KMeans(2)).fit(X), X):
        assert [trait.name for trait in cluster.traits] == ["age"]


SPENDS = pd.DataFrame({"spend": [9.0, 11, 900, 1100], "visits": [1.0, 3, 3, 1]})
LOG = FunctionTransformer(np.log1p)


@pytest.mark.parametrize(
    "steps",
    [
        [LOG],
        [FunctionTransformer(lambda X: -np.sqrt(X))],
        [FrozenEstimator(StandardScaler().fit(SPENDS * [1, 9]))],
        [LOG, FrozenEstimator(make_pipeline(MaxAbsScaler()).fit(SPENDS * [1e-3, 1]))],
        [LOG, SimpleImputer()],
        [LOG, VarianceThreshold(1)],
        [make_column_transformer((LOG, ["spend"]), remainder="passthrough")],
        [LOG, make_column_transformer((MaxAbsScaler(), slice("spend", "spend")))],
        [make_column_transformer((make_pipeline(LOG, StandardScaler()), [True, False]))],
    ],
)
def test_describe_gives_the_units_from_before_any_rescaling(steps):
    pipeline = make_pipeline(*steps, KMeans(2, n_init=9, random_state=0)).fit(SPENDS)
    for model in pipeline, FrozenEstimator(pipeline):
        traits = [cluster.traits[0] for cluster in tallymeans.describe(model, SPENDS)]
        assert_allclose(sorted(trait.mean for trait in traits), [10, 1000])
        assert all(trait.name.endswith("spend") for trait in traits)


def test_a_function_that_mixes_columns_is_not_undone():
    pipeline = make_pipeline(FunctionTransformer(np.fliplr), KMeans(2)).fit(SPENDS.to_numpy())
    assert tallymeans.describe(pipeline, SPENDS.to_numpy())[0].traits[0].name == "x1"


def test_a_frozen_model_is_explained():
    pipeline = make_pipeline(WordCounter(), MultinomialNB()).fit(TEXTS, TOPICS)
    expected = str(tallymeans.explain(pipeline, "moon goal"))
    for model in FrozenEstimator(pipeline), make_pipeline(*map(FrozenEstimator, pipeline)):
        assert str(tallymeans.explain(model, "moon goal")) == expected
        assert tallymeans.top_features(model) == tallymeans.top_features(pipeline)
