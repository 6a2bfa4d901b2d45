"""alpha="auto", calibrate=True and ClusteredNB."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score, log_loss
from sklearn.pipeline import make_pipeline
from support import BAYES, counts, memory_growth

import tallymeans
from tallymeans import (
    BernoulliNB,
    CategoricalNB,
    ClusteredNB,
    ComplementNB,
    GaussianNB,
    MixedNB,
    MultinomialNB,
    merge,
)
from tallymeans._engine.lanes import LabelledRows
from tallymeans.bayes import calibration, tuning, weighting

RANDOM = np.random.default_rng(0)
LABELS = np.arange(36) % 3
TEXTS = [
    " ".join(
        f"w{word}" for word in RANDOM.zipf(1.5, RANDOM.integers(12)) + RANDOM.integers(2) * label
    )
    for label in LABELS
]
WEIGHTS = {
    "plain": np.ones(36),
    "whole": 1.0 + np.arange(36) % 4,
    "parts": RANDOM.uniform(0.01, 1.2, 36),
}


def left_out_scores(model, X, weights, alpha=None):
    rows = model._read(X)
    labelled = LabelledRows(rows, LABELS.astype(np.int32), 3, weights)
    with np.errstate(all="ignore"):
        return next(
            model._family(vars(model)).leave_one_out(model._tally_so_far(), [alpha])(labelled)
        )


def refitted_scores(model, X, weights):
    """Each row's log-likelihoods after a real fit without one unit of it."""
    for row in range(len(LABELS)):
        rest = weights - np.eye(len(LABELS))[row] * min(1, weights[row])
        kept, refit = np.flatnonzero(rest), clone(model)
        last = refit[-1] if hasattr(refit, "steps") else refit
        known, unknown = X[kept], X[row : row + 1]
        if last is not refit:
            known, unknown = refit[0].fit_transform(known), refit[0].transform(unknown)
        last.fit(known, LABELS[kept], rest[kept])
        yield last.predict_joint_log_proba(unknown)[0] - last._log_prior()


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    "model",
    [MultinomialNB(), ComplementNB(), ComplementNB(norm=True), BernoulliNB(), BernoulliNB(beta=4)],
    ids=repr,
)
def test_leaving_out_matches_refits_of_vectoriser_and_model(backend, tiny_blocks, model, weights):
    texts, weights = np.array(TEXTS), WEIGHTS[weights]
    model, X = clone(model).set_params(alpha=0.3), CountVectorizer().fit_transform(texts)
    expected = list(refitted_scores(make_pipeline(CountVectorizer(), model), texts, weights))
    for rows in (X, X.toarray()):
        found = left_out_scores(model.fit(rows, LABELS, weights), rows, weights, 0.3)
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("model", [BernoulliNB(), CategoricalNB(), GaussianNB()], ids=repr)
def test_leaving_out_with_missing_cells(backend, model, weights):
    X = np.random.default_rng(1).integers(3, size=(36, 5)).astype(float)
    X[np.random.default_rng(2).random(X.shape) < 0.1] = np.nan
    weights = WEIGHTS[weights]
    expected = list(refitted_scores(model, X, weights))
    for rows in (X, sparse.csr_array(X)):
        assert_allclose(
            left_out_scores(model.fit(rows, LABELS, weights), rows, weights, 1), expected, rtol=1e-7
        )


def test_many_fractional_weights_on_large_classes():
    X, y = counts(400, 6, 2)
    weights = np.random.default_rng(0).uniform(0.5, 1, 400)
    model = BernoulliNB().fit(X, y, weights)
    labelled = LabelledRows(model._read(X), y.astype(np.int32), 2, weights)
    refit = BernoulliNB().fit(X[1:], y[1:], weights[1:])
    found = next(model._family(vars(model)).leave_one_out(model._tally_so_far(), [1])(labelled))[0]
    assert_allclose(
        found, refit.predict_joint_log_proba(X[:1])[0] - refit.class_log_prior_, rtol=1e-12
    )


