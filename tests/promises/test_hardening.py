"""Files, attributes and sizes past the ordinary, and being a good guest in every call."""

import gc
import multiprocessing
import signal
import struct
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.callback import FitCallback
from specimens import SPECIMENS, Y, fitted, outputs
from support import BAYES, blobs, counts, interrupted

import tallymeans
from tallymeans import KMeans, MultinomialNB, WordCounter, merge
from tallymeans.datasets import read_idx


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
        and getattr(getattr(type(last), n, None), "fset", True)  # or it cannot be replaced
    }
    assert tables
    for attribute, value in tables.items():
        parts = list(value) if isinstance(value, dict) else value
        for wrong in (parts[:1], parts[:0], parts[::-1], np.ones((99, 99)), None):
            vars(last)[attribute] = wrong
            with (
                suppress(ValueError, TypeError, LookupError, AttributeError),
                warnings.catch_warnings(action="ignore"),
            ):
                found = outputs(model, X)
                assert len(found) == len(Y)
                assert np.isfinite(found).all()
        setattr(last, attribute, value)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_joint_log_proba", "explain"]
)
@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        *[(name, "feature_log_prob_") for name in BAYES if name != "GaussianNB"],
        *[("GaussianNB", "theta_"), ("GaussianNB", "class_prior_")],
        ("MultinomialNB", "class_log_prior_"),
    ],
)
def test_nan_in_a_replaced_attribute_is_refused(backend, name, attribute, method, form):
    X, y = counts(30, 4, 3)
    model = getattr(tallymeans, name)().fit(X := np.minimum(X, 1), y)
    table = np.array(getattr(model, attribute))
    table.flat[1] = np.nan
    setattr(model, attribute, table)
    with pytest.raises(ValueError, match="contains NaN"):
        getattr(model, method)(form(X))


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
    rows = sparse.csr_array(X)
    models = [getattr(tallymeans, name)() for name in BAYES]
    models += [KMeans(3, random_state=0), tallymeans.MiniBatchKMeans(2, max_iter=1, random_state=0)]
    calls = [lambda m=model: m.fit(X, y).predict(X) for model in models]
    calls += [lambda m=model: m.fit(rows, y).predict(rows) for model in models[4:6]]
    calls += [
        lambda: WordCounter().fit_transform(["ab cd"]),
        lambda: tallymeans.MixedNB({0: "text", 1: "categorical", 2: "drop"}).fit(X, y),
    ]
    # These take many times as long, so they come round less often.
    calls = calls * 10 + [
        lambda: tallymeans.ClusteredNB(random_state=0).fit(np.tile(X, (4, 1)), np.tile(y, 4)),
        lambda: MultinomialNB(alpha="auto", calibrate=True).fit(X, y),
    ]
    sizes = []
    for _ in range(2):
        for call in calls * 45:
            call()
        gc.collect()
        sizes.append(sys.getallocatedblocks())
    # Each of the quick calls was made 450 times, so one object lost by one of them would show.
    assert sizes[1] - sizes[0] < 400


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


def _later_calls(folder):
    """The calls beyond fit and predict, each giving something that can be compared."""
    X, y = counts(300, 5, 3)
    bayes, clusters = MultinomialNB().fit(X, y), KMeans(3, random_state=0).fit(X)
    tallymeans.save(bayes, saved := folder / "saved.npz")
    (digits := folder / "digits").write_bytes(struct.pack(">HBBI", 0, 8, 1, 3) + b"abc")
    same_rows, three_blobs = np.ones((60, 2)), blobs(90, 3, 1) + np.tile(20 * np.eye(3), (30, 1))

    def save_and_load():
        tallymeans.save(bayes, saved)
        return tallymeans.load(saved).predict_proba(X)

    return [
        lambda: bayes.explain(X).evidence,
        lambda: repr(bayes.top_features(2)),
        lambda: repr(clusters.describe(X)),
        lambda: clusters.nearest(X, 2)[1],
        lambda: tallymeans.choose_k(three_blobs, [2, 3, 4], KMeans(random_state=0)).inertia,
        lambda: tallymeans.kmeans_plusplus(X, 5, random_state=0)[1],
        lambda: merge([bayes, bayes]).feature_log_prob_,
        lambda: tallymeans.ClusteredNB(random_state=0).fit(same_rows, y[:60] > 9).part_classes_,
        lambda: WordCounter().fit_transform(["ab cd", "cd"]).toarray(),
        lambda: read_idx(digits),
        save_and_load,
    ]


def _make_later_calls(folder):
    return [call() for call in _later_calls(folder)]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_every_other_call_works_after_a_fork_and_on_many_threads(tiny_blocks, tmp_path):
    expected, filters = _make_later_calls(tmp_path), list(warnings.filters)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(_make_later_calls, [tmp_path]).get(120)
    calls = [call for call in _later_calls(tmp_path) for _ in range(8)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda call: call(), calls))
    for number, wanted in enumerate(expected):
        for result in found[number], *results[8 * number : 8 * number + 8]:
            assert_array_equal(result, wanted)
    assert warnings.filters == filters


def test_every_other_call_lets_ctrl_c_through_and_leaves_nothing_behind(tmp_path):
    for call in _later_calls(tmp_path):
        expected, n_steps = call(), interrupted(call, 0)
        for step in np.linspace(1, n_steps, 8, dtype=int):
            with pytest.raises(KeyboardInterrupt):
                interrupted(call, step)
        assert_array_equal(call(), expected)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["digits", "saved.npz"]


@pytest.mark.parametrize("name", [name for name in SPECIMENS if "-" not in name])
def test_a_failure_in_the_closing_callback_changes_nothing(name):
    class Failing(FitCallback):
        def setup(self, estimator, context): ...

        def teardown(self, estimator, context): ...

        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context):
            if context.parent is None:
                raise KeyboardInterrupt

    model, X = fitted(name)
    expected = outputs(model, X)
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Failing()).fit(X[:20], Y[1:21])
    assert_array_equal(outputs(model, X), expected)


def test_ctrl_c_stops_a_stream_of_texts_and_changes_nothing(ctrl_c):
    def texts():
        yield from ["some words"] * 100_000
        signal.raise_signal(signal.SIGINT)
        yield "never read"

    counter = WordCounter().fit(["old"])
    with pytest.raises(KeyboardInterrupt):
        counter.partial_fit(texts())
    assert counter.vocabulary_ == {"old": 0}
