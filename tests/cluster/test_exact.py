"""Labels are the nearest centres, and bounds and filters change none of them."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import DTYPES, FORMS, LAYOUTS, blobs, counts, on_python, squared_distances

from tallymeans import KMeans, MiniBatchKMeans, kmeans_plusplus
from tallymeans._data.matrices import as_rows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels import python
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.dense import SearchPlan
from tallymeans._kernels.shared.seeding import QuantizedRows, add_trial_errors
from tallymeans.cluster.assign import dense, plan
from tallymeans.cluster.assign.in_memory import assigner_for
from tallymeans.cluster.metric import Euclidean, Points
from tallymeans.cluster.seeding import plusplus
from tallymeans.cluster.seeding.trials import QuantizedTrials


def with_centres(centres):
    model = KMeans(1).fit(centres[:1])
    model.cluster_centers_ = centres
    return model


def assert_same_steps(X, weights=None, **options):
    """Every step of a fit has the same bits as on the python backend."""

    def fit():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return KMeans(keep_history=True, random_state=0, **options).fit(X, None, weights)

    model, twin = fit(), on_python(fit)
    assert_array_equal(model.history_, twin.history_)
    assert_array_equal(model.labels_, twin.labels_)
    assert_array_equal(model.predict(X), twin.labels_)
    assert model.inertia_ == twin.inertia_
    return model


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "k"),
    [
        *[(1, 1, 1), (2, 40, 2), (15, 2, 3), (17, 3, 17), (63, 4, 5), (65, 7, 16), (129, 9, 33)],
        *[(1025, 1, 9), (2100, 2, 70), (1500, 3, 64), (700, 24, 20), (513, 25, 15), (600, 31, 17)],
        *[(1100, 33, 49), (900, 50, 100), (300, 129, 35), (130, 1100, 18), (1500, 5, 530)],
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bounds_change_no_step(compiled, tiny_blocks, n_rows, n_columns, k, dtype):
    X = blobs(n_rows, n_columns, 12).astype(dtype)
    assert_same_steps(X, n_clusters=k, init=X[:k], tol=0, max_iter=25)


@pytest.mark.parametrize("bounds_bytes", [1, 16_000])
def test_groups_of_many_panels(compiled, monkeypatch, bounds_bytes):
    monkeypatch.setattr(plan, "_MOST_BOUNDS_BYTES", bounds_bytes)
    X = blobs(1200, 30, 20)
    assert_same_steps(X, n_clusters=150, init=X[:150], tol=0, max_iter=10)


SEARCHES = {
    "hamerly": {"is_hamerly": True},
    "neighbours": {"is_hamerly": True, "uses_neighbours": True},
    "floats": {},
    "i16": {"uses_i16": True},
    "kept i16": {"uses_i16": True, "keeps_i16": True},
}


@pytest.fixture(params=SEARCHES)
def any_search(request, monkeypatch):
    """Run each search on every shape, and not only on those that it suits."""

    def plan_search(centres, bounded_rows):
        k, n_rows = len(centres), bounded_rows.n_rows if bounded_rows else 0
        options = SEARCHES[request.param] | ({} if n_rows else {"keeps_i16": False})
        group_size = 16 * -(-k // 16) if "is_hamerly" in options else 16
        order = np.arange(k, dtype=np.int32)
        return SearchPlan(order, group_size, -(-k // group_size), 64, n_rows, **options)

    monkeypatch.setattr(dense, "plan_search", plan_search)


@pytest.mark.parametrize("n_columns", [1, 4, 8, 15, 16, 17, 31, 32, 33, 47, 65, 130])
@pytest.mark.parametrize("form", ["f4", "f8", "u1", "fortran"])
def test_every_search_on_every_width(compiled, any_search, n_columns, form):
    X = np.abs(blobs(333, n_columns, 12) * 20)
    X = np.asfortranarray(X) if form == "fortran" else X.astype(form)
    assert_same_steps(X, n_clusters=21, init=X[:21], tol=0, max_iter=12)


@pytest.mark.parametrize("k", [33, 300])
@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_neighbours_see_a_centre_that_jumps_in(compiled, any_search, n_columns, k):
    random = np.random.default_rng(0)
    X = random.random((1001, n_columns))
    rows, labels = DenseRows(X), np.zeros(len(X), np.int32)
    codebook = dense.DenseCodebook(centres := X[:k], rows)
    for _ in range(12):
        centres = centres + random.normal(size=centres.shape) * 0.1 / k
        centres[random.integers(k, size=2)] = random.random((2, n_columns))
        codebook.move_to(centres)
        codebook.assign(rows, labels)
        assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


def test_near_ties_between_many_groups_follow_tiny_moves(compiled, any_search):
    random = np.random.default_rng(0)
    centres = random.normal(size=(300, 35))
    centres[150:] = centres[:150] + 0.1 * centres[150:]
    X = np.r_[(centres[:150] + centres[150:]) / 2, centres]
    X[-2:] *= [[1e8], [1e25]]
    rows, labels = DenseRows(X), np.zeros(len(X), np.int32)
    codebook = dense.DenseCodebook(centres, rows)
    for _ in range(3):
        codebook.move_to(centres := centres + random.normal(size=centres.shape) * 1e-7)
        codebook.assign(rows, labels)
        assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


def test_clusters_too_tight_for_i16(compiled, any_search):
    X = blobs(600, 40, 9) * 1e-3 + np.arange(600)[:, None] % 3 * 10
    assert_same_steps(X, n_clusters=20, init=X[:20], tol=0, max_iter=12)


def test_centres_that_leave_the_frame(compiled, any_search):
    X, random = blobs(300, 30, 9), np.random.default_rng(0)
    rows, labels = DenseRows(X), np.zeros(300, np.int32)
    codebook = dense.DenseCodebook(X[:18], rows)
    for scale in [1] * 8 + [1e9, 1, 1, 1e-9, 1e30, 1, 1]:
        codebook.move_to(centres := X[random.permutation(300)[:18]] * scale)
        codebook.assign(rows, labels)
        assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


@pytest.mark.parametrize("n_columns", [24, 1000, 2**14 - 1])
def test_codes_of_spikes_and_of_constant_rows(backend, any_search, n_columns):
    """The first have the largest codes, and the second the largest roundings."""
    random = np.random.default_rng(0)
    shapes = np.r_[np.eye(2, n_columns), np.ones((1, n_columns)) / n_columns**0.5]
    centres = np.r_[shapes, -shapes].repeat(2, axis=0) * np.tile([[1], [1.001]], (6, 1))
    X = np.r_[shapes, -shapes].repeat(4, axis=0) * random.uniform(1, 1.001, (24, 1))
    expected = squared_distances(X, centres).argmin(axis=1)
    assert_array_equal(with_centres(centres).predict(X), expected)


@st.composite
def hard_problems(draw):
    """Lattices, which are full of ties and duplicates, at any scale and offset, with outliers."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_rows, n_columns = draw(st.integers(1, 150)), draw(st.sampled_from([1, 2, 3, 5, 26, 40]))
    X = random.integers(0, draw(st.integers(1, 5)), (n_rows, n_columns)).astype(float)
    if draw(st.booleans()):
        X += random.normal(size=X.shape) * 10.0 ** draw(st.integers(-9, 0))
    X[random.random(n_rows) < 0.3] += draw(st.sampled_from([0, 0, 1e4, 1e9]))
    X[-1] *= draw(st.sampled_from([1, 1, 1e7, 1e25]))
    X += draw(st.sampled_from([0, 0, 1e5, 1.7e9, -1e14]))
    if draw(st.booleans()):
        X = (X * 10.0 ** draw(st.integers(-30, 0)) / 1e3).astype(np.float32)
    else:
        X *= 10.0 ** draw(st.integers(-100, 100))
    weights = random.choice([0, 1, 0.1, 3e8], n_rows) + np.eye(1, n_rows)[0]
    k = draw(st.integers(1, min(n_rows, 40)))
    return X, k, weights if draw(st.booleans()) else None