@pytest.mark.parametrize("kind", [MultinomialNB, ComplementNB, BernoulliNB, MixedNB])
def test_auto_picks_what_real_refits_would(monkeypatch, kind):
    monkeypatch.setattr(tuning, "_SCORES_AT_A_TIME", 200)
    monkeypatch.setattr(tuning, "_BYTES_AT_A_TIME", 4000)
    X = np.array(TEXTS, object)[:, None] if kind is MixedNB else np.array(TEXTS)

    def build(alpha):
        if kind is MixedNB:
            return make_pipeline(MixedNB({0: "text"}, alpha=alpha))
        return make_pipeline(CountVectorizer(), kind(alpha=alpha))

    def left_out_labels(alpha):
        rows = np.arange(36)
        fits = (build(alpha).fit(X[rows != row], LABELS[rows != row]) for row in rows)
        return [fit.predict(X[row : row + 1])[0] for row, fit in enumerate(fits)]

    found, auto = list(map(left_out_labels, tuning.ALPHA_GRID)), build("auto").fit(X, LABELS)
    scores = [f1_score(LABELS, labels, average="macro") for labels in found]
    assert len(set(scores)) > 1
    assert (auto[-1].alpha_, auto[-1].loo_score_) == (
        tuning.ALPHA_GRID[np.argmax(scores)],
        np.mean(found[np.argmax(scores)] == LABELS),
    )
    assert_array_equal(
        auto.predict_proba(X), build(auto[-1].alpha_).fit(X, LABELS).predict_proba(X)
    )


@pytest.mark.parametrize("name", [*BAYES, "MixedNB"])
def test_calibration_mends_double_counting_and_predict_follows(backend, name):
    X, y = counts(900, 4, 3)
    X = np.tile(X, 6)
    plain, calibrated = (
        getattr(tallymeans, name)(calibrate=c).fit(X[:600], y[:600]) for c in (False, True)
    )
    probabilities = calibrated.predict_proba(X[600:])
    assert_array_equal(probabilities.argmax(axis=1), calibrated.predict(X[600:]))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(calibrated.predict_log_proba(X[600:])), probabilities)
    assert log_loss(y[600:], probabilities) < 0.9 * log_loss(y[600:], plain.predict_proba(X[600:]))


@pytest.mark.parametrize("name", [*BAYES, "MixedNB"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1, 0]], [0]),
        ([[1, 0], [0, 1]], [0, 1]),
        ([[0], [0], [0]], [0, 1, 1]),
        ([[9, 0], [0, 9]] * 2, [0, 1] * 2),
    ],
)
def test_tuning_on_almost_nothing(name, X, y):
    for alpha in ("auto", 0):
        options = {} if name == "GaussianNB" else {"alpha": alpha}
        model = getattr(tallymeans, name)(calibrate=True, **options).fit(X, y)
        assert_allclose(model.predict_proba([*X, [1] * len(X[0])]).sum(axis=1), 1)


def test_the_first_batch_settles_both():
    X, y = counts(300, 30, 3)
    model = MultinomialNB(alpha="auto", calibrate=True).partial_fit(
        X[:100], y[:100], classes=[0, 1, 2]
    )
    first, other = dict(vars(model)), clone(model).fit(X[100:], y[100:])
    model.partial_fit(X[100:], y[100:]).widen(31)
    for name in ("alpha_", "loo_score_", "temperature_", "length_power_", "class_bias_"):
        assert getattr(model, name) is first[name]
    assert merge([other, other]).temperature_ == other.temperature_
    with pytest.raises(ValueError, match=r"differ in (alpha_|temperature_)"):
        merge([model, other.widen(31)])
    assert not {"alpha_", "temperature_"} & set(
        vars(model.set_params(alpha=1, calibrate=False).fit(X, y))
    )


