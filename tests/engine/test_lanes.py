"""Work is cut by rows and labels at once, and the bits do not depend on how."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import KINDS, blobs, people

import tallymeans
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import DenseRows


def lanes_of(labels, n_columns, table_bytes, n_threads):
    """How often each row was shown, the weights that were summed, and each lane's rows."""
    n_rows, k = len(labels), labels.max() + 1
    rows = DenseRows(np.broadcast_to(np.arange(n_rows)[:, None], (n_rows, n_columns)))
    shown, sizes = np.zeros(n_rows, int), {}

    def add(block, labelled, weights, stripe):
        is_owned = np.isin(labelled.labels, labelled.owned)
        shown[block.values[is_owned, 0]] += 1
        weights += np.bincount(labelled.labels[is_owned], minlength=k)
        lane = stripe, labelled.owned
        sizes[lane] = sizes.get(lane, 0) + is_owned.sum()

    with tallymeans.config_context(n_threads=n_threads):
        parts = LabelledRows(rows, labels.astype("i4"), k, None).tally(
            object, add, 0.5, table_bytes
        )
    assert (shown == 1).all()
    assert_array_equal(sum(weights for weights, _ in parts), np.bincount(labels))
    return len(parts), list(sizes.values())


@pytest.mark.parametrize("n_threads", [1, 2, 16, 64])
def test_a_table_of_three_megabytes_keeps_every_thread_busy(n_threads):
    labels = np.random.default_rng(0).integers(100, size=200_000)
    n_stripes, sizes = lanes_of(labels, 768, 3 * 10**6, n_threads)
    assert n_stripes == 2
    assert max(sizes) <= 1.1 * len(labels) / n_threads


def test_a_common_label_gets_a_share_of_its_own():
    labels = np.minimum(np.random.default_rng(0).geometric(0.5, 200_000), 30)
    assert max(lanes_of(labels, 768, 10**7, 16)[1]) == np.count_nonzero(labels == 1)


def test_a_large_job_has_stripes_for_more_than_32_threads():
    assert lanes_of(np.zeros(10**6, int), 4000, 10**4, 64)[0] >= 64


def fits(k, n_columns):
    X = blobs(6000, n_columns, 9)
    yield tallymeans.KMeans(k, init=X[:k], max_iter=8).fit(X).cluster_centers_
    weights = np.random.default_rng(0).random(len(X))
    yield tallymeans.KMeans(k, random_state=0, max_iter=5).fit(X, None, weights).cluster_centers_
    yield tallymeans.GaussianNB().fit(X, np.arange(len(X)) % k, weights).var_


@pytest.mark.parametrize(("k", "n_columns"), [(2, 3), (3, 700), (40, 30)])
def test_any_lanes_give_the_same_bits(compiled, tiny_blocks, monkeypatch, k, n_columns):
    monkeypatch.setattr("tallymeans._engine.blocks._HAND_OVER", 10)
    with tallymeans.config_context(n_threads=1):
        expected = list(fits(k, n_columns))
    for n_threads in (2, 7, 40):
        with tallymeans.config_context(n_threads=n_threads):
            for found, wanted in zip(fits(k, n_columns), expected, strict=True):
                assert_array_equal(found, wanted)


def test_a_tall_table_gives_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr("tallymeans.bayes.mixed.tally._TILE_ROWS", 6000)
    monkeypatch.setattr("tallymeans.bayes.mixed.tally._TILE_CELLS", 12_000)
    X, y = people(70_000)
    y, weights = pd.Series(np.array(["c", "a", "b"])[y]), np.random.default_rng(0).random(len(y))
    found = []
    for n_threads in (1, 3, 16):
        with tallymeans.config_context(n_threads=n_threads):
            found.append(tallymeans.MixedNB(KINDS).fit(X, y, weights).predict_proba(X[::70]))
    assert_array_equal(found[1:], found[:2])
