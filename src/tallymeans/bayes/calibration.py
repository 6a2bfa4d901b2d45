"""Honest probabilities: a temperature, and a bias for each class, fitted to left-out scores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.weighted import rivals_of
from tallymeans.bayes.families.family import LeaveOneOut
from tallymeans.bayes.tuning import counted_rows, piece_size
from tallymeans.bayes.weighting import FittedWeights, Problem, fit_weights, padded

_ENOUGH_SCORES = 2**20
_MOST_SCORES = 2**23
_ROWS_AT_A_TIME = 2**18
_LEAST_ROWS = 2000
_LEAST_ROWS_A_BIAS = 10  # of a class that is only sampled
_TYPICAL_LOG_ODDS = 4.0  # between a row's class and its best rival, at a weight of 1
_FARTHEST = 1e6  # in those units: a class this far behind has no chance at any weight


class Calibration(NamedTuple):
    """Joint log-likelihoods are divided by ``temperature * (1 + length) ** power``, then biased."""

    temperature: float
    power: float
    biases: Floats


def calibrate(
    labelled: LabelledRows[Any],
    score: LeaveOneOut,
    lengths_of: Callable[[LabelledRows[Any]], Floats] | None,
    log_prior: Floats,
    fixed_prior: Floats | None,
) -> Calibration:
    """`score` gives left-out joint log-likelihoods, of which `log_prior` is a part.

    The probabilities will be right for rows that come as `fixed_prior` says, if there is one.
    """
    k = labelled.n_labels
    chosen, row_weights, is_well_sampled = _sample(labelled)
    scores, log_lengths = np.empty((len(chosen), k)), np.zeros(len(chosen))
    for span in cut(range(len(chosen)), piece_size(labelled, 1)):
        piece = labelled.take(chosen[span])
        scores[span] = next(score(piece))
        if lengths_of is not None:
            log_lengths[span] = np.log1p(lengths_of(piece))
    labels = labelled.labels[chosen]
    class_weights = np.bincount(labelled.labels, labelled.weights, k)
    fractions = class_weights / class_weights.sum()
    if fixed_prior is not None:
        target = fixed_prior * (fractions > 0)
        row_weights *= np.nan_to_num(target / target.sum() / fractions)[labels]
        fractions = target / target.sum()
    # Nothing helps a row whose own class is impossible without it.
    own = scores[np.arange(len(chosen)), labels]
    row_weights[~np.isfinite(own)] = 0
    if not (row_weights.any() and np.count_nonzero(fractions > 0) > 1):
        return Calibration(1.0, 0.0, np.zeros(k))
    scores -= np.nan_to_num(own, neginf=0)[:, None]
    scores[:, fractions == 0] = -np.inf
    has_bias = is_well_sampled & (np.bincount(labels, row_weights, k) > 0)
    is_rival = np.arange(k) != labels[:, None]
    scores = scores[is_rival].reshape(len(chosen), k - 1)
    problem = Problem(scores, np.log(fractions), labels, row_weights, has_bias)
    return _least_loss(problem, log_lengths, np.where(fractions > 0, log_prior, 0))


def _least_loss(joint: Problem, log_lengths: Floats, log_prior: Floats) -> Calibration:
    """The joint terms are (rows, rivals), and not yet padded.

    The fitter sees the scores without their prior, so a bias of 0 leaves the prior whole.
    """
    row_weights, is_possible = joint.row_weights, joint.offsets > -np.inf
    unit = _typical_margin(joint.terms, row_weights) / _TYPICAL_LOG_ODDS
    scores = np.nan_to_num(joint.terms, copy=False)
    np.clip(scores, -_FARTHEST * unit, _FARTHEST * unit, out=scores)
    scores /= unit
    scores, labels = padded(scores.T.astype(np.float32)), padded(joint.labels)
    priors = (log_prior / unit).astype(np.float32)
    priors = priors[rivals_of(labels, len(priors))] - priors[labels]
    mean_log_length = np.average(log_lengths, weights=row_weights)
    problem = joint._replace(
        terms=np.empty_like(scores[None]), labels=labels, row_weights=padded(row_weights)
    )
    # A weight below the sampling error is still a weight, which keeps the temperature finite.
    least_weight = 0.1 / np.sqrt(max(1.0, row_weights.sum()))
    tried: dict[float, FittedWeights] = {}

    def loss_at(power: float) -> float:
        factors = padded(np.exp(-power * (log_lengths - mean_log_length)).astype(np.float32))
        np.multiply(scores, factors, out=problem.terms[0])
        problem.terms[0] -= priors
        cold = FittedWeights(np.array([1 / _TYPICAL_LOG_ODDS]), np.zeros(len(log_prior)))
        start = min([cold, *tried.values()], key=lambda solution: solution.loss)
        tried[power] = fit_weights(problem, start, least_weight)
        return tried[power].loss

    loss_at(0.0)
    if np.ptp(log_lengths[row_weights > 0]) > 0:
        minimize_scalar(loss_at, bounds=(0, 1), options={"xatol": 0.02})
    power = min(tried, key=lambda power: tried[power].loss)
    inv_temperature = tried[power].weights[0] / unit
    biases = (joint.offsets + tried[power].biases - inv_temperature * log_prior)[is_possible]
    # A class that has had no rows yet gets the usual bias.
    centred = np.zeros(len(log_prior))
    centred[is_possible] = biases - np.average(biases, weights=np.exp(joint.offsets[is_possible]))
    return Calibration(
        float(np.exp(-power * mean_log_length) / inv_temperature), float(power), centred
    )


def _typical_margin(rival_scores: Floats, row_weights: Floats) -> float:
    """The median distance between a row's own score, which is 0, and its best rival's."""
    margins = np.abs(rival_scores.max(axis=1))
    counted = (row_weights > 0) & (margins > 1e-9) & np.isfinite(margins)
    if not counted.any():
        return _TYPICAL_LOG_ODDS
    weights = row_weights[counted]
    return float(np.quantile(margins[counted], 0.5, weights=weights, method="inverted_cdf"))


def _sample(labelled: LabelledRows[Any]) -> tuple[Array, Floats, Array]:
    """Rows whose scores fit in memory, their weights, and the classes that they represent well.

    Half are drawn evenly from the rows and half evenly from the classes, so that rare ones are in.
    """
    k, labels = labelled.n_labels, labelled.labels
    size = max(
        1, min(max(_LEAST_ROWS, 2 * _LEAST_ROWS_A_BIAS * k, _ENOUGH_SCORES // k), _MOST_SCORES // k)
    )
    sizes: Any = sum(
        np.bincount(labels[rows], minlength=k) for rows in counted_rows(labelled, _ROWS_AT_A_TIME)
    )
    chances = np.minimum(size / 2 * (1 / sizes.sum() + 1 / np.count_nonzero(sizes) / sizes), 1)
    if sizes.sum() <= size:
        chances[:] = 1
    random = np.random.default_rng(0)
    chosen = np.concatenate(
        [
            rows[random.random(len(rows)) < chances[labels[rows]]]
            for rows in counted_rows(labelled, _ROWS_AT_A_TIME)
        ]
    )
    drawn = np.bincount(labels[chosen], minlength=k)
    is_well_sampled = (drawn == sizes) | (drawn >= _LEAST_ROWS_A_BIAS)
    stands_for = np.where(is_well_sampled, sizes / drawn, 1 / chances)[labels[chosen]]
    weights = stands_for * len(chosen) / stands_for.sum()
    if labelled.weights is not None:
        # Weights that average less than 1 are shares of the rows, and not fewer rows.
        weights *= labelled.weights[chosen] / min(1, labelled.weights.sum() / sizes.sum())
    return chosen, weights, is_well_sampled
