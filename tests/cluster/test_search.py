"""The approximate search: its kernels against their twins, and what it finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import blobs, memory_growth, on_python, planted, squared_distances

import tallymeans
from tallymeans import KMeans, MiniBatchKMeans
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.search import Quantized
from tallymeans.cluster import method
from tallymeans.cluster.metric import METRICS
from tallymeans.cluster.search.descent import Descent
from tallymeans.cluster.search.partition import Partition
from tallymeans.cluster.search.rows import ShuffledRows
from tallymeans.cluster.search.scanner import Scanner

both = pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


@pytest.fixture
def searches(monkeypatch):
    """Make small problems take the search. Lists the descents that it makes."""
    made, start = [], Descent.__init__
    monkeypatch.setattr(method, "_LEAST_WORK", 0)
    monkeypatch.setattr(Descent, "__init__", lambda *given: made.append(given[0]) or start(*given))
    return made


@pytest.fixture
def routed(monkeypatch):
    monkeypatch.setattr(Descent, "_is_worth_routing", lambda self, _: self.partition.k >= 96)


@pytest.fixture
def chunked(monkeypatch):
    monkeypatch.setattr("tallymeans.cluster.search.rows.bytes_for_bounds", lambda rows: 50_000)


def partition_of(X, k, metric="euclidean", weights=None):
    points = METRICS[metric]().points(DenseRows(X), weights)
    return Partition(ShuffledRows(points, np.arange(len(X)), k), k)


def state_after_a_pass(X, k, metric, weights, is_long):
    descent = Descent(partition := partition_of(X, k, metric, weights), np.random.RandomState(0))
    descent._is_long = is_long
    descent.admit(len(X))
    descent.scan_and_sweep(1e-3 * partition.error())
    clusters, panels = partition.clusters, descent.scanner.panels
    exact = [*partition.rows.held, *partition.members[1:], *clusters[:3], *clusters.centres]
    return [*exact, clusters.travelled, *panels[1:]], clusters.masses


@pytest.mark.parametrize(
    ("n_columns", "k", "metric", "is_weighted", "is_long"),
    [
        (1, 3, "euclidean", False, True),
        (7, 33, "euclidean", True, False),
        (33, 130, "cosine", True, False),
        (70, 130, "euclidean", False, True),
        (259, 9, "cosine", False, False),
    ],
)
def test_the_kernels_take_the_twins_steps(
    compiled, routed, n_columns, k, metric, is_weighted, is_long
):
    X = blobs(500, n_columns, 20)
    X[::50] *= 30
    weights = np.random.default_rng(0).lognormal(0, 2, 500) if is_weighted else None
    expected, masses = on_python(lambda: state_after_a_pass(X, k, metric, weights, is_long))
    found = state_after_a_pass(X, k, metric, weights, is_long)
    for ours, twins in zip(found[0], expected, strict=True):
        assert_array_equal(ours, twins)
    assert_allclose(found[1], masses, rtol=1e-12)


@pytest.mark.parametrize("n_columns", [4, 500, 13_000])
def test_products_of_bytes_never_wrap(backend, n_columns):
    """Equal cells all round one way, and vectors along one line have the largest product."""
    X = np.zeros((8, n_columns))
    X[0], X[1], X[2, 0], X[3, 0], X[4, ::2], X[5, ::2] = 1, -1, 1, -1, 1, -1
    X[6, :2], X[7, :2] = 1, -1
    partition = partition_of(np.r_[X, X], 8)
    scanner = Scanner(partition.clusters, n_columns, np.arange(8, dtype=np.int32), False)
    _, labels, shortlists, *_ = partition.members
    copies = np.arange(8, 16, dtype=np.int32)
    kernels.shortlist.scan(partition.rows.held, scanner.panels, None, copies, labels, shortlists)
    assert_array_equal(shortlists[8:, 1], np.arange(8))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e20])
def test_rows_that_do_not_fit_are_reported(backend, bad):
    X, out = np.array([[1.0, 2], [bad, 0]]), Quantized.blank(2, 2)
    assert kernels.clusters.quantize_rows(Dense(X), np.zeros(2), 1.0, np.int32([0, -1]), out)
    assert not kernels.clusters.quantize_rows(Dense(X), np.zeros(2), 1.0, np.int32([0, 1]), out)


@metrics
def test_no_single_move_is_left_that_would_lower_the_error(backend, metric):
    X, weights = blobs(60, 5, 3), np.random.default_rng(1).uniform(0.2, 5, 60)
    descent = Descent(partition := partition_of(X, 6, metric, weights), np.random.RandomState(0))
    descent.admit(60)
    for _ in range(30):
        partition.sweep(partition.members, partition.admitted(), 1, descent.scanner)
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X

    def explained(labels):
        members = (labels == np.arange(6)[:, None]) * weights
        lengths = np.linalg.norm(members @ rows, axis=1)
        return (lengths if metric == "cosine" else lengths**2 / members.sum(axis=1)).sum()

    labels = partition.members.labels
    for row in np.flatnonzero(np.bincount(labels)[labels] > 1):
        for other in range(6):
            moved = np.where(np.arange(60) == row, other, labels)
            assert explained(moved) <= explained(labels) + 1e-3


@both
@metrics
def test_what_is_published_is_exact_and_the_same_everywhere(
    backend, searches, tiny_blocks, estimator, metric
):
    X, weights = blobs(400, 24, 30).astype("f4"), np.random.default_rng(0).random(400)

    def fit(n_threads=1):
        with tallymeans.config_context(n_threads=n_threads):
            return estimator(12, metric=metric, random_state=0).fit(X, sample_weight=weights)

    model = fit()
    assert searches
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(model.inertia_, -model.score(X, sample_weight=weights), rtol=1e-12)
    if metric == "euclidean":
        sq_distances = squared_distances(X, model.cluster_centers_)
        assert_array_equal(model.labels_, sq_distances.argmin(axis=1))
        assert_allclose(model.inertia_, sq_distances.min(axis=1) @ weights, rtol=1e-12)
    assert_array_equal(fit(5).cluster_centers_, model.cluster_centers_)
    assert_allclose(on_python(fit).inertia_, model.inertia_, rtol=1e-9)


FORMS = {
    "as it is": lambda X: X,
    "shuffled": lambda X: np.random.default_rng(0).permutation(X),
    "float16": lambda X: X.astype("f2"),
    "bytes": lambda X: (X * 8 + 128).astype("u1"),
    "big-endian": lambda X: X.astype(">f4"),
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).astype({0: "f4"}),
    "far from the origin": lambda X: X + 1e12,
    "tiny": lambda X: X * 1e-120,
    "huge": lambda X: X * 1e120,
}


@both
@pytest.mark.parametrize("form", FORMS)
def test_sorted_clusters_are_found_in_any_form(searches, estimator, form):
    X, centres = planted(40, 60, 50, 2, seed=7)
    X, centres = FORMS[form](X), centres if form == "shuffled" else FORMS[form](centres)
    best = KMeans(60, init=np.asarray(centres, float)).fit(X).inertia_
    assert estimator(60, random_state=0).fit(X).inertia_ <= 1.002 * best
    assert searches


@both
@metrics
@pytest.mark.parametrize("way", ["routed", "chunked"])
def test_many_centres_and_many_rows(request, searches, estimator, metric, way):
    request.getfixturevalue(way)
    X, centres = planted(32, 300, 20, 3, seed=8)
    best = KMeans(300, init=centres, metric=metric).fit(X).inertia_
    assert estimator(300, metric=metric, random_state=0).fit(X).inertia_ <= 1.002 * best
    descent = searches[0]
    assert len(searches) > 1 if way == "routed" else len(descent.partition.rows.held.cells) < len(X)


def test_a_route_that_misses_gets_more_probes(searches, routed):
    X, _ = planted(200, 1500, 4, 3, seed=0)
    MiniBatchKMeans(1500, compute_labels=False, random_state=0).fit(X)
    assert searches[0]._n_probes > 2 * 1500**0.25 + 1


def test_more_bits_are_used_only_where_they_are_needed(searches):
    X, centres = planted(20, 80, 60, 3, seed=9)
    KMeans(80, random_state=0).fit(X)
    assert not searches.pop()._is_long
    for gap, is_searched in (3e3, True), (1e8, False):
        far = np.r_[X, X + gap * np.eye(1, 20)], np.r_[centres, centres + gap * np.eye(1, 20)]
        model = KMeans(160, random_state=0, keep_history=True).fit(far[0])
        assert model.inertia_ <= 1.002 * KMeans(160, init=far[1]).fit(far[0]).inertia_
        assert searches.pop()._is_long or not is_searched
        # Where 16 bits will not do either, the fit starts again from rows that k-means++ picks.
        assert np.isin(model.history_[0], far[0]).all() != is_searched


@both
def test_outliers_get_centres_of_their_own(searches, estimator):
    X, _ = planted(30, 20, 200, 2, seed=3)
    X[[5, 1500, 3000]] *= [[1e3], [1e6], [1e9]]
    labels = estimator(23, random_state=0).fit(X).labels_
    assert_array_equal(np.bincount(labels)[labels[[5, 1500, 3000]]], 1)


@both
def test_rows_of_no_weight_are_absent(searches, estimator):
    X, weights = blobs(900, 20, 30), np.arange(900) % 3 * 0.5
    X[::3] *= 1000
    model = estimator(20, random_state=0).fit(X, sample_weight=weights)
    without = estimator(20, random_state=0).fit(X[weights > 0], sample_weight=weights[weights > 0])
    assert_allclose(model.cluster_centers_, without.cluster_centers_, rtol=1e-12)


def test_a_few_heavy_rows_are_served_first(searches):
    X, weights = blobs(3000, 20, 5), np.where(np.arange(3000) % 100 == 0, 1e12, 1e-3)
    assert len(set(KMeans(30, random_state=0).fit(X, sample_weight=weights).labels_[::100])) == 30


def test_rows_that_are_mostly_one_row_are_still_searched(searches):
    X = np.r_[np.zeros((9500, 20)), blobs(500, 20, 30)]
    model = KMeans(31, random_state=0, keep_history=True).fit(X)
    assert len(np.unique(model.history_[0], axis=0)) < 10
    assert model.inertia_ < 1.002 * KMeans(31, init="k-means++", n_init=3).fit(X).inertia_


@both
def test_too_few_distinct_rows(searches, estimator):
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert estimator(20, random_state=0).fit(np.tile(blobs(9, 20, 3), (50, 1))).inertia_ < 1e-20


@pytest.mark.parametrize(
    "model",
    [
        KMeans(10),
        KMeans(10, max_samples=50),
        MiniBatchKMeans(10, compute_labels=False, max_samples=50),
    ],
    ids=repr,
)
def test_a_bad_cell_is_named(searches, model):
    X = blobs(2000, 20, 10)
    X[1234, 7] = np.nan
    with pytest.raises(ValueError, match=r"row 1234, column 7"):
        model.fit(X)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(10, refine=False),
        KMeans(10, init="k-means++"),
        KMeans(10, init="random", n_init=1),
        KMeans(10, init=blobs(10, 20, 10)),
        MiniBatchKMeans(10, init="k-means++"),
        MiniBatchKMeans(10, reassignment_ratio=0.01),
        MiniBatchKMeans(10, max_no_improvement=3),
    ],
    ids=lambda model: repr(model)[:50],
)
def test_what_the_user_asks_for_is_obeyed(searches, model):
    model.fit(blobs(500, 20, 10))
    assert not searches


def test_a_given_tolerance_is_met_by_lloyd(searches):
    X = np.random.default_rng(0).random((3000, 20))
    model = KMeans(40, tol=0, random_state=0).fit(X)
    means = [X[model.labels_ == label].mean(axis=0) for label in range(40)]
    assert searches
    assert_allclose(model.cluster_centers_, means, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"max_iter": 1}, {"tol": 1e-6}, {"n_init": 2}], ids=str)
def test_history_and_messages_follow_the_passes(searches, capsys, options):
    X = np.random.default_rng(0).random((3000, 20))
    model = KMeans(10, keep_history=True, verbose=1, random_state=0, **options).fit(X)
    assert len(searches) == options.get("n_init", 1)
    assert np.isin(model.history_[0].round(2), X.round(2)).all()
    assert_array_equal(model.history_[-1], model.cluster_centers_)
    errors = [squared_distances(X, centres).min(axis=1).sum() for centres in model.history_]
    assert errors[0] > errors[2] > errors[-1]
    assert 1 <= model.n_iter_ <= model.max_iter
    assert "over 3000 rows" in capsys.readouterr().out


def test_few_columns_are_only_started_by_the_search(searches):
    X = np.random.default_rng(0).random((4000, 4))
    model = KMeans(300, random_state=0).fit(X)
    assert searches
    assert_allclose(KMeans(300, init=model.cluster_centers_).fit(X).inertia_, model.inertia_, 1e-4)


def test_mini_batches_leave_few_clusters_nearly_empty():
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 100)) * random.lognormal(0, 0.15, (8000, 1))
    assert np.mean(np.bincount(MiniBatchKMeans(200, random_state=0).fit(X).labels_) < 2) < 0.02


def test_quantized_rows_keep_to_their_budget(monkeypatch):
    monkeypatch.setattr("tallymeans.cluster.assign.plan._LEAST_BOUNDS_BYTES", 0)
    X = np.random.default_rng(0).integers(256, size=(40_000, 600), dtype="u1")
    with tallymeans.config_context(n_threads=2):
        used = memory_growth(lambda: KMeans(16, max_iter=2, random_state=0).fit(X))
    assert X.nbytes / 2 < used < X.nbytes + 96 * len(X) + 4 * 10**6


@pytest.mark.parametrize(("estimator", "margin"), [(KMeans, 1.01), (MiniBatchKMeans, 1.2)])
@pytest.mark.parametrize("heavy", [500, 2000, 3e6, 1e8])
def test_a_few_very_heavy_rows_do_not_spoil_the_fit(estimator, margin, heavy):
    X = planted(20, 50, 550, 3, seed=0)[0]
    weights = np.where(np.arange(len(X)) % (len(X) // 25) == 0, heavy, 1.0)
    model, seeded = (
        estimator(50, init=init, random_state=0).fit(X, sample_weight=weights)
        for init in ("auto", "k-means++")
    )
    assert model.inertia_ < margin * seeded.inertia_
