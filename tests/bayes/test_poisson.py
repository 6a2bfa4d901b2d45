"""The Poisson kind agrees with SciPy, and has all that any kind has."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson

import tallymeans.dask
from tallymeans import MixedNB, merge
from tallymeans._engine.lanes import LabelledRows

RANDOM = np.random.default_rng(0)
Y = np.arange(90) % 3
RATES = np.array([[0.2, 9, 4000, 2], [3, 9, 4100, 2], [3, 1, 3900, 2]])
X = pd.DataFrame(RANDOM.poisson(RATES[Y]), columns=list("abcd")).mask(RANDOM.random((90, 4)) < 0.2)
WEIGHTS = RANDOM.integers(3, size=90) / 2
KINDS = dict.fromkeys(X, "poisson")


def by_scipy(train, labels, weights, alpha, rows):
    """Each cell's log-likelihood in each class."""
    values, seen = train.fillna(0).to_numpy(), train.notna().to_numpy()
    by_class = (labels == np.arange(3)[:, None]) * weights
    mean = weights @ values / (weights @ seen)
    rates = (by_class @ values + alpha * mean) / (by_class @ seen + alpha)
    return np.nan_to_num(poisson.logpmf(rows.to_numpy()[:, None], rates), neginf=-np.inf)


@pytest.mark.parametrize("alpha", [0, 1, 7.5])
@pytest.mark.parametrize("weights", [np.ones(90), WEIGHTS], ids=["plain", "weighted"])
def test_scores_and_evidence_are_scipys(backend, alpha, weights):
    model, terms = MixedNB(KINDS, alpha=alpha).fit(X, Y, weights), by_scipy(X, Y, weights, alpha, X)
    expected = terms.sum(axis=2) + np.log(np.bincount(Y, weights) / weights.sum())
    assert_allclose(model.predict_joint_log_proba(X), expected, rtol=1e-9)
    assert_allclose(model.explain(X, (0, 2)).evidence, terms[:, 0] - terms[:, 2], atol=1e-9)


def test_batches_merging_and_dask_give_one_model():
    expected, batched = MixedNB(KINDS).fit(X, Y).predict_proba(X), MixedNB(KINDS)
    for rows in np.array_split(np.arange(90), 7):
        batched.partial_fit(X.iloc[rows], Y[rows], [0, 1, 2])
    merged = merge(
        MixedNB(KINDS).fit(X[c == Y].iloc[:, ::step], Y[c == Y])
        for c, step in enumerate([1, -1, 1])
    )
    frame = dd.from_pandas(X.assign(y=Y), npartitions=4)
    spread = tallymeans.dask.fit(MixedNB(KINDS), frame[list(X)], frame["y"])
    for model in (batched, merged, spread):
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_leaving_a_row_out_is_refitting_without_it():
    model, weights = MixedNB(KINDS).fit(X, Y, WEIGHTS + 0.5), WEIGHTS + 0.5
    labelled = LabelledRows(model._read(X), Y.astype("i4"), 3, weights)
    with np.errstate(all="ignore"):
        score = model._family(vars(model)).leave_one_out(model._tally_so_far(), [0.3])
        (found,) = score(labelled)
    for row in range(90):
        rest = weights - np.minimum(weights, 1) * (np.arange(90) == row)
        expected = by_scipy(X, Y, rest, 0.3, X[row : row + 1]).sum(axis=2)[0]
        assert_allclose(found[row], expected, rtol=1e-9)
    assert MixedNB(KINDS, alpha="auto", calibrate=True).fit(X, Y).score(X, Y) > 0.8


def test_the_column_that_sets_a_class_apart_comes_first():
    top = MixedNB(KINDS).fit(X, Y).top_features(1)
    assert (top[0], top[2]) == (["a"], ["b"])


def test_columns_without_events_or_cells():
    train = pd.DataFrame({"a": [0, 0, 0, 0], "b": [0, 0, 2, 4], "c": [None, None, 1, 3], "d": None})
    model = MixedNB(KINDS, alpha=0).fit(train, [0, 0, 1, 1])
    rows = pd.DataFrame({"a": [5, 5], "b": [None, 1], "c": [9, 9], "d": [3, 3]})
    assert_allclose(model.predict_proba(rows), [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("cell", "cause"), [(-1, "Negative"), (0.5, "whole"), (1e306, "too large")]
)
def test_a_cell_that_is_no_count_is_named(backend, cell, cause):
    bad, model = X.copy(), MixedNB(KINDS).fit(X, Y)
    bad.loc[7, "b"] = cell
    with pytest.raises(ValueError, match=cause) as caught:
        model.predict(bad)
    assert "'b'" in str(caught.value)
    if cell < 1:
        with pytest.raises(ValueError, match=f"{cause}.*row 7"):
            model.fit(bad, Y)
