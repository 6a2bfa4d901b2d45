"""Threads, memory, forks and Ctrl-C."""

import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import BAYES, blobs, counts, interrupted, memory_growth

import tallymeans
from tallymeans import KMeans, MiniBatchKMeans, MultinomialNB
from tallymeans._data import frames
from tallymeans._engine import rows as engine_rows
from tallymeans._engine.rows import DenseRows
from tallymeans._engine.threads import run_all

MB = 10**6
MODELS = [
    *(getattr(tallymeans, name)() for name in BAYES),
    KMeans(5, init="k-means++", max_iter=4, random_state=0),
    MiniBatchKMeans(5, init="k-means++", max_iter=1, batch_size=200, random_state=0),
]


def outputs(model, X):
    return model.transform(X) if hasattr(model, "transform") else model.predict_proba(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_any_thread_count_gives_the_same_bits(backend, tiny_blocks, model, form):
    X, y = counts(500, 30, 6)
    weights, results = np.random.default_rng(0).random(500), []
    for n_threads in (1, 2, 7):
        with tallymeans.config_context(n_threads=n_threads):
            results.append(outputs(model.fit(form(X), y, weights), form(X)))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(">f8"),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).astype({0: "u1"}),
        lambda X: pl.DataFrame(X).cast({"column_0": pl.Int16}),
    ],
    ids=["swapped", "nullable", "pandas", "polars"],
)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_converting_by_blocks_changes_nothing(monkeypatch, model, form):
    monkeypatch.setattr(frames, "FEW_CELLS", 0)
    monkeypatch.setattr(engine_rows, "FEW_CELLS", 0)
    monkeypatch.setattr(engine_rows, "_CONVERTED_BLOCK_CELLS", 1000)
    X, y = counts(1500, 5, 3)
    expected = outputs(model.fit(X, y), X)
    assert_allclose(outputs(model.fit(form(X), y), form(X)), expected, rtol=1e-9)


@pytest.mark.parametrize("n_columns", [3, 7, 9, 40, 150])
@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        KMeans(3, metric="cosine", random_state=0),
        KMeans(16, random_state=0),
        MultinomialNB(alpha="auto"),
    ],
    ids=repr,
)
def test_separate_columns_are_read_in_place(backend, monkeypatch, tiny_blocks, model, n_columns):
    monkeypatch.setattr(frames, "FEW_CELLS", 0)
    X, y = counts(203, n_columns, 3)
    dtypes, spaced = ["u1", "f8", "i8", "f4", "f2", "i2"], X.repeat(2, axis=0)
    columns = {j: spaced[:, j].astype(dtypes[j % 6])[::2] for j in range(n_columns)}
    columns[1] = X[:, 1].copy()
    frame = pd.DataFrame(columns, copy=False)
    assert isinstance(frames.frame_rows(frame), engine_rows.ColumnRows)
    expected = outputs(model.fit(X, y), X)
    assert_array_equal(outputs(model.fit(frame, y), frame), expected)
    frame.iloc[150, 1] = np.inf
    with pytest.raises(ValueError, match="row 150, column 1"):
        model.predict(frame)


def test_quantized_rows_are_smaller_than_the_rows(compiled):
    X = np.random.default_rng(0).random((30_000, 400), "f4")
    model = KMeans(20, init=X[:20], max_iter=30, tol=0)
    with tallymeans.config_context(n_threads=2):
        assert memory_growth(lambda: model.fit(X)) < 0.6 * X.nbytes


@pytest.mark.parametrize("dtype", ["u1", "f2", ">f4"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_memory_map_is_never_copied(tmp_path, model, dtype):
    X, y = counts(500, 400, 3)
    np.save(tmp_path / "rows.npy", np.tile(X.astype(dtype), (100, 1)))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    with tallymeans.config_context(n_threads=2):
        used = memory_growth(lambda: model.fit(mapped, np.tile(y, 100)).predict(mapped))
    assert used < 16 * MB < mapped.nbytes


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_sparse_input_is_never_made_dense(model):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 20_000), density=1e-3, format="csr", random_state=rng).ceil()
    before = pickle.dumps(X)
    assert memory_growth(lambda: model.fit(X, np.arange(4000) % 2).predict(X)) < 30 * MB
    assert pickle.dumps(X) == before


def test_labels_need_no_rows_by_classes_table():
    X, y = counts(20_000, 4, 1000)
    bayes = MultinomialNB().fit(X, y)
    X = blobs(20_000, 4, 10)
    model = KMeans(1000, init=X[:1000], max_iter=1).fit(X[:2000])
    with tallymeans.config_context(n_threads=2):
        for call in (bayes.predict, model.predict, lambda rows: model.nearest(rows, 3)):
            assert memory_growth(lambda: call(abs(X))) < 16 * MB  # noqa: B023


def _fit_on_threads():
    with tallymeans.config_context(n_threads=2):
        KMeans(8, max_iter=3, random_state=0).fit(blobs(20_000, 20, 8))
        both_began = threading.Barrier(2, timeout=60)
        run_all(lambda _: both_began.wait(), range(2))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_can_fit(backend):
    _fit_on_threads()
    child = multiprocessing.get_context("fork").Process(target=_fit_on_threads, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_many_threads_predict_with_one_model(tiny_blocks, model):
    X, y = counts(2000, 30, 4)
    model.fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda start: model.predict(X[start:]), range(32)))
    for start, result in enumerate(results):
        assert_array_equal(result, model.predict(X)[start:])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_ctrl_c_stops_at_the_next_block_and_changes_nothing(
    monkeypatch, tiny_blocks, ctrl_c, model
):
    X, y = counts(20_000, 30, 4)
    before = pickle.dumps(model.fit(X[:100, :5], y[:100]))
    block, calls = DenseRows.block, []

    def interrupt_the_third(self, span):
        calls.append(span)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return block(self, span)

    monkeypatch.setattr(DenseRows, "block", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt), tallymeans.config_context(n_threads=1):
        model.fit(X, y)
    assert len(calls) == 3
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["BernoulliNB", "ComplementNB", "MultinomialNB"])
def test_an_interrupted_widening_changes_nothing(monkeypatch, name):
    model = getattr(tallymeans, name)().fit(*counts(20, 3, 2))
    before, spare = pickle.dumps(model), clone(model).fit(*counts(20, 3, 2))
    for step in range(1, 1 + interrupted(lambda: spare.widen(9), 0)):
        with pytest.raises(KeyboardInterrupt):
            interrupted(lambda: model.widen(9), step)
    # A signal that came during the last long step is seen just after the model is published.
    publish = type(model)._publish

    def publish_and_interrupt(self, attributes):
        publish(self, attributes)
        if self is model:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(type(model), "_publish", publish_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.widen(9)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [*MODELS, KMeans(5, metric="cosine", random_state=0)], ids=repr)
def test_tables_worked_through_in_steps_are_the_same(backend, monkeypatch, model, form):
    X, y = counts(90, 200, 3)
    X = form(X * np.random.default_rng(0).integers(1, 9, X.shape))
    expected = outputs(model.fit(X, y), X)
    monkeypatch.setattr("tallymeans._engine.steps._STEP_BYTES", 500)
    monkeypatch.setattr("tallymeans.cluster.assign.sparse._CELLS_AT_A_TIME", 1)
    assert_allclose(outputs(model.fit(X, y), X), expected, rtol=1e-9, atol=1e-12)
