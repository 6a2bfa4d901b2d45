"""Tables that are kept between calls never go stale, and are no part of a model's state."""

import copy
import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import blobs, counts, squared_distances

import tallymeans as tm
from tallymeans.cluster.assign import dense

ROWS = blobs(1500, 128, 40)


def assert_follows(model, rows=ROWS[:20]):
    expected = squared_distances(rows, np.asarray(model.cluster_centers_))
    for X in (rows, sparse.csr_array(rows)):
        assert_array_equal(model.predict(X), expected.argmin(axis=1))
        assert_allclose(model.transform(X) ** 2, expected, atol=1e-9)
        assert_array_equal(model.nearest(X, 3)[0], expected.argsort(kind="stable")[:, :3])


def saved(model):
    tm.save(model, file := io.BytesIO())
    return tm.load(io.BytesIO(file.getvalue()))


def test_small_centres_may_be_changed_in_any_way(backend):
    assert_follows(model := tm.KMeans.from_centers(ROWS[20:40]))
    view = model.cluster_centers_[3]
    view[:] = ROWS[0]
    assert_follows(model)
    model.cluster_centers_ = np.asfortranarray(ROWS[50:90])[::2]
    assert_follows(model)
    model.cluster_centers_[1] = np.nan
    with pytest.raises(ValueError, match="cluster_centers_ contains NaN"):
        model.predict(ROWS)


@pytest.mark.parametrize(
    "again", [lambda model: model, copy.copy, saved, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_large_centres_are_sealed_and_may_be_replaced(again):
    assert_follows(model := again(tm.KMeans.from_centers(ROWS[20:])))
    with pytest.raises(ValueError, match="read-only"):
        model.cluster_centers_[0] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        model.cluster_centers_.flags.writeable = True
    model.cluster_centers_ = own = ROWS[::-1][:-20].copy()
    assert_follows(model)
    own[7] = ROWS[3]
    assert_follows(model)


def test_a_subclass_need_not_be_hashable():
    class Comparable(tm.KMeans):
        __hash__ = None

    assert_follows(Comparable.from_centers(ROWS[:9]))


def test_tables_are_made_once_and_leave_no_trace(monkeypatch):
    model, made, sieve = tm.KMeans.from_centers(ROWS), [], dense.Sieve
    monkeypatch.setattr(dense, "Sieve", lambda centres: made.append(1) or sieve(centres))
    before = pickle.dumps(model)
    with ThreadPoolExecutor(4) as pool:
        assert model.predict(ROWS[:1]) == [0]
        assert np.concatenate(list(pool.map(model.predict, ROWS[:99, None]))).tolist() == [
            *range(99)
        ]
    assert len(made) == 1
    assert pickle.dumps(model) == before
    alive = weakref.ref(model._prepare(model._read(ROWS))[1])
    del model
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("kind", "name"),
    [(tm.GaussianNB, "theta_"), (tm.GaussianNB, "var_"), (tm.BernoulliNB, "feature_log_prob_")],
)
def test_a_likelihood_follows_a_change_in_place(kind, name):
    model = kind().fit(*(data := counts(100, 5, 3)))
    before = model.predict_proba(X := data[0])
    getattr(model, name)[1] *= 2
    assert_array_equal(model.predict_proba(X), copy.deepcopy(model).predict_proba(X))
    assert not np.allclose(model.predict_proba(X), before)


@pytest.mark.parametrize("compute_labels", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(128, 40), (3, 40)])
def test_a_stream_is_the_same_with_or_without_its_kept_search(
    compiled, dtype, compute_labels, shape
):
    X = blobs(3000, *shape).astype(dtype)
    model = tm.MiniBatchKMeans(shape[1], random_state=0, compute_labels=compute_labels)
    for step, batch in enumerate(np.split(X, [400, 800, 900, 1500, 1501, 2100, 2700])):
        if step == 5:
            model.cluster_centers_[2] = batch[0]
        fresh = copy.deepcopy(model).partial_fit(batch)
        assert_array_equal(model.partial_fit(batch).cluster_centers_, fresh.cluster_centers_)
        if compute_labels:
            expected = squared_distances(batch.astype(float), model.cluster_centers_.astype(float))
            assert_array_equal(model.labels_, expected.argmin(axis=1))


def test_a_stream_keeps_no_rows():
    model, batch = tm.MiniBatchKMeans(5, random_state=0), ROWS.copy()
    alive = weakref.ref(batch)
    model.partial_fit(batch).partial_fit(batch)
    del batch
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("again", [lambda model: model, copy.deepcopy, saved])
def test_a_large_presence_table_is_sealed(again):
    with pytest.raises(ValueError, match="read-only"):
        again(tm.BernoulliNB().fit(*counts(9, 70_000, 2))).feature_log_prob_[0, 0] = -1


def test_a_vectoriser_follows_its_settings():
    model = tm.WordCounter(stop_words=(stop_words := ["bb"])).fit(["aa bb cc"])
    assert model.transform(["aa CC"]).sum() == 2
    stop_words.append("aa")
    assert model.transform(["aa CC"]).sum() == 1
    assert model.set_params(stop_words=None).transform(["aa CC"]).sum() == 2
    assert model.set_params(lowercase=False).transform(["aa CC"]).sum() == 1