def test_tuning_counts_weights_as_repeats():
    X, y = counts(120, 20, 3)
    weights, model = np.arange(120) % 4, MultinomialNB(alpha="auto", calibrate=True)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert model.fit(X, y, weights).loo_score_ == repeated.loo_score_
    assert_allclose(model.predict_proba(X), repeated.predict_proba(X), rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_clustered_learns_what_one_gaussian_cannot(backend, form):
    random = np.random.default_rng(0)
    corners = random.integers(2, size=(200, 2))
    X, y = (
        corners * 8 + random.normal(size=(200, 2)),
        np.array(["same", "other"])[corners.sum(axis=1) % 2],
    )
    X[0, 0], y[1] = np.nan, "lone"
    model = ClusteredNB(GaussianNB(), 2, random_state=0).fit(form(X), y)
    assert model.score(form(X), y) > 0.97 > 0.7 > GaussianNB().fit(X, y).score(X, y)
    assert list(model.part_classes_) == [0, 1, 1, 2, 2]
    by_part = model.estimator_.predict_proba(X)
    assert_allclose(
        model.predict_proba(form(X)), np.add.reduceat(by_part, [0, 1, 3], axis=1), atol=1e-14
    )


def test_clustered_with_one_part_is_its_estimator():
    X, y = counts(90, 5, 3)
    expected = MultinomialNB().fit(X, y).predict_log_proba(X)
    assert_allclose(ClusteredNB(n_clusters=1).fit(X, y).predict_log_proba(X), expected)
    assert len(ClusteredNB(n_clusters=64, random_state=0).fit(X, y).part_classes_) == 9
    assert len(ClusteredNB().fit(np.ones((90, 2)), y).part_classes_) == 3
    X[70, 2] = np.nan
    with pytest.raises(ValueError, match="row 70, column 2"):
        ClusteredNB().fit(X, y)
    with pytest.raises(ValueError, match="fixed priors"):
        ClusteredNB(GaussianNB(priors=[0.5, 0.5])).fit(X, y)


def five_copies(n_rows, seed, share=0.1):
    random = np.random.default_rng(seed)
    y = random.random(n_rows) < share
    return np.tile((random.normal(size=n_rows) + y)[:, None], 5), y


@pytest.mark.parametrize("name", [*BAYES, "MixedNB"])
def test_calibrated_probabilities_average_the_class_share(backend, name):
    (X, y), (X_test, y_test) = five_copies(4000, 0), five_copies(4000, 1)
    if name not in ("GaussianNB", "MixedNB"):
        X, X_test = (np.c_[rows > 0.5, rows <= 0.5] for rows in (X, X_test))
    model = getattr(tallymeans, name)(calibrate=True).fit(X, y)
    probabilities = model.predict_proba(X_test)
    assert probabilities[:, 1].mean() == pytest.approx(0.1, abs=0.01)
    assert log_loss(y_test, probabilities) < log_loss(y_test, np.full(4000, y_test.mean())) - 0.015
    assert_array_equal(model.predict(X_test), probabilities.argmax(axis=1))
    assert_array_equal(model.explain(X_test).label, model.predict(X_test))


def test_calibration_keeps_to_fixed_priors():
    model = GaussianNB(priors=[0.5, 0.5], calibrate=True).fit(*five_copies(4000, 0))
    found = model.predict_proba(five_copies(4000, 1, share=0.5)[0])
    assert found[:, 1].mean() == pytest.approx(0.5, abs=0.02)


def test_one_hopeless_row_does_not_flatten_the_rest():
    X, y = five_copies(2000, 0)
    clean = GaussianNB(calibrate=True).fit(X, y).temperature_
    # A column in which the class's other rows are nearly constant.
    odd = np.where(y, np.linspace(0, 1, 2000), 0.5 + 1e-3 * np.cos(np.arange(2000)))
    tame = GaussianNB(calibrate=True).fit(np.c_[X, odd], y).temperature_
    odd[np.flatnonzero(~y)[0]] = 0.9
    assert GaussianNB(calibrate=True).fit(np.c_[X, odd], y).temperature_ < 2 * max(clean, tame)


def test_a_sample_calibrates_a_rare_class(monkeypatch):
    monkeypatch.setattr(calibration, "_ENOUGH_SCORES", 4000)
    X, y = five_copies(200_000, 0, share=0.001)
    found = GaussianNB(calibrate=True).fit(X, y).predict_proba(X)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_class_that_comes_after_calibration_can_be_predicted():
    X, y = five_copies(500, 0)
    model = GaussianNB(calibrate=True).partial_fit(X, y, classes=[0, 1, 2])
    assert model.partial_fit(X + 20, np.full(500, 2)).predict(X[:1] + 20) == 2


def test_calibration_has_a_memory_cap_however_many_classes():
    random, y = np.random.default_rng(0), np.arange(60_000) % 20_000
    X = 3 * random.normal(size=(20_000, 4))[y] + random.normal(size=(60_000, 4))
    assert memory_growth(lambda: GaussianNB(calibrate=True).fit(X, y)) < 256 * 10**6


def test_the_fitter_finds_the_least_loss_of_several_terms(backend):
    random = np.random.default_rng(0)
    terms, weights = random.normal(size=(3, 3000, 4)), random.uniform(0.5, 2, 3000)
    noisy = np.tensordot([2, 0.5, -1], terms, 1) + np.eye(4)[0] + random.gumbel(size=(3000, 4))
    labels = noisy.argmax(axis=1).astype(np.int32)

    def loss(point):
        logs = log_softmax(np.tensordot(point[:3], terms, 1) + point[3:], axis=1)
        return point @ point / 2 - weights @ logs[np.arange(3000), labels]

    expected = minimize(
        loss, np.zeros(7), bounds=[*[(0, None)] * 3, *[(None, None)] * 4], tol=1e-14
    ).x
    relative = terms - terms[:, np.arange(3000), labels, None]
    rivals = relative[:, np.arange(4) != labels[:, None]].reshape(3, 3000, 3).swapaxes(1, 2)
    rivals, own, row_weights = map(weighting.padded, (rivals.astype("f4"), labels, weights))
    problem = weighting.Problem(rivals, np.zeros(4), own, row_weights, np.ones(4, bool))
    found = weighting.fit_weights(problem, weighting.FittedWeights(np.zeros(3), np.zeros(4)))
    assert_allclose(found.weights, expected[:3], atol=1e-3)
    assert_allclose(np.diff(found.biases), np.diff(expected[3:]), atol=1e-3)
    assert found.weights[2] == 0


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
@pytest.mark.parametrize("seed", range(3))
def test_auto_does_not_switch_a_rare_class_off(kind, seed):
    random = np.random.default_rng(seed)
    y, usual = random.random(6000) < 0.02, random.dirichlet(np.ones(200))
    rare = usual * np.exp(0.5 * random.normal(size=200))
    X = random.multinomial(20, np.where(y[:, None], rare / rare.sum(), usual))
    predicted = kind(alpha="auto").fit(X[:3000], y[:3000]).predict(X[3000:])
    assert (predicted & y[3000:]).any()


@pytest.mark.parametrize("kind", [MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB])
def test_no_piece_rebuilds_the_tables(monkeypatch, kind):
    """Ten times the pieces take hardly more logarithms."""
    (X, y), sizes, log = counts(200, 300, 50), [], np.log
    X = sparse.csr_array(X * (np.random.default_rng(0).random(X.shape) < 0.02))
    monkeypatch.setattr(np, "log", lambda x, **out: sizes.append(np.size(x)) or log(x, **out))
    totals = []
    for n_scores in 60 * 100, 60 * 10:
        monkeypatch.setattr(tuning, "_SCORES_AT_A_TIME", n_scores)
        sizes.clear()
        kind(alpha="auto").fit(X, y)
        totals.append(sum(sizes))
    assert totals[1] < 1.05 * totals[0]
