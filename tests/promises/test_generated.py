"""Each promise for each estimator, on generated input."""

import itertools
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from specimens import outputs
from support import BAYES, DTYPES, FORMS, LAYOUTS, counts, interrupted, on_python, squared_distances

import tallymeans
from tallymeans import (
    ClusteredNB,
    KMeans,
    MiniBatchKMeans,
    MixedKMeans,
    MixedNB,
    MultinomialNB,
    WeightedNB,
    merge,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:Number of distinct clusters", "ignore:.* leaves out"
)

CLUSTERERS = [KMeans(4, random_state=0), MiniBatchKMeans(4, batch_size=16, random_state=0)]
TABULAR = [MixedNB(), WeightedNB(max_pairs=2), MixedKMeans(3, random_state=0)]
MODELS = [
    *(getattr(tallymeans, name)() for name in BAYES),
    MultinomialNB(alpha="auto", calibrate=True),
    *TABULAR,
    ClusteredNB(n_clusters=3, random_state=0),
    *CLUSTERERS,
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@st.composite
def problems(draw):
    shape = draw(st.integers(4, 120)), draw(st.integers(1, 20)), draw(st.integers(1, 4))
    X, y = counts(*shape, seed=draw(st.integers(0, 999)))
    weights = np.random.default_rng(len(y)).integers(4, size=len(y))
    return X, y, weights + np.eye(1, len(y), dtype=int)[0]


def without_ties(model, X):
    """Whole numbers tie in distance, and rounding may then lead backends to other clusters."""
    if not hasattr(model, "n_clusters"):
        return X
    return X * 16 + np.random.default_rng(0).integers(1, 16, X.shape) + np.eye(*X.shape)


@each_model
@given(
    problem=problems(),
    dtypes=st.tuples(*[st.sampled_from(DTYPES[2:])] * 2),
    layout=st.sampled_from(list(LAYOUTS)),
)
@settings(max_examples=20)
def test_form_and_backend_change_nothing(tiny_blocks, model, problem, dtypes, layout):
    (X, y, weights), is_rounded = problem, any(dtype.endswith("f4") for dtype in dtypes)
    X = without_ties(model, X)
    # Centres are published in float32 for that input, so the reference must be given it too.
    plain = X.astype("f4" if dtypes[0].endswith("f4") else "f8")
    if isinstance(model, WeightedNB):
        # Its optimiser magnifies rounding, so the backends are given the same weights.
        model = WeightedNB(terms=clone(model).fit(plain, y, weights).terms_)
    expected = on_python(lambda: outputs(clone(model).fit(plain, y, weights), X))
    trained, asked = (LAYOUTS[layout](X.astype(dtype)) for dtype in dtypes)
    found = outputs(clone(model).fit(trained, y, weights), asked)
    rtol = 1e-6 if is_rounded and hasattr(model, "transform") else 1e-7
    assert_allclose(found, expected, rtol=rtol, atol=1e-9)
    assert_array_equal([trained, asked], [X, X])


@each_model
@given(problem=problems(), n_threads=st.integers(2, 5), is_sparse=st.booleans())
@settings(max_examples=15)
def test_any_thread_count_gives_the_same_bits(tiny_blocks, model, problem, n_threads, is_sparse):
    X, y, weights = (np.concatenate([part] * 8) for part in problem)
    X = sparse.csr_array(X) if is_sparse and model not in TABULAR else X
    results = []
    for count in 1, n_threads:
        with tallymeans.config_context(n_threads=count):
            results.append(outputs(clone(model).fit(X, y, weights / 7), X))
    assert_array_equal(*results)


@pytest.mark.parametrize("model", [*CLUSTERERS, KMeans(4, refine=True, max_iter=20)], ids=repr)
@given(problem=problems(), offset=st.sampled_from([0, 1e6, 1e14]), dtype=st.sampled_from("fd"))
@settings(max_examples=15)
def test_every_label_is_the_nearest_published_centre(model, problem, offset, dtype):
    X, _, weights = problem
    X = (X + offset).astype(dtype)
    model = clone(model).set_params(random_state=0).fit(X, None, weights)
    nearest = squared_distances(X, model.cluster_centers_).argmin(axis=1)
    assert_array_equal([model.labels_, model.predict(X)], [nearest, nearest])


# The other two work on a sample, or an encoding, of a size that has its own test.
@pytest.mark.parametrize("model", [m for m in MODELS if m not in TABULAR[1:]], ids=repr)
@given(dtype=st.sampled_from(["u1", "i2", "f2", "f4"]), layout=st.sampled_from(["C", "F"]))
@settings(max_examples=3)
def test_memory_does_not_grow_with_the_cells(monkeypatch, model, dtype, layout):
    # These work on copies of some rows, up to sizes that would make this test slow.
    monkeypatch.setattr("tallymeans.bayes.calibration._ENOUGH_SCORES", 2**14)
    monkeypatch.setattr("tallymeans.bayes.clustered._CELLS_AT_A_TIME", 2**18)
    X, y = counts(500, 80, 2)
    model, peaks = clone(model), []
    if isinstance(model, MixedNB):
        model.set_params(columns=dict.fromkeys(range(80), "gaussian"))
    if "max_iter" in model.get_params():
        model.set_params(max_iter=2)
    if "init" in model.get_params():
        # The search keeps quantized rows, within a budget that has its own test.
        model.set_params(init="k-means++")
    if "alpha" in model.get_params():
        model.set_params(alpha=1)
    for n_copies in 120, 240:
        rows, labels = np.tile(X.astype(dtype), (n_copies, 1)).copy(layout), np.tile(y, n_copies)
        tracemalloc.start()
        try:
            with tallymeans.config_context(n_threads=1):
                model.fit(rows, labels).predict(rows)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    # Even a copy in bytes would take 80 a row.
    assert peaks[1] - peaks[0] < 64 * 60_000


@pytest.mark.parametrize("name", [*BAYES, "MixedNB"])
@given(
    problem=problems(),
    cut=st.floats(0, 1),
    form=st.sampled_from(["csr", "unsorted", "repeated", "list"]),
)
@settings(max_examples=25)
def test_batches_and_repeats_change_nothing(name, problem, cut, form):
    (X, y, weights), blank = problem, getattr(tallymeans, name)()
    if name == "MixedNB":
        kinds = ["gaussian", "categorical", "multinomial", ["[0, 1)", "[1, inf)"], "bernoulli"]
        blank, form = MixedNB(dict(zip(range(X.shape[1]), itertools.cycle(kinds)))), "list"
        X = np.where(np.arange(X.shape[1]) % 5 == 4, X > 0, X)
    expected = clone(blank).fit(X.repeat(weights, axis=0), y.repeat(weights))
    spans = [span for span in np.split(np.arange(len(y)), [int(cut * len(y))]) if len(span)]
    batches = [(FORMS[form](X[span]), y[span], np.unique(y), weights[span]) for span in spans]
    stepwise = clone(blank)
    for batch in batches:
        stepwise.partial_fit(*batch)
    for model in (stepwise, merge(clone(blank).partial_fit(*batch) for batch in batches)):
        found = model.predict_proba(X)[:, np.isin(model.classes_, expected.classes_)]
        assert_allclose(found, expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("name", ["BernoulliNB", "ComplementNB", "MultinomialNB"])
@given(problem=problems(), n_new=st.integers(1, 9))
@settings(max_examples=15)
def test_widening_is_fitting_on_zeros(name, problem, n_new):
    (X, y, weights), kind = problem, getattr(tallymeans, name)
    wide, asked = (np.pad(X, [(0, 0), (0, n_new)], constant_values=value) for value in (0, 1))
    found = kind().fit(X, y, weights).widen(wide.shape[1]).predict_proba(asked)
    assert_allclose(found, kind().fit(wide, y, weights).predict_proba(asked), atol=1e-9)


@each_model
@given(
    problem=problems(),
    odd=st.lists(st.floats() | st.sampled_from([-1, 0.5, 1e150, 1e-320]), min_size=2, max_size=2),
)
@settings(max_examples=25)
def test_any_cell_gives_numbers_or_a_clear_error(model, problem, odd):
    (X, y, _), model = problem, clone(model)
    trained, asked = X.copy(), X.copy()
    trained[0, 0], asked[-1, -1] = odd[0] % 1e4 if 1e4 < odd[0] < 2**24 else odd[0], odd[1]
    try:
        found = outputs(model.fit(trained, y), asked)
    except ValueError as error:
        assert re.search(r"row \d|[Cc]olumn \d", str(error))  # noqa: PT017
    else:
        assert np.isfinite(found).all()
        assert not hasattr(model, "classes_") or np.allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("model", [m for m in MODELS if m not in TABULAR], ids=repr)
@given(
    problem=problems(),
    array=st.sampled_from(["indices", "indptr"]),
    place=st.floats(0, 1),
    value=st.integers(-(2**31), 2**31 - 1) | st.integers(-2, 30),
)
@settings(max_examples=15)
def test_any_csr_is_read_as_scipy_would_or_refused(model, problem, array, place, value):
    X, y, _ = problem
    model, rows = clone(model).fit(X + 1, y), sparse.csr_array(X + 1)
    getattr(rows, array)[int(place * (len(getattr(rows, array)) - 1))] = value
    starts, columns = rows.indptr.tolist(), rows.indices[: rows.indptr[-1]]
    is_sound = starts == sorted(starts) and starts[0] == 0 and starts[-1] <= len(rows.data)
    if is_sound and ((columns >= 0) & (columns < X.shape[1])).all():
        assert_allclose(outputs(model, rows), outputs(model, rows.toarray()), atol=1e-6)
        return
    for call in model.predict, lambda rows: model.fit(rows, y):
        with pytest.raises(ValueError, match="malformed CSR"):
            call(rows)


@each_model
@given(problem=problems(), share=st.floats(0, 1), is_batch=st.booleans(), is_bad=st.booleans())
@settings(max_examples=15)
def test_a_failed_or_interrupted_call_changes_nothing(model, problem, share, is_batch, is_bad):
    X, y, weights = problem
    model = clone(model).fit(X, y, weights)
    state, expected = dict(vars(model)), outputs(model, X)
    is_batch &= hasattr(model, "partial_fit")
    rows = X[::-1].copy() if is_batch else np.hstack([X, X])
    rows[-1, -1] = np.inf if is_bad else 1

    def learn(model):
        (model.partial_fit if is_batch else model.fit)(rows, y)

    if is_bad:
        with pytest.raises(ValueError, match="inf"):
            learn(model)
    else:
        spare = clone(model).fit(X, y, weights)
        outputs(spare, X)
        n_steps = interrupted(lambda: learn(spare), 0)
        with pytest.raises(KeyboardInterrupt):
            interrupted(lambda: learn(model), 1 + int(share * (n_steps - 1)))
    assert vars(model).keys() == state.keys()
    assert all(value is state[name] for name, value in vars(model).items())
    assert_array_equal(outputs(model, X), expected)