@given(problem=hard_problems(), metric=st.sampled_from(["euclidean", "euclidean", "cosine"]))
@settings(max_examples=40)
def test_hard_dense_problems_match_the_twin(compiled, any_search, problem, metric):
    X, k, weights = problem
    model = assert_same_steps(
        X, weights, n_clusters=k, init="random", n_init=1, refine=False, tol=0, metric=metric
    )
    if metric == "euclidean":
        squares = squared_distances(X, model.cluster_centers_)
        assert_array_equal(model.labels_, squares.argmin(axis=1))
        assert_array_equal(model.nearest(X, k)[0], squares.argsort(axis=1, kind="stable"))


@given(problem=hard_problems(), step=st.sampled_from([1e-9, 1e-4, 0.1]))
@settings(max_examples=30)
def test_bounds_and_codes_hold_as_centres_wander(compiled, any_search, problem, step):
    (X, k, _), random = problem, np.random.default_rng(0)
    rows, labels = DenseRows(X), np.zeros(len(X), np.int32)
    codebook = dense.DenseCodebook(centres := X[:k].astype(float), rows)
    # Long moves come first, so that the search starts keeping codes.
    for share in [1] * 6 + [step] * 6:
        centres = centres + share * (X[random.integers(len(X), size=k)] - centres)
        codebook.move_to(centres)
        codebook.assign(rows, labels)
        assert_array_equal(labels, squared_distances(X, centres).argmin(axis=1))


