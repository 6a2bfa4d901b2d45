"""WeightedNB: its kernels against their twins and against refits, and what it learns."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from support import memory_growth, on_python

import tallymeans
from tallymeans import MixedNB, WeightedNB, merge
from tallymeans._data.matrices import as_rows
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.shared.weighted import Observed
from tallymeans.bayes.weighted import observations, selection
from tallymeans.bayes.weighted.words import WordFamily

WORDS = np.array([f"word{number}" for number in range(300)])


def accounts(n_rows, seed=0, text=False):
    """Age and plan matter only together, spend is there five times, and a gap in debt tells."""
    random = np.random.default_rng(seed)
    age, plan, spend = (
        random.integers(20, 70, n_rows),
        random.integers(2, size=n_rows),
        random.normal(size=n_rows),
    )
    y = 2 * np.where((age > 45) == plan, 1, -1) + spend + random.logistic(size=n_rows) > 1
    columns = {"age": age, "plan": np.array(["free", "paid"])[plan]}
    columns |= {f"spend{j}": spend + 0.05 * random.normal(size=n_rows) for j in range(5)}
    columns["debt"] = np.where(random.random(n_rows) < 0.1 + 0.4 * y, np.nan, random.random(n_rows))
    if text:
        columns["note"] = [" ".join(random.choice(WORDS[40 * label :][:260], 8)) for label in y]
    return pd.DataFrame(columns), np.array(["stays", "leaves"])[y * 1]


X, Y = accounts(1500)
X_TEST, Y_TEST = accounts(3000, 1)


def loss(model, X=X_TEST, y=Y_TEST):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("k", [2, 5])
@pytest.mark.parametrize("is_pair", [False, True])
def test_a_left_out_row_scores_as_in_the_table_of_the_others(backend, k, is_pair):
    random = np.random.default_rng(k)
    labels, codes, others = (random.integers(size, size=200, dtype="i4") for size in (k, 9, 4))
    amounts = random.choice([1, 1, 0.4, 3], 200)
    decays, other_decays = np.r_[0, 0, random.random(7)], np.r_[0, 0, 0.5, 0.2]
    others, other_decays, cells = (
        (others, other_decays, codes * 4 + others) if is_pair else (None, None, codes)
    )
    found = np.zeros((k - 1, 48), "f4")
    observed = Observed(labels, amounts, np.minimum(amounts, 2), 40)
    kernels.evidence.leave_out(observed, codes, decays, others, other_decays, found)
    assert not found[:, 40:].any()
    for row in range(40):
        counts, table = np.zeros((k, 36 if is_pair else 9)), np.zeros((36 if is_pair else 9, k))
        np.add.at(counts, (labels, cells), amounts)
        counts[labels[row], cells[row]] -= observed.left_out[row]
        kernels.evidence.add_table(counts, decays, other_decays, 1.0, table)
        expected = np.delete(table[cells[row]], labels[row]) - table[cells[row], labels[row]]
        # A single column's pseudo-count stays that of all the rows.
        assert_allclose(found[:, row], expected, atol=1e-5 if is_pair else 0.01)


def test_a_table_is_its_formula(backend):
    counts, table = np.array([[3.0, 0, 1, 0], [0, 2, 0, 6]]), np.zeros((4, 2))
    kernels.evidence.add_table(counts, np.zeros(2), np.zeros(2), 2.0, table)
    assert_allclose(table, 0, atol=1e-12)  # each class's two columns are independent
    kernels.evidence.add_table(counts, np.array([0, 0, 0.5, 0.5]), None, 2.0, table)
    smoothed = np.array([[3, 0.5, 1, 0.5], [0, 3.5, 4, 6.5]])
    assert_allclose(table.T, 2 * np.log1p(smoothed * 12 / [[4], [8]]))


def test_left_out_words(compiled):
    random = np.random.default_rng(0)
    rows = as_rows(
        sparse.csr_array(
            random.random((50, 80)) * (random.random((50, 80)) < np.linspace(0.01, 0.5, 80))
        ),
        "",
    )
    labels, weights = random.integers(3, size=50, dtype="i4"), random.choice([1, 2.5], 50)
    words = (
        WordFamily().tally(LabelledRows(rows, labels, 3, weights)).by_word(np.arange(80) % 2 > 0, 1)
    )
    found, expected = np.zeros((2, 36, 2, 64), "f4")
    given = rows.block(span := slice(7, 50)), Observed(labels, weights, weights, 50), words, span
    kernels.evidence.leave_out_words(*given, found)
    on_python(lambda: kernels.evidence.leave_out_words(*given, expected))
    assert np.count_nonzero(expected) > 900
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("k", [2, 7])
def test_the_loss_and_its_derivatives(compiled, k):
    random = np.random.default_rng(k)
    terms, labels = (
        random.normal(size=(5, k - 1, 96)).astype("f4"),
        random.integers(k, size=96, dtype="i4"),
    )
    given = terms, np.r_[0, 30, random.random(3)], random.normal(size=k), labels, random.random(96)

    def sums():
        gradient, rivals = np.zeros(5 + k), np.zeros((k - 1, 96), "f4")
        value = kernels.loss.log_loss(*given, slice(16, 96), gradient, rivals)
        return np.r_[
            value, gradient, rivals.ravel(), kernels.loss.derivatives(terms[2], rivals, given[4])
        ]

    assert_allclose(sums(), on_python(sums), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("n_cuts", [0, 1, 7, 8, 255])
def test_bins_are_closed_above(backend, n_cuts):
    values, found = np.r_[np.nan, np.arange(-1, 300, 0.5)], np.zeros(603, "i4")
    kernels.bins.find_bins(values, np.arange(n_cuts, dtype=float), found)
    assert_array_equal(found, np.r_[0, 1 + np.clip(np.ceil(values[1:]), 0, n_cuts)])


def test_it_finds_the_pair_and_counts_copies_of_a_column_once(backend):
    model = WeightedNB().fit(X, Y)
    weights = model.weights_
    assert weights["age & plan"] > 0.8
    assert 0.5 < sum(weights[f"spend{j}"] for j in range(5)) < 2.5
    assert (
        loss(model)
        < 0.36
        < 0.5
        < loss(WeightedNB(max_pairs=0).fit(X, Y))
        < loss(MixedNB().fit(X, Y))
    )


def test_a_missing_cell_is_evidence_and_an_unseen_value_is_none():
    model = WeightedNB().fit(X, Y)
    (values,), table = model.term_evidence("debt")
    assert values[0] == "(missing)"
    assert table[0, 0] > 0.4 > table[1:, 0].mean()
    why = model.explain(X[:4].assign(plan="trial", age=None))
    assert not why.evidence[
        :, [list(why.feature_names).index(n) for n in ("plan", "age", "age & plan")]
    ].any()


@pytest.mark.parametrize("shape", [(60, 5), (600, 30), (3000, 30)])
def test_noise_gives_no_confidence(shape):
    random = np.random.default_rng(0)
    model = WeightedNB().fit(random.normal(size=shape), np.arange(shape[0]) % 2)
    assert loss(model, random.normal(size=(2000, shape[1])), np.arange(2000) % 2) < 0.8


@pytest.mark.parametrize("text", [False, True])
def test_copies_of_rows_are_left_out_together(text):
    (X, y), test = accounts(1500, text=text), accounts(3000, 1, text)
    once, rows = WeightedNB().fit(X, y), np.arange(1500)

    def fitted(rows):
        return WeightedNB().fit(X.iloc[rows], y[rows])

    assert_allclose(fitted(rows.repeat(2)).predict_proba(X), once.predict_proba(X), atol=1e-6)
    random, is_rare = np.random.default_rng(0), y == "leaves"
    assert loss(fitted(random.choice(1500, 6000)), *test) < 1.1 * loss(once, *test)
    oversampled = fitted(np.r_[rows, random.choice(rows[is_rare], 3 * is_rare.sum())])
    assert loss(oversampled, *test) < 1.1 * loss(
        WeightedNB(class_weight={"leaves": 4}).fit(X, y), *test
    )


@pytest.mark.parametrize("n_copies", [1, 3])
def test_rows_that_are_equal_by_chance_are_not_copies(n_copies):
    random = np.random.default_rng(0)
    shops, rates = random.integers(200, size=8000), random.random(200)
    X = pd.DataFrame({j: [f"shop {shop}" for shop in shops] for j in range(n_copies)})
    y = random.random(8000) < rates[shops]
    assert loss(WeightedNB().fit(X[:4000], y[:4000]), X[4000:], y[4000:]) < 0.56


def test_repeats_and_large_weights_among_few_columns():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.choice(list("abcdef"), (3300, 3)))
    y, rows = random.random(3300) < 0.3 + 0.4 * (X[0] < "d"), np.arange(300)
    once = loss(WeightedNB().fit(X[:300], y[:300]), X, y)
    assert_allclose(loss(WeightedNB().fit(X.iloc[rows.repeat(5)], y[rows.repeat(5)]), X, y), once)
    for weights in (2, 1000, 1e-6, random.uniform(500, 1500, 300), random.integers(500, 1500, 300)):
        assert loss(WeightedNB().fit(X[:300], y[:300], weights), X, y) < 1.03 * once


def test_a_table_of_counts():
    X, y = [["a"], ["a"], ["b"], ["b"]], [0, 1, 0, 1]
    model = WeightedNB().fit(X, y, [900, 100, 300, 700])
    assert_allclose(model.predict_proba(X[1:3])[:, 1], [0.1, 0.7], atol=0.01)


def test_a_first_batch_that_lacks_a_class_is_pointed_out():
    with pytest.warns(UserWarning, match=r"none of the classes \['moved'\]"):
        WeightedNB().partial_fit(X, Y, ["leaves", "moved", "stays"])


def test_a_weight_is_so_many_copies():
    weights = np.arange(len(Y)) % 4
    rows = np.arange(len(Y)).repeat(weights)
    expected = WeightedNB().fit(X.iloc[rows], Y[rows]).predict_proba(X)
    for unit in (1, 1e-9, 1e9):
        assert_allclose(
            WeightedNB().fit(X, Y, weights * unit).predict_proba(X), expected, atol=1e-6
        )


@pytest.mark.parametrize("is_sampled", [False, True])
def test_probabilities_average_to_the_weighted_shares(monkeypatch, is_sampled):
    if is_sampled:
        monkeypatch.setattr(observations, "_MOST_ROWS", 2000)
        monkeypatch.setattr(selection, "_MOST_SCORES", 70_000)
    X, y = accounts(20_000)
    X, y = (each[(y == "stays") | (np.arange(len(y)) % 10 == 0)] for each in (X, y))
    model, leaves = WeightedNB().fit(X, y), y == "leaves"
    assert_array_equal(model.class_count_, [leaves.sum(), (~leaves).sum()])
    assert_allclose(model.predict_proba(X)[:, 0].mean(), leaves.mean(), rtol=0.15)
    found = WeightedNB(class_weight="balanced").fit(X, y).predict_proba(X)[:, 0]
    assert_allclose(found[leaves].mean() + found[~leaves].mean(), 1, atol=0.1)


def test_batches_and_merges_add_counts_under_the_first_terms(backend):
    X, y = accounts(900, text=True)
    X.loc[700:, "plan"] = X.plan[700:].replace("paid", "gold")
    first = WeightedNB().fit(X[:500], y[:500])
    weights, alike = first.weights_, WeightedNB(terms=first.terms_)
    expected = alike.fit(X, y).predict_proba(X)
    one_class = 500 + np.flatnonzero(y[500:] == "stays"), 500 + np.flatnonzero(y[500:] != "stays")
    parts = [WeightedNB(terms=first.terms_).fit(X.iloc[rows, ::-1], y[rows]) for rows in one_class]
    assert_allclose(merge([first, *parts]).predict_proba(X), expected, atol=1e-9)
    assert_allclose(first.partial_fit(X[500:], y[500:]).predict_proba(X), expected, atol=1e-9)
    assert first.weights_ == weights
    assert "gold" in first.term_evidence("plan")[0][0]
    with pytest.raises(ValueError, match=r"WeightedNB\(terms=first.terms_\)"):
        merge([first, WeightedNB().fit(X[500:], y[500:])])


def test_an_explanation_sums_to_the_log_odds_and_names_pairs():
    X, y = accounts(900, text=True)
    model = WeightedNB(class_weight="balanced").fit(X, y)
    why, logs = model.explain(X, ["leaves", "stays"]), model.predict_log_proba(X)
    assert_allclose(why.prior + why.evidence.sum(axis=1), logs[:, 0] - logs[:, 1], atol=1e-9)
    assert ("age & plan", f"{X.age[0]} & {X.plan[0]}") in [line[:2] for line in why.top(0, 99)]
    assert model.top_features(1)["leaves"] == ["debt = (missing)"]


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pl.Series, iter, pd.Index, pd.array, pa.array]
)
def test_a_plain_sequence_of_strings(form):
    X, y = accounts(900, text=True)
    expected = WeightedNB().fit(X[["note"]], y).predict_proba(X)
    model = WeightedNB().fit(form(X.note.tolist()), y)
    assert_allclose(model.predict_proba(form(X.note.tolist())), expected)
    assert_array_equal(model.predict_proba([None]), model.predict_proba(["unheard of"]))
    with pytest.raises(ValueError, match="not one string"):
        model.predict("word1")


def test_a_few_rows_still_teach_something():
    texts = ["the moon orbit", "rocket launch", "a late goal", "our team won"]
    model = WeightedNB().fit(texts, ["space", "space", "sport", "sport"])
    assert model.predict(["moon rocket", "team goal"]).tolist() == ["space", "sport"]
    assert WeightedNB().fit([[1], [2], [8], [9]], [0, 0, 1, 1]).predict([[0], [10]]).tolist() == [
        0,
        1,
    ]


def test_the_search_among_many_columns_is_near_linear(monkeypatch):
    random, calls, leave_out = (
        np.random.default_rng(0),
        itertools.count(),
        selection._Selection._leave_out,
    )
    X = random.integers(3, size=(1500, 300))
    y = X[:, 200] + 2 * ((X[:, 200] == 1) ^ (X[:, 77] == 1)) + random.logistic(size=1500) / 2 > 2
    monkeypatch.setattr(selection, "_SEARCH_COST", 0)
    monkeypatch.setattr(
        selection._Selection, "_leave_out", lambda *given: (next(calls), leave_out(*given))
    )
    assert WeightedNB().fit(X, y).weights_["x77 & x200"] > 0.5
    assert next(calls) < 8 * 300


def test_memory_is_capped_among_many_classes():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20_000, 3)), np.arange(20_000) % 1000
    assert memory_growth(lambda: WeightedNB().fit(X + y[:, None], y)) < 256e6


def test_threads_change_no_bit(compiled):
    found, (X, y) = [], accounts(8000, text=True)
    for n_threads in (1, 3):
        with tallymeans.config_context(n_threads=n_threads):
            found.append(WeightedNB().fit(X, y).predict_proba(X[:500]))
    assert_array_equal(*found)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_pairs": -1}, "max_pairs"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {"left": 2}}, r"class_weight names \['left'\]"),
        ({"class_weight": {"leaves": 0, "stays": 0}}, "zero for every class"),
        ({"columns": {"age": "gaussian"}}, r"columns\['age'\]"),
        ({"terms": {"age": 1}}, "terms_ of a fitted WeightedNB"),
        ({"terms": WeightedNB().fit(X[["age"]], Y).terms_}, r"terms are for the columns \['age'\]"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        WeightedNB(**settings).fit(X, Y)
