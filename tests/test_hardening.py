"""Each promise for each estimator on generated input, and input that is past the ordinary."""

import gc
import multiprocessing
import re
import signal
import struct
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from specimens import SPECIMENS, Y, fitted, outputs
from support import BAYES, DTYPES, FORMS, LAYOUTS, counts, on_python

import tallymeans
from tallymeans import KMeans, MultinomialNB, WordCounter, merge
from tallymeans.datasets import read_idx

MODELS = [
    *(getattr(tallymeans, name)() for name in BAYES),
    tallymeans.MixedNB(),
    tallymeans.ClusteredNB(n_clusters=1),
    KMeans(1),
    tallymeans.MiniBatchKMeans(1, random_state=0),
]


@st.composite
def problems(draw):
    shape = draw(st.integers(1, 70)), draw(st.integers(1, 20)), draw(st.integers(1, 6))
    X, y = counts(*shape, seed=draw(st.integers(0, 999)))
    return (
        X,
        y,
        np.random.default_rng(len(y)).integers(4, size=len(y)) + np.eye(1, len(y), dtype=int)[0],
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
@given(
    problem=problems(),
    dtype=st.sampled_from(DTYPES[1:]),
    layout=st.sampled_from(list(LAYOUTS)),
    n_threads=st.integers(1, 5),
)
@settings(max_examples=25)
def test_form_threads_and_backend_change_nothing(
    tiny_blocks, model, problem, dtype, layout, n_threads
):
    X, y, weights = problem
    expected = on_python(lambda: outputs(clone(model).fit(X, y, weights), X))
    rows = LAYOUTS[layout](X.astype(dtype))
    with tallymeans.config_context(n_threads=n_threads):
        found = outputs(clone(model).fit(rows, y, weights), rows)
    is_rounded = dtype.endswith("f4") and hasattr(model, "transform")
    assert_allclose(found, expected, atol=1e-5 if is_rounded else 1e-9)
    assert_array_equal(rows, X)


@pytest.mark.parametrize("name", BAYES)
@given(
    problem=problems(),
    cut=st.floats(0, 1),
    form=st.sampled_from(["csr", "unsorted", "repeated", "list"]),
)
@settings(max_examples=25)
def test_batches_and_repeats_change_nothing(name, problem, cut, form):
    (X, y, weights), blank = problem, getattr(tallymeans, name)()
    expected = clone(blank).fit(X.repeat(weights, axis=0), y.repeat(weights))
    spans = [span for span in np.split(np.arange(len(y)), [int(cut * len(y))]) if len(span)]
    batches = [(FORMS[form](X[span]), y[span], np.unique(y), weights[span]) for span in spans]
    stepwise = clone(blank)
    for batch in batches:
        stepwise.partial_fit(*batch)
    for model in (stepwise, merge(clone(blank).partial_fit(*batch) for batch in batches)):
        found = model.predict_proba(X)[:, np.isin(model.classes_, expected.classes_)]
        assert_allclose(found, expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("model", [*MODELS, MultinomialNB(alpha="auto", calibrate=True)], ids=repr)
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
        assert re.search("row|olumn|too large", str(error))  # noqa: PT017
    else:
        assert np.isfinite(found).all()
        assert not hasattr(model, "classes_") or np.allclose(found.sum(axis=1), 1)


@given(
    content=st.binary(max_size=30),
    dimensions=st.lists(st.integers(0, 3) | st.just(2**32 - 1), max_size=3),
    code=st.integers(7, 15),
)
def test_any_idx_file_is_read_exactly_or_refused(tmp_path_factory, content, dimensions, code):
    path = tmp_path_factory.getbasetemp() / "idx"
    path.write_bytes(
        struct.pack(f">HBB{len(dimensions)}I", 0, code, len(dimensions), *dimensions) + content
    )
    try:
        values = read_idx(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert (list(values.shape), values.nbytes) == (dimensions, len(content))


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_replaced_attribute_is_followed_or_refused(name):
    model, X = fitted(name)
    last = model[-1] if hasattr(model, "steps") else model
    tables = {
        n: v
        for n in dir(last)
        if n[-1] == "_" != n[0]
        and isinstance(v := getattr(last, n, None), np.ndarray | list | dict)
    }
    assert tables
    for attribute, value in tables.items():
        parts = list(value) if isinstance(value, dict) else value
        for wrong in (parts[:1], parts[:0], parts[::-1], np.ones((99, 99)), None):
            setattr(last, attribute, wrong)
            with (
                suppress(ValueError, TypeError, LookupError, AttributeError),
                warnings.catch_warnings(action="ignore"),
            ):
                assert len(outputs(model, X)) == len(Y)
        setattr(last, attribute, value)


def test_more_than_two_billion_cells():
    if len(tallymeans.available_backends()) == 1:
        pytest.skip("takes minutes without the compiled kernels")
    # The offsets pass 2^31, though few pages are ever touched.
    memory = np.zeros(2**31 + 2**20, np.uint8)
    far_apart = np.lib.stride_tricks.as_strided(memory, (3, 40), (2**30 + 99, 1))
    far_apart[:] = np.arange(3)[:, None] * 9
    assert_array_equal(KMeans(3, init=far_apart).fit(far_apart).predict(far_apart), range(3))
    X = np.broadcast_to(np.arange(2**10, dtype=np.uint8), (2**21 + 1, 2**10))
    model = MultinomialNB().fit(X, np.zeros(len(X), bool))
    assert_array_equal(model.feature_count_[0], X[0] * float(len(X)))
    assert KMeans(1, init=X[:1], max_iter=1).fit(X).inertia_ == 0


def test_memory_stays_flat_over_many_fits():
    X, y = counts(12, 3, 2)
    calls = [lambda m=model: m.fit(X, y).predict(X) for model in MODELS[:5]]
    calls += [
        lambda: KMeans(2, init=X[:2]).fit(X),
        lambda: WordCounter().fit_transform(["ab cd"]),
    ] * 2
    calls += [lambda: tallymeans.MixedNB({0: "text", 1: "categorical", 2: "drop"}).fit(X, y)]
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(2):
            for call in calls * 500:
                call()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 8 * 5000


def _fit_and_use(name):
    return outputs(*fitted(name))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_every_estimator_works_after_a_fork_and_on_many_threads(tiny_blocks):
    expected = list(map(_fit_and_use, SPECIMENS))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.map_async(_fit_and_use, SPECIMENS).get(120)
    for name, wanted, found in zip(SPECIMENS, expected, forked, strict=True):
        model, X = fitted(name)
        with ThreadPoolExecutor(6) as threads:
            for result in [found, *threads.map(outputs, [model] * 12, [X] * 12)]:
                assert_array_equal(result, wanted)


def test_ctrl_c_stops_a_stream_of_texts_and_changes_nothing(ctrl_c):
    def texts():
        yield from ["some words"] * 100_000
        signal.raise_signal(signal.SIGINT)
        yield "never read"

    counter = WordCounter().fit(["old"])
    with pytest.raises(KeyboardInterrupt):
        counter.partial_fit(texts())
    assert counter.vocabulary_ == {"old": 0}
