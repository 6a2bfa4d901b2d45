"""Clustering a table as it was loaded."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import memory_growth

import tallymeans
from tallymeans import KMeans, MixedKMeans, choose_k


def customers(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 3
    days = pd.to_timedelta(np.array([0, 200, 100])[y] + random.integers(30, size=n_rows), "D")
    columns = {
        "spend": random.normal(np.array([10, 1000, 2000])[y], 150),
        "joined": pd.Timestamp("2020-01-01") + days,
        "plan": np.array(["<b>free</b>", "basic", "gold"])[
            np.where(random.random(n_rows) < 0.95, y, 0)
        ],
        "visits": random.normal(np.array([3, 3, 9])[y]),
    }
    return pd.DataFrame(columns), y


X, Y = customers()


def by_hand(X, weights=(1, 1, 1, 1)):
    """Each column's features with a variance of its weight, and NaN for a missing cell."""
    numbers = X.assign(joined=(X.joined - pd.Timestamp(0)).dt.total_seconds())
    blocks = [
        pd.get_dummies(X.plan, dtype=float).where(X.plan.notna())
        if name == "plan"
        else numbers[[name]]
        for name in X
    ]
    return np.hstack(
        [b * np.sqrt(w / b.var(ddof=0).sum()) for b, w in zip(blocks, weights, strict=True)]
    )


def with_gaps(X):
    return X.mask(np.random.default_rng(1).random(X.shape) < 0.15)


@pytest.mark.parametrize("table", [X, with_gaps(X)], ids=["whole", "gappy"])
@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (2, 0, 0.5, 1)])
def test_distances_are_those_to_the_means_of_the_cells_that_are_there(backend, table, weights):
    stress = dict(zip(X, weights, strict=True))
    model = MixedKMeans(3, column_weights=stress, random_state=0).fit(table)
    points = by_hand(table, weights)
    centres = np.array([np.nanmean(points[model.labels_ == j], axis=0) for j in range(3)])
    sq_distances = np.nansum((points[:, None] - centres) ** 2, axis=2)
    assert_allclose(model.transform(table) ** 2, sq_distances, atol=1e-9)
    assert_array_equal(model.predict(table), model.labels_)
    assert_array_equal(model.labels_, sq_distances.argmin(axis=1))
    assert_allclose([model.inertia_, -model.score(table)], sq_distances.min(axis=1).sum())
    assert adjusted_rand_score(Y, model.labels_) > 0.85


def test_it_is_k_means_on_that_encoding():
    expected = KMeans(3, random_state=0).fit(by_hand(X)).inertia_
    for table in (X, pl.from_pandas(X), X.astype(str), X.to_numpy()):
        assert_allclose(MixedKMeans(3, random_state=0).fit(table).inertia_, expected)


def test_a_missing_cell_pulls_toward_no_cluster():
    model = MixedKMeans(3, random_state=0).fit(X)
    only_spend = X.assign(joined=None, plan=None, visits=None)
    spends = model.cluster_centers_[:, 0].astype(float)
    assert_array_equal(
        model.predict(only_spend), np.abs(X[["spend"]].values - spends).argmin(axis=1)
    )
    assert_array_equal(model.transform(only_spend[:1].assign(spend=None)), [[0, 0, 0]])


def test_centres_are_in_the_tables_own_terms():
    with pytest.warns(UserWarning, match="leaves out 'id'"):
        model = MixedKMeans(3, random_state=0).fit(X.assign(id=[f"c{row}" for row in X.index]))
    spend, joined, plan, visits, dropped = model.cluster_centers_[model.labels_[2]]
    own = X[model.labels_ == model.labels_[2]]
    assert_allclose([spend, visits], [own.spend.mean(), own.visits.mean()])
    assert abs(pd.Timestamp(joined) - own.joined.mean()) < pd.Timedelta("1s")
    assert (plan, dropped) == ("gold", None)


def test_a_weight_is_so_many_rows():
    table, weights = with_gaps(X), np.arange(len(X)) % 4
    weighted = MixedKMeans(3, random_state=0).fit(table, sample_weight=weights)
    repeated = MixedKMeans(3, random_state=0).fit(table.loc[table.index.repeat(weights)])
    assert_allclose(weighted.inertia_, repeated.inertia_, rtol=1e-4)


def test_many_categories_are_never_dense():
    table, y = customers(20_000)
    table["shop"] = [f"shop {row % 3000}" for row in range(len(y))]
    model = MixedKMeans(3, random_state=0)
    assert memory_growth(lambda: model.fit(table)) < 30e6
    assert adjusted_rand_score(y, model.labels_) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"column_weights": {"height": 1}}, "`column_weights` names .'height'"),
        ({"column_weights": {"spend": -1}}, r"column_weights\['spend'\]"),
        ({"column_weights": [1, 2]}, "column_weights"),
        ({"columns": {"spend": "gaussian"}}, r"columns\['spend'\]"),
        ({"columns": {"plan": "numeric"}}, "'plan' must hold numbers"),
        ({"columns": dict.fromkeys(X, "drop")}, "no column to cluster by"),
        ({"n_clusters": 601}, "n_clusters"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MixedKMeans(**settings).fit(X)


def test_a_description_names_categories_and_escapes_them():
    model = MixedKMeans(3, random_state=0).fit(X)
    description = tallymeans.describe(model, X)
    traits = {trait.name: trait for trait in description[model.labels_[2]].traits}
    is_gold = X.plan == "gold"
    assert_allclose(
        traits["plan = gold"][1:3],
        [is_gold[model.labels_ == model.labels_[2]].mean(), is_gold.mean()],
    )
    page = description._repr_html_()
    assert "plan = &lt;b&gt;free&lt;/b&gt;" in page
    assert "<b>" not in page
    for backend in ("pandas", "polars"):
        frame = description.to_frame(backend=backend)
        assert list(frame["column"]) == [
            trait.name for each in description for trait in each.traits
        ]


@pytest.mark.parametrize("criterion", ["calinski_harabasz", "silhouette"])
def test_choose_k(criterion):
    choice = choose_k(with_gaps(X), range(2, 7), MixedKMeans(random_state=0), criterion=criterion)
    assert choice.best_k == choice.model.n_clusters == 3
    assert_allclose(choice.inertia[1], -choice.model.score(with_gaps(X)))
