"""Fits on a cluster of two worker processes equal fits on one machine."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from support import BAYES, KINDS, blobs, column, counts, people, planted

import tallymeans
import tallymeans.dask as td
from tallymeans import KMeans, MixedNB, MultinomialNB
from tallymeans.dask import kmeans
from tallymeans.dask.pieces import on_each, pieces_of

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.usefixtures("client")]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even with no dashboard, the scheduler would take port 8787 for its status pages.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunked(values):
    """Uneven blocks, one of them empty, and more than one level of the tree."""
    n = len(values)
    return da.from_array(values, ((3, 0, *[n // 10] * 8, n - 3 - n // 10 * 8), *values.shape[1:]))


def of_unknown_size(values):
    lazy = chunked(values)
    return lazy[da.ones(len(values), dtype=bool, chunks=lazy.chunks[:1])]


def framed(values):
    return dd.from_dask_array(chunked(values))


FORMS = {
    "dense": (chunked, lambda y: da.from_array(y, 7)),
    "cut by columns": (lambda X: da.from_array(X, (40, 2)), np.asarray),
    "csr": (lambda X: chunked(X).map_blocks(sparse.csr_array), chunked),
    "unknown sizes": (of_unknown_size, of_unknown_size),
    "frame": (framed, framed),
    "frame and array": (framed, lambda y: da.from_array(y, 70)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", BAYES)
def test_bayes_equals_one_machine(name, form):
    X, y = counts(100, 5, 3)
    y, weights = np.sort(y) * 7, np.r_[np.zeros(20), np.linspace(0.5, 2, 80)]
    model = getattr(tallymeans, name)(
        **{"priors" if name == "GaussianNB" else "class_prior": [0.2, 0.3, 0.5]}
    )
    expected, (matrix, vector) = clone(model).fit(X, y, weights), FORMS[form]
    assert td.fit(model, matrix(X), vector(y), vector(weights)) is model
    assert_allclose(
        td.predict_proba(model, matrix(X)).compute(), expected.predict_proba(X), rtol=1e-9
    )
    assert_array_equal(td.predict(model, matrix(X)).compute(), expected.predict(X))


def test_a_mixed_frame():
    X, y = people()
    frame = dd.from_pandas(X.assign(label=np.array(["x", "y", "z"])[y]), npartitions=6)
    frame, kept = frame[frame.index.to_series() // 20 != 2], X.index // 20 != 2
    model = td.fit(MixedNB(KINDS), frame.drop(columns="label"), frame.label)
    expected = MixedNB(KINDS).fit(X[kept], np.array(["x", "y", "z"])[y][kept])
    assert (model.columns, model.columns_) == (KINDS, expected.columns_)
    found = td.predict_proba(model, frame).compute()
    assert_allclose(found, expected.predict_proba(X[kept]), rtol=1e-9)
    assert (list(found), list(found.index)) == (["x", "y", "z"], list(X.index[kept]))
    assert list(td.predict(model, frame).compute()) == list(expected.predict(X[kept]))


def test_kinds_come_from_a_sample_of_every_partition():
    rows = np.arange(1_500_000)
    X, y = pd.DataFrame({"id": rows, "level": rows // 500_000 * 1.5}), rows // 500_000 % 2
    with pytest.warns(UserWarning, match="'id' .a row counter"):
        model = td.fit(
            MixedNB(),
            dd.from_dask_array(da.arange(len(rows), chunks=300_000), "id")
            .to_frame()
            .assign(level=lambda f: f.id // 500_000 * 1.5),
            da.arange(len(rows), chunks=300_000) // 500_000 % 2,
        )
    assert len(model.columns_["level"].bins) == 3
    assert_allclose(
        model.predict_proba(X[::999]), MixedNB(model.columns_).fit(X, y).predict_proba(X[::999])
    )


@pytest.mark.parametrize(
    ("form", "metric", "dtype"),
    [
        ("dense", "euclidean", "f4"),
        ("csr", "cosine", "f8"),
        ("unknown sizes", "cosine", "f8"),
        ("frame", "euclidean", "f8"),
    ],
)
def test_kmeans_takes_the_same_steps(form, metric, dtype):
    X, weights = blobs(150, 4, 5).astype(dtype), np.arange(150) % 3
    X[5] = 0
    # The repeated centre starts empty.
    model = KMeans(5, init=X[[0, 1, 2, 3, 3]], tol=0, metric=metric, keep_history=True)
    expected, (matrix, vector) = clone(model.fit(X)).fit(X, None, weights), FORMS[form]
    td.fit(model, matrix(X), sample_weight=vector(weights))
    assert not hasattr(model, "labels_")
    assert_allclose(model.history_, expected.history_, rtol=1e-9, strict=True)
    assert_allclose(model.inertia_, expected.inertia_, rtol=1e-9)
    assert_array_equal(td.predict(model, matrix(X)).compute(), expected.labels_)
    assert_allclose(td.transform(model, matrix(X)).compute(), expected.transform(X), rtol=1e-9)


def test_kmeans_far_from_the_origin_and_with_too_few_rows():
    X = da.from_array(column([0, 1, 10, 11]) + 1.7e9, 1)
    assert td.fit(KMeans(2), X).inertia_ == 1
    with pytest.warns(ConvergenceWarning):
        assert td.fit(KMeans(3), X // 1000).inertia_ == 0
    with pytest.raises(ValueError, match="n_samples=4 should be >= n_clusters=5"):
        td.fit(KMeans(5), X)


def test_seeding_finds_small_clusters_in_sorted_rows(monkeypatch):
    monkeypatch.setattr(kmeans, "_SAMPLE_ROWS", 100)
    monkeypatch.setattr(kmeans, "_SAMPLE_ROWS_A_CENTRE", 100)
    centres = np.r_[np.indices((4, 4)).reshape(2, -1).T * 9, [[300, 0], [0, 300]]]
    X = centres.repeat([4000] * 16 + [3, 3], axis=0) + np.random.default_rng(0).normal(
        size=(64_006, 2)
    )
    best = KMeans(18, init=centres).fit(X).inertia_
    for seed in range(3):
        assert (
            td.fit(KMeans(18, random_state=seed), da.from_array(X, (9000, 2))).inertia_
            < 1.01 * best
        )


@pytest.mark.parametrize("max_samples", [None, 0.3])
def test_wide_rows_are_seeded_by_the_search(max_samples):
    X, centres = planted(64, 100, 200, 1, seed=0)
    model = KMeans(100, max_samples=max_samples, keep_history=True, random_state=0)
    td.fit(model, da.from_array(X := X.astype(np.float32), (5000, 64)))
    ratio = model.inertia_ / KMeans(100, init=centres).fit(X).inertia_
    assert ratio < 1.002 if max_samples is None else 1.002 < ratio < 1.03
    assert_allclose(model.inertia_, -model.score(X))
    assert_allclose(model.history_[-1], model.cluster_centers_)


def test_weighted_terms_come_from_a_sample_and_counts_from_all_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(70_000, 2)), columns=["a", "b"])
    y = np.sort(random.random(70_000) < 0.03)
    X["a"] += 2 * y * np.sign(X.b)
    X["note"] = np.where(random.random(70_000) < 0.3 + 0.3 * y, "too slow", "all fine")
    frame = dd.from_pandas(X.assign(y=y), 3)
    model = td.fit(tallymeans.WeightedNB({"note": "text"}), frame[list(X)], frame.y)
    expected = tallymeans.WeightedNB(terms=model.terms_).fit(X, y).predict_proba(X)
    assert_allclose(td.predict_proba(model, frame[list(X)]).compute(), expected, atol=1e-9)
    assert_allclose(expected[:, 1].mean(), y.mean(), rtol=0.08)
    assert model.weights_["a & b"] > 0.5


def test_a_tiny_sample_is_never_empty():
    X = da.from_array(np.random.default_rng(0).normal(size=(200, 2)), (100, 2))
    for seed in range(8):
        model = td.fit(KMeans(1, max_samples=1, random_state=seed), X)
        assert np.isclose(X.compute(), model.cluster_centers_).all(axis=1).any()


def test_a_share_is_of_the_rows_that_have_weight():
    X, weights = np.eye(400), (np.arange(400) < 40) * 1.0
    model = KMeans(1, max_samples=0.1, random_state=0)
    td.fit(model, da.from_array(X, (100, 400)), sample_weight=da.from_array(weights, 100))
    assert np.count_nonzero(model.cluster_centers_) == 4


def test_a_lost_worker_changes_nothing(client):
    class Killer(FitCallback):
        """A callback that ends one of this test's own workers after the second round."""

        n_rounds = 0
        setup = teardown = on_fit_task_begin = lambda self, estimator, context: None

        def on_fit_task_end(self, estimator, context):
            self.n_rounds += 1
            if self.n_rounds == 2:
                holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
                os.kill(client.run(os.getpid)[holder], signal.SIGKILL)

    X, model = chunked(blobs(400, 3, 9)) + 1, KMeans(6, init=blobs(6, 3, 1), tol=0)
    expected, before = td.fit(clone(model), X), set(client.run(os.getpid).values())
    td.fit(model.set_callbacks(Killer()), X)
    client.wait_for_workers(2, timeout=120)
    assert set(client.run(os.getpid).values()) != before
    assert model.n_iter_ == expected.n_iter_ > 3
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_tasks_run_on_the_workers_with_one_thread():
    tasks = on_each(
        lambda _: (os.getpid(), tallymeans.get_config()["n_threads"]),
        pieces_of(da.ones((4, 2), chunks=2), None, None),
    )
    assert all(pid != os.getpid() and n_threads == 1 for pid, n_threads in da.compute(*tasks))


