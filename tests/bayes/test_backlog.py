"""A large model learns a few CSR rows at the cost of those alone, and is the same model."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import interrupted, memory_growth

import tallymeans as tm

WIDTH, K = 40_000, 5
X = sparse.random_array((90, WIDTH), density=0.002, format="csr", random_state=0) * 3
X = (X + sparse.csr_array(np.ones((90, 1))) @ X[:1]).tocsr()
Y, WEIGHTS = np.arange(90) % K, np.random.default_rng(0).uniform(0, 3, 90)
MODELS = [
    tm.MultinomialNB(alpha=0.1),
    tm.MultinomialNB(alpha=np.linspace(0.1, 1, WIDTH)),
    tm.ComplementNB(),
    tm.ComplementNB(norm=True),
    tm.BernoulliNB(binarize=1, beta=2),
]


def streamed(model, stop=90):
    model = clone(model).fit(X[:50], Y[:50], WEIGHTS[:50])
    for row in range(50, stop):
        model.partial_fit(X[[row]], Y[[row]], sample_weight=WEIGHTS[[row]])
    assert "feature_count_" not in vars(model)
    return model


@pytest.mark.parametrize("model", MODELS)
def test_posts_one_by_one_give_the_model_of_all(backend, model):
    expected, found = clone(model).fit(X, Y, WEIGHTS), streamed(model)
    early = found.predict_joint_log_proba(X[:3]), found.explain(X[:1]).evidence.toarray()
    assert_allclose(early[0], expected.predict_joint_log_proba(X[:3]), rtol=1e-9)
    assert_allclose(early[1], expected.explain(X[:1]).evidence.toarray(), atol=1e-9)
    for name in (name for name in vars(expected) if name.endswith("_")):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)
    assert vars(found).keys() == vars(expected).keys()
    assert_array_equal(found.predict_joint_log_proba(X[:3]), early[0])


@pytest.mark.parametrize("model", MODELS[::2])
def test_whatever_reads_the_whole_model_sees_every_post(model, tmp_path):
    expected, rows = clone(model).fit(X[:55], Y[:55], WEIGHTS[:55]), X[53:56]
    tm.save(streamed(model, 55), tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(streamed(model, 55))), tm.merge([streamed(model, 55)])]
    for found in (*copies, tm.load(tmp_path / "model")):
        assert_allclose(found.predict_log_proba(rows), expected.predict_log_proba(rows), atol=1e-9)
    found = streamed(model, 55).predict_log_proba(rows.toarray())
    assert_allclose(found, expected.predict_log_proba(rows), atol=1e-9)
    assert streamed(model, 55).top_features(1) == expected.top_features(1)


@pytest.mark.parametrize("model", MODELS[::2])
def test_new_words_and_empty_posts(model):
    found, wider = streamed(model, 52), X[:53].copy()
    wider.resize(54, WIDTH + 999)
    wider += sparse.csr_array(([2.0, 5.0], ([52, 52], [WIDTH, WIDTH + 998])), wider.shape)
    found.widen(WIDTH + 9).widen(WIDTH + 999)
    for row in (52, 53):
        found.partial_fit(wider[[row]], Y[[row]], sample_weight=WEIGHTS[[row]])
    expected = clone(model).fit(wider, Y[:54], WEIGHTS[:54])
    for rows in (wider[[53]], wider[[52]], wider):
        assert_allclose(found.predict_log_proba(rows), expected.predict_log_proba(rows), atol=1e-9)


def test_a_post_needs_no_table():
    model = streamed(MODELS[0], 52)

    def serve():
        model.partial_fit(X[[60]], [1]).explain(X[[61]]).table()
        model.widen(WIDTH + 1)

    assert memory_growth(serve) < 8 * K * WIDTH / 3


def test_what_was_read_or_copied_before_is_apart():
    model = MODELS[0].fit(X, Y)
    held, twin, expected = model.feature_count_, copy.copy(model), model.feature_count_.copy()
    model.partial_fit(X[[0]], [2])
    assert_array_equal(twin.feature_count_, expected)
    held[:], expected[2] = 0, expected[2] + X[[0]].toarray()[0]
    assert_array_equal(model.feature_count_, expected)


def test_replaced_tables_and_new_settings_are_followed():
    model, expected = streamed(MODELS[0], 53), streamed(MODELS[0], 53)
    model.set_params(alpha=9.0)
    assert_array_equal(model.predict_proba(X[:2]), expected.predict_proba(X[:2]))
    model.feature_log_prob_ = np.zeros((K, WIDTH))
    assert_allclose(model.predict_proba(X[:1])[0], np.exp(model.class_log_prior_))
    model.partial_fit(X[[0]], [0]).feature_count_ = np.zeros((K, WIDTH))
    model.partial_fit(X[[1]], [1])
    assert model.feature_count_.sum() == pytest.approx(X[[1]].sum())


def test_a_bad_or_interrupted_post_changes_nothing():
    model, bad = streamed(MODELS[0], 53), sparse.csr_array(([-1.0], ([0], [31_000])), (1, WIDTH))
    before = model.predict_proba(X[:2])
    for call in (lambda: model.partial_fit(bad, [0]), lambda: model.predict(bad)):
        with pytest.raises(ValueError, match="row 0, column 31000"):
            call()
    twin = copy.copy(model)
    n_steps = interrupted(lambda: twin.partial_fit(X[[70]], [0]), 0)
    for step in range(1, n_steps + 1):
        with pytest.raises(KeyboardInterrupt):
            interrupted(lambda: model.partial_fit(X[[70]], [0]), step)
    assert_array_equal(model.predict_proba(X[:2]), before)


def test_arrays_that_the_user_changes_later_do_not_reach_the_backlog():
    model, expected = (streamed(tm.BernoulliNB(alpha=np.ones(WIDTH)), 51) for _ in range(2))
    model.alpha *= 9
    model.class_count_ *= 2
    assert_array_equal(model.feature_log_prob_, expected.feature_log_prob_)