@given(problem=hard_problems(), metric=st.sampled_from(["euclidean", "cosine"]))
def test_hard_sparse_problems_match_the_twin(compiled, problem, metric):
    X, k, weights = problem
    options = {"init": "random", "n_init": 1, "refine": False, "tol": 0, "max_iter": 5}
    assert_same_steps(sparse.csr_array(X), weights, n_clusters=k, metric=metric, **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("n_columns", "form"), [(2, np.array), (30, np.array), (5, sparse.csr_array)]
)
def test_whole_fits_agree_across_backends(compiled, n_columns, form, metric):
    X = form(blobs(200, n_columns, 15))
    assert_same_steps(X, n_clusters=12, metric=metric)
    model = MiniBatchKMeans(12, batch_size=64, max_iter=5, metric=metric, random_state=0)
    twin = on_python(lambda: model.fit(X).cluster_centers_)
    assert_allclose(model.fit(X).cluster_centers_, twin, rtol=1e-9)


@pytest.mark.parametrize("n_columns", [2, 30])
def test_rows_and_centres_of_wildly_different_size(backend, any_search, n_columns):
    random = np.random.default_rng(0)
    for _ in range(30):
        centres = random.normal(size=(20, n_columns)) * 10.0 ** random.choice(
            [-150, -9, 0, 90], (20, 1)
        )
        X = random.normal(size=(70, n_columns)) * 10.0 ** random.choice([-160, -9, 0, 140], (70, 1))
        expected = squared_distances(X, centres).argmin(axis=1)
        assert_array_equal(with_centres(centres).predict(X), expected)