def test_refusals():
    X, y = counts(100, 3, 2)
    lazy = chunked(X)
    for model in (MultinomialNB(), MixedNB(), KMeans(), tallymeans.ClusteredNB()):
        for collection in (lazy, framed(X)):
            with pytest.raises(TypeError, match=r"tallymeans\.dask\.fit"):
                model.fit(collection, y)
    for model in (
        MultinomialNB(alpha="auto"),
        MixedNB(calibrate=True),
        KMeans(init=print),
        tallymeans.ClusteredNB(),
    ):
        with pytest.raises((TypeError, ValueError), match="in one place"):
            td.fit(model, lazy, y)
    with pytest.raises(ValueError, match="X has 100 rows, but y has 99"):
        td.fit(MultinomialNB(), lazy, y[1:])
    X[4, 1] = np.inf
    for model in (MultinomialNB(), KMeans()):
        with pytest.raises(
            ValueError, match="In partition 2: X contains infinity: row 1, column 1"
        ):
            td.fit(model, chunked(X), y)
        assert not hasattr(model, "n_features_in_")


def test_a_lazy_prediction_keeps_the_pipeline_as_it_was():
    X = np.arange(8.0)[:, None]
    pipeline = make_pipeline(tallymeans.GaussianNB()).fit(X, X[:, 0] > 3)
    lazy = tallymeans.dask.predict(pipeline, da.from_array(X, 3))
    pipeline.fit(X, X[:, 0] < 3)
    assert (lazy.compute(scheduler="sync") == (X[:, 0] > 3)).all()
    with pytest.raises(ValueError, match=r"In a partition.*row 1, column 0"):
        tallymeans.dask.predict(pipeline, da.from_array(np.where(X == 4, np.inf, X), 3)).compute(
            scheduler="sync"
        )


