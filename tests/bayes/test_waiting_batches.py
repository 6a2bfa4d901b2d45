"""Large models of measurements, codes and tables let small batches wait, and lose nothing."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import interrupted, memory_growth

import tallymeans as tm
from tallymeans._data import errors
from tallymeans.bayes.mixed import backlog

WIDTH, K = 20_000, 5
RANDOM = np.random.default_rng(0)
Y, WEIGHTS = np.arange(70) % K, RANDOM.uniform(0, 3, 70) * (np.arange(70) != 62)
CODES = (sparse.random_array((70, WIDTH), density=0.003, format="csr", random_state=0) * 2).ceil()
CODES.data[-1] = np.nan
TABLE = pd.DataFrame(
    {
        "text": [
            " ".join(f"w{word}" for word in RANDOM.integers(40_000, size=400 if row < 60 else 9))
            for row in range(70)
        ],
        "shop": [f"shop {number}" for number in RANDOM.integers(1 + np.arange(70) // 6)],
        "size": RANDOM.normal(Y) ** 3,
    }
)
KINDS = {"text": "text", "shop": "categorical"}
CASES = {
    "Gaussian": (tm.GaussianNB(), CODES),
    "categorical": (tm.CategoricalNB(min_categories=3), CODES),
    "mixed": (tm.MixedNB(KINDS), TABLE),
    "weighted": (tm.WeightedNB(KINDS), TABLE),
}
each_case = pytest.mark.parametrize(("model", "X"), CASES.values(), ids=CASES)


def streamed(model, X, stop=70):
    model = clone(model).fit(X[:60], Y[:60], WEIGHTS[:60])
    for row in range(60, stop):
        model.partial_fit(X[row : row + 1], Y[[row]], sample_weight=WEIGHTS[[row]])
    assert "_backlog" in vars(model)
    return model


def at_once(model, X, stop=70):
    model = clone(model)
    if isinstance(model, tm.WeightedNB):
        model.terms = model.fit(X[:60], Y[:60], WEIGHTS[:60]).terms_
    return model.fit(X[:stop], Y[:stop], WEIGHTS[:stop])


def assert_alike(found, expected, X):
    assert_allclose(found.class_count_, expected.class_count_)
    assert_allclose(*(m.predict_joint_log_proba(X[55:]) for m in (found, expected)), rtol=1e-9)


@each_case
def test_whatever_reads_the_model_sees_every_row(model, X, tmp_path):
    expected, waiting = at_once(model, X), streamed(model, X)
    assert getattr(waiting, "columns_", None) == getattr(expected, "columns_", None)
    tm.save(copy.copy(waiting), tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(copy.copy(waiting))), tm.merge([copy.copy(waiting)])]
    for found in (*copies, tm.load(tmp_path / "model"), waiting):
        assert_alike(found, expected, X)
    assert vars(waiting).keys() == vars(expected).keys()


@each_case
def test_a_large_batch_takes_in_those_that_wait(model, X):
    found = streamed(model, X).partial_fit(*(both := _many_rows(X)))
    assert "_backlog" not in vars(found)
    assert_alike(found, at_once(model, X).partial_fit(*both), X)


def _many_rows(X):
    rows = np.tile(np.arange(70), 15 if sparse.issparse(X) else 1)
    return (X[rows] if sparse.issparse(X) else X.iloc[rows]), Y[rows]


@each_case
def test_a_row_needs_no_table(model, X):
    model, row = streamed(model, X, 62), X[65:66]
    assert memory_growth(lambda: model.partial_fit(row, [1])) < 8 * K * WIDTH / 2


@each_case
def test_an_interrupted_row_changes_nothing(model, X):
    found, row = streamed(model, X, 62), X[65:66]
    n_steps = interrupted(lambda: copy.copy(found).partial_fit(row, [0]), 0)
    for step in range(1, n_steps // 2, 3):
        with pytest.raises(KeyboardInterrupt):
            interrupted(lambda: found.partial_fit(row, [0]), step)
    assert_alike(found, at_once(model, X, 62), X)


def test_dense_rows_wait_as_copies():
    X, y = RANDOM.normal(size=(402, 300)), np.arange(402) % 100
    model, rows, weights = tm.GaussianNB().fit(X[:400], y[:400]), X[400:].copy(), np.ones(2)
    model.partial_fit(rows, y[400:], sample_weight=weights)
    assert "theta_" not in vars(model)
    rows[:], weights[:] = 9, 9
    assert_allclose(model.var_, tm.GaussianNB().fit(X, y).var_, rtol=1e-9)


@pytest.mark.parametrize(
    ("case", "value", "cause"),
    [
        ("Gaussian", np.inf, "infinity"),
        ("Gaussian", 1e200, "too large"),
        ("Gaussian", 1e-200, "too small"),
        ("categorical", 0.5, "whole numbers"),
        ("categorical", -1.0, "Negative"),
        ("categorical", 1e9, "the limit is"),
    ],
)
def test_a_bad_cell_is_refused_by_its_own_call(case, value, cause):
    model, X = CASES[case]
    found, unused = streamed(model, X, 62), np.setdiff1d(range(WIDTH), X.indices)[0]
    with pytest.raises(ValueError, match=cause):
        found.partial_fit(sparse.csr_array(([value], ([0], [unused])), (1, WIDTH)), [0])
    assert_alike(found, at_once(model, X, 62), X)


def test_a_table_is_refused_by_its_own_call(monkeypatch):
    model = tm.MixedNB(KINDS | {"size": "gaussian"})
    found, expected = streamed(model, TABLE, 62), at_once(model, TABLE, 62)
    with pytest.raises(ValueError, match="too large"):
        found.partial_fit(TABLE[:1].assign(size=1e200), [0])
    n_words = len(set(" ".join(TABLE["text"][:63]).split()))
    for module in (errors, backlog):
        monkeypatch.setattr(module, "TABLE_LIMIT", K * n_words)
    with pytest.raises(ValueError, match="the limit is"):
        found.partial_fit(TABLE[:1].assign(text=" ".join(f"new{j}" for j in range(20))), [0])
    assert_alike(found, expected, TABLE)


@pytest.mark.parametrize("case", ["mixed", "weighted"])
def test_a_respelling_of_a_waiting_category_is_noticed_once(case):
    model = streamed(*CASES[case], 62).partial_fit(TABLE[65:66].assign(shop="Kiosk"), [0])
    with pytest.warns(UserWarning, match="'Kiosk' and 'kiosk' in column 'shop'"):
        model.partial_fit(TABLE[65:66].assign(shop="kiosk"), [0])
    assert "_backlog" in vars(model.partial_fit(TABLE[65:66].assign(shop="kiosk"), [0]))


@pytest.mark.parametrize("reopen", [lambda model: model, copy.deepcopy])
def test_categorical_tables_are_not_joined_again_and_follow_changes(reopen):
    X = np.array([[0, 0], [1, 50_000]])
    model = reopen(tm.CategoricalNB().fit(X, [0, 1]))
    assert memory_growth(lambda: model.predict(X)) < 50_000
    model.feature_log_prob_[1][:, 0] = -np.inf, 0
    assert_array_equal(model.predict(X), [1, 1])
    model.feature_log_prob_[1] = np.array([[0.0], [-np.inf]])
    assert_array_equal(model.predict(X), [0, 1])