@pytest.mark.parametrize("n_columns", [3, 24, 100, 2000])
def test_rows_a_hair_from_the_boundary(backend, any_search, n_columns):
    random = np.random.default_rng(0)
    centres = random.random((20, n_columns))
    first, second = centres[random.integers(20, size=(2, 200))]
    hair = random.normal(size=(200, 1)) * 10.0 ** random.uniform(-16, -4, (200, 1))
    X = (first + second) / 2 + hair * (first - second)
    expected = squared_distances(X, centres).argmin(axis=1)
    assert_array_equal(with_centres(centres).predict(X), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_means_keep_their_digits_and_their_zeros(backend, weighted):
    random = np.random.default_rng(0)
    X = random.random((400, 300)) * (random.random((400, 300)) < 0.05)
    X[:, :3] = blobs(400, 3, 6)
    weights = 10.0 ** random.uniform(-8, 8, 400) if weighted else np.ones(400)
    model = KMeans(7, init=X[:7], tol=0, keep_history=True).fit(sparse.csr_array(X), None, weights)
    assert model.n_iter_ > 3
    for before, after in zip(model.history_, model.history_[1:], strict=False):
        labels = squared_distances(X, before).argmin(axis=1)
        means = np.array([np.average(X, 0, weights * (labels == label)) for label in range(7)])
        assert_allclose(after, means, rtol=1e-9)


@pytest.mark.parametrize("small", [1e-2, 1e-6, 1e-20])
def test_a_sparse_row_that_leaves_takes_no_digits_with_it(backend, small):
    X = [[0, 1e10, small]] * 5 + [[4.5e9, 1e10, 1e8]] + [[6.5e9, 1e10, 0]] * 5
    model = KMeans(2, init=[[0, 1e10, 0], [12e9, 1e10, 0]], tol=0).fit(sparse.csr_array(X))
    assert_allclose(model.cluster_centers_[0], [0, 1e10, small], rtol=1e-14)


@pytest.mark.parametrize("n_columns", [30, 3000])
def test_sparse_sums_follow_many_rows_and_moved_centres(compiled, tiny_blocks, n_columns):
    X = sparse.random_array((5000, n_columns), density=8 / n_columns, format="csr", random_state=0)
    weights = np.random.default_rng(0).integers(3, size=5000).astype(float)
    points = Points(as_rows(X, "test"), weights, Euclidean())
    assigner = assigner_for(points)(X[:2].toarray())
    assigner.settle()
    for step in range(12):
        if step % 4 == 3:
            assigner.move_to(X[step : step + 2].toarray())
        shares = weights * (assigner.labels == np.arange(2)[:, None])
        assigner.advance()
        means = shares @ X / shares.sum(axis=1, keepdims=True)
        assert_allclose(assigner.codebook.centres, means, rtol=1e-10)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_steps_past_convergence_change_nothing(backend, form):
    points = Points(as_rows(form([[1.0], [3], [10], [12]]), "test"), None, Euclidean())
    assigner = assigner_for(points)(np.array([[2.0], [11]]))
    assigner.settle()
    for _ in range(3):
        assert assigner.advance().weights.tolist() == [2, 2]
        assert assigner.codebook.centres.tolist() == [[2], [11]]


def test_sparse_refinement_finds_the_columns_that_a_moved_centre_lacks(backend):
    random = np.random.default_rng(0)
    X = random.random((120, 2000)) * (random.random((120, 2000)) < 0.002)
    X[:, :2] = blobs(120, 2, 9) * 3
    options = {"n_clusters": 8, "init": X[:8], "refine": True, "max_iter": 20, "random_state": 0}
    expected = KMeans(**options).fit(X)
    found = KMeans(**options).fit(sparse.csr_array(X))
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k", [1, 3, 9, 20])
def test_a_few_sparse_rows_get_the_labels_of_many(backend, k, dtype):
    random = np.random.default_rng(0)
    centres = (random.random((k, 500)) * (random.random((k, 500)) < 0.02)).astype(dtype)
    first, second = centres[random.integers(k, size=(2, 200))].astype(float)
    X = sparse.csr_array((first + second) / 2 + random.choice([0, 1e-15, 0.1], (200, 1)) * first)
    model = with_centres(centres)
    assert_array_equal([model.predict(X[[row]])[0] for row in range(200)], model.predict(X))
    model.cluster_centers_[-1, -1] = np.inf
    with pytest.raises(ValueError, match="cluster_centers_ contains"):
        model.predict(X[[0]])


def test_sparse_distances_do_not_cancel(backend):
    centres = np.array([[1e100, 3e99, 1, 0], [1.7e9, 0, 1e-3, 1e-4], [0, 0, 0, 0]])
    X = np.array([[1e100, 3e99, 0, 0], [1.7e9, 0, 0, 1e-4], [0, 0, 0, 0]])
    exact = [
        [float(sum((Fraction(x) - Fraction(c)) ** 2 for x, c in zip(row, centre, strict=True)))]
        for row in X
        for centre in centres
    ]
    found = with_centres(centres).transform(sparse.csr_array(X)) ** 2
    assert_allclose(found.reshape(-1, 1), exact, rtol=1e-14)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "options", [{"tol": 0}, {"tol": 1e-2}, {"tol": 0, "max_iter": 2}, {"tol": 0, "init": "random"}]
)
def test_matches_scikit_learn_seed_for_seed(backend, form, options):
    X, weights = blobs(150, 6, 9), None if options["tol"] else np.linspace(0.5, 2, 150)
    options = {"n_clusters": 7, "random_state": 3, "n_init": 2, **options}
    theirs = sklearn.cluster.KMeans(**options).fit(X, None, weights)
    ours = KMeans(refine=False, **options).fit(form(X), None, weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-9)
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-9)
    assert_allclose(ours.transform(form(X)), theirs.transform(X), rtol=1e-9)
    assert_allclose(ours.score(form(X), None, weights), theirs.score(X, None, weights), rtol=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_trials", [None, 1, 12])
@pytest.mark.parametrize("short_round", [0, 10**9], ids=["in passes", "in the kernel"])
def test_seeding_matches_scikit_learn(
    backend, tiny_blocks, monkeypatch, short_round, form, n_trials
):
    monkeypatch.setattr(plusplus, "_SHORT_ROUND", short_round)
    X, weights = blobs(555, 70, 30), np.arange(555) % 3 / 2
    options = {"random_state": 1, "n_local_trials": n_trials, "sample_weight": weights}
    expected = sklearn.cluster.kmeans_plusplus(X, 40, **options)
    for found, wanted in zip(kmeans_plusplus(form(X), 40, **options), expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_columns", [5, 29])
def test_every_dtype_and_layout(backend, dtype, n_columns):
    X = counts(100, n_columns, 4)[0].astype(dtype)
    plain = X.astype(np.float32 if dtype.endswith("f4") else float)
    expected = KMeans(4, random_state=0).fit(plain)
    for layout in [np.asarray, *LAYOUTS.values()]:
        model = KMeans(4, random_state=0).fit(layout(X))
        assert model.cluster_centers_.dtype == plain.dtype
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert_array_equal(model.predict(layout(X)), expected.labels_)
        assert_array_equal(model.transform(layout(X)), expected.transform(plain))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_form_of_input(backend, form, metric):
    X = np.maximum(blobs(60, 9, 4), 0)
    expected = KMeans(4, metric=metric, random_state=0).fit(X)
    model = KMeans(4, metric=metric, random_state=0).fit(FORMS[form](X))
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_allclose(model.transform(FORMS[form](X)), expected.transform(X), atol=1e-12)


@pytest.mark.parametrize("n_columns", [16, 17, 70])
def test_sketches_match_the_twin(compiled, n_columns):
    X, sketches = blobs(45, n_columns, 3) * 10.0 ** np.arange(-110, 115, 5)[:, None], []
    for kernel in (kernels.seed, python.seed):
        codes = np.zeros((2, (n_columns + 1) // 2, 32, 2), np.int8)
        sketches.append(QuantizedRows(codes, np.zeros((2, 3, 32))))
        kernel.quantize_rows(Dense(X), X[0] / 3, sketches[-1])
    assert_array_equal(sketches[0].cells, sketches[1].cells)
    assert_allclose(sketches[0].sizes, sketches[1].sizes, rtol=1e-9)


@given(problem=hard_problems(), n_trials=st.sampled_from([1, 5, 40]))
def test_a_sketch_hides_no_nearer_centre(compiled, problem, n_trials):
    X, _, weights = problem
    tried = np.random.default_rng(0).integers(len(X), size=1 + n_trials)
    squares = squared_distances(X, X[tried])
    # Each row's closest centre so far is a hair farther than one of those tried.
    closest = squares[np.arange(len(X)), np.arange(len(X)) % len(tried)] * (1 + 1e-7)
    expected_closest, expected = closest.copy(), np.zeros((-(-len(X) // 64), n_trials))
    add_trial_errors(squares, weights, expected_closest, expected)
    found = QuantizedTrials(DenseRows(X)).trial_errors(tried, weights, closest)
    assert_allclose(closest, expected_closest, rtol=1e-12)
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("k", [2, 17, 33, 70])
@pytest.mark.parametrize("n_columns", [40, 3200], ids=["float64 table", "coarse table"])
def test_sparse_rows_a_hair_from_the_boundary(backend, n_columns, k):
    random = np.random.default_rng(0)
    centres = random.normal(size=(k, 40)) * (random.random((k, 40)) < 0.3)
    first, second = centres[random.integers(k, size=(2, 300))]
    hair = random.normal(size=(300, 1)) * 10.0 ** random.uniform(-12, -1, (300, 1))
    X = (first + second) / 2 + hair * (first - second)
    expected = squared_distances(X, centres).argmin(axis=1)
    X, centres = (np.pad(part, [(0, 0), (0, n_columns - 40)]) for part in (X, centres))
    for scale in 2.0 ** np.array([-400, -140, -70, 0, 63, 130, 400]):
        found = with_centres(centres * scale).predict(sparse.csr_array(X) * scale)
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("k", "n"), [(1, 1), (5, 5), (19, 8), (64, 1), (150, 16), (150, 33), (300, 32)]
)
def test_the_nearest_few_by_either_route_with_ties(backend, k, n):
    X = np.random.default_rng(k).integers(0, 2, (k + 130, 7)).astype(np.float32)
    X[::3] += blobs(len(X[::3]), 7, 1)
    model, expected = (
        KMeans.from_centers(X[:k]),
        squared_distances(X.astype(float), X[:k].astype(float)),
    )
    for rows in (slice(k, k + 1), slice(None, None, 50), slice(None)):
        for form in (X[rows], X[rows].tolist()):
            indices, distances = model.nearest(form, n)
            assert_array_equal(indices, expected[rows].argsort(axis=1, kind="stable")[:, :n])
            assert_array_equal(distances, np.sqrt(np.sort(expected[rows], axis=1)[:, :n]))
            assert_array_equal(model.predict(form), indices[:, 0])
    with pytest.raises(ValueError, match="row 0, column 0 is nan"):
        model.nearest(X[:1] * np.nan, n)
