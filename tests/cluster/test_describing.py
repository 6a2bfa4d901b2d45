"""Describing clusters, and choosing how many."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
    scale,
)
from support import TEXTS, WINES

import tallymeans
from tallymeans import KMeans, MiniBatchKMeans, WordCounter, choose_k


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
        pytest.warns(UserWarning, match="no clear clusters"),
        pytest.warns(UserWarning, match="'proline' holds 99.8%"),
    ):
        choose_k(WINES, [2, 3])
    for ks in ([], 5, [1], [2.5], [2, 178]):
        with pytest.raises(ValueError, match="ks"):
            choose_k(X, ks)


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


@pytest.mark.filterwarnings("ignore:X may have no clear", "ignore:The best k")
def test_the_silhouette_of_lone_rows_and_of_copies():
    X = np.array([0, 0, 0, 1, 5, 5, 20, 40, 41.0])[:, None]
    for k in range(2, 7):
        choice = choose_k(X, [k])
        assert_allclose(choice.silhouette, silhouette_score(X, choice.model.labels_))


def test_choose_k_takes_a_pipeline_and_reports_the_silhouette():
    steps = make_pipeline(StandardScaler(), tallymeans.KMeans(random_state=0))
    choice = choose_k(WINES, [2, 3, 6, 7], steps, criterion="silhouette")
    assert choice.best_k == choice.model[-1].n_clusters == 3
    assert_allclose(
        choice.silhouette[1], silhouette_score(scale(WINES), choice.model.predict(WINES))
    )
    assert not hasattr(steps[0], "mean_")
    with pytest.raises(ValueError, match="criterion"):
        choose_k(WINES, [2, 3], criterion="elbow")


@pytest.mark.parametrize("n_columns", [1, 2, 10, 60])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_one_cloud_shows_no_clusters(shape, n_columns):
    X = getattr(np.random.default_rng(0), shape)(size=(1000, n_columns))
    with pytest.warns(UserWarning, match="no clear clusters"):
        choose_k(X, range(2, 9))


def test_a_step_leaves_no_prefix_in_a_name():
    columns = make_column_transformer((make_pipeline(StandardScaler()), list(WINES)))
    model = make_pipeline(columns, tallymeans.KMeans(3, random_state=0)).fit(WINES)
    assert set(tallymeans.describe(model, WINES).to_frame()["column"]) <= set(WINES)


def test_two_clear_clusters_get_no_warning():
    X = np.random.default_rng(0).normal(size=(400, 2)) + 20 * (np.arange(400) % 2)[:, None]
    assert choose_k(X, range(2, 7)).best_k == 2