@pytest.fixture
def shuffled():
    X, y = load_iris(return_X_y=True, as_frame=True)
    return train_test_split(X, y, random_state=0)[::2]


@pytest.mark.parametrize(
    "form",
    [
        lambda values: values,
        pd.Series.to_numpy,
        pd.Series.tolist,
        lambda values: values.reset_index(drop=True),
        lambda values: dd.from_pandas(values, 3, sort=False),
        lambda values: dd.from_pandas(values, 2, sort=False),
    ],
)
def test_rows_are_never_paired_with_other_rows_labels(shuffled, form):
    X, y = shuffled
    lazy = dd.from_pandas(X, 3)
    with pytest.raises(ValueError, match=r"y (has no index|differ)|Partition . has"):
        td.fit(tallymeans.GaussianNB(), lazy, form(y))
    with pytest.raises(ValueError, match="sample_weight"):
        td.fit(KMeans(3), lazy, sample_weight=form(y + 1))


def test_rows_that_are_in_the_same_order_are_paired(shuffled, tmp_path):
    X, y = shuffled
    X[:50].to_csv(tmp_path / "0.csv", index=False)
    X[50:].to_csv(tmp_path / "1.csv", index=False)
    expected = tallymeans.GaussianNB().fit(X, y).theta_
    for rows, labels in [
        (dd.from_pandas(X, 3), dd.from_pandas(y, 3)),
        (dd.from_pandas(X, 3), dd.from_pandas(y, 5)),
        (dd.from_pandas(X, 3), y.sort_index()),
        (dd.from_pandas(X, 3, sort=False), y),
        (dd.from_pandas(X, 3, sort=False), y.to_numpy()),
        (dd.from_pandas(X.sort_index(), 3), y.sort_index().to_numpy()),
        (dd.read_csv(tmp_path / "*.csv"), y.reset_index(drop=True)),
        (da.from_array(X.to_numpy(), 40), y),
    ]:
        assert_allclose(td.fit(tallymeans.GaussianNB(), rows, labels).theta_, expected)


def test_partitions_with_their_columns_in_other_orders_are_refused(shuffled):
    X = shuffled[0]
    parts = [dask.delayed(part) for part in (X, X[X.columns[::-1]])]
    with pytest.raises(ValueError, match="differ in their columns"):
        td.fit(KMeans(3), dd.from_delayed(parts, meta=X[:0], verify_meta=False))


def test_one_direction_is_one_cluster():
    with pytest.warns(ConvergenceWarning):
        td.fit(KMeans(2, metric="cosine"), da.ones((4, 590), chunks=2))
