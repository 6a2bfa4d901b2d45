"""Weights on left-out terms, and class biases, by least log loss.

    score[row, c] = offsets[c] + biases[c] + sum over t of weights[t] * term t's evidence for c

No weight is negative. The loss is the weighted sum of the rows' log losses, plus half the squared
distance of the weights and biases from their usual values. Calibration is the case of one term.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from tallymeans._engine.config import kernels
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.weighted import ROW_UNIT, rivals_of

_TERMS_AT_A_TIME = 2**17
_MOST_STEPS = 200
_STANDARD_ERRORS = 0.01  # how near the least loss is near enough
_NEVER = -1e30


class Problem(NamedTuple):
    """Its rows are `padded`. Terms hold each rival class's evidence less that of the row's own."""

    terms: Array  # (terms, classes - 1, rows), finite float32
    offsets: Floats  # (classes,); minus infinity rules a class out
    labels: Labels
    row_weights: Floats
    has_bias: Array  # (classes,): the other classes' biases stay at 0
    usual_weights: Any = 0.0


class FittedWeights(NamedTuple):
    weights: Floats
    biases: Floats
    loss: float = np.inf


def padded(values: Array) -> Array:
    """With zeros at the end of its last axis, up to whole vectors."""
    n = values.shape[-1]
    out = np.zeros((*values.shape[:-1], math.ceil(n / ROW_UNIT) * ROW_UNIT), values.dtype)
    out[..., :n] = values
    return out


def fit_weights(
    problem: Problem, start: FittedWeights, least_weight: float = 0.0, least_gain: float = 1e-13
) -> FittedWeights:
    """Terms should be scaled so that a weight of about 1 is plausible.

    The starting weights should be small, since a row that is scored as hopeless no longer pulls.
    It ends when a step gains less than `least_gain`, as a share of the loss.
    """
    n_terms = len(problem.terms)
    start = start._replace(weights=np.maximum(start.weights, least_weight))
    # With about unit curvature in every direction, a few steps are enough.
    scales = (1 + _curvatures(problem, rival_probabilities(problem, start))) ** -0.5
    reach = np.where(problem.has_bias, np.inf, 0)
    lowest = np.concatenate([np.full(n_terms, least_weight), -reach])
    highest = np.concatenate([np.full(n_terms, np.inf), reach])
    usual = np.concatenate([np.broadcast_to(problem.usual_weights, n_terms), np.zeros(len(reach))])

    def loss(scaled: Floats) -> tuple[float, Floats]:
        value, gradient = _log_loss(problem, point := scaled * scales)
        return value + ((point - usual) ** 2).sum() / 2, (gradient + point - usual) * scales

    found = minimize(
        loss,
        np.concatenate(start[:2]) / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest / scales, highest / scales),
        options={"maxiter": _MOST_STEPS, "ftol": least_gain, "gtol": _STANDARD_ERRORS},
    )
    point = found.x * scales
    return FittedWeights(point[:n_terms], point[n_terms:], float(found.fun))


def rival_probabilities(problem: Problem, weighting: FittedWeights) -> Array:
    rivals = np.empty(problem.terms.shape[1:], np.float32)
    _log_loss(problem, np.concatenate(weighting[:2]), rivals)
    return rivals


def _log_loss(problem: Problem, point: Floats, rivals: Array | None = None) -> tuple[float, Floats]:
    """The loss and its gradient, at these weights and biases."""
    terms, offsets, labels, row_weights, *_ = problem
    (n_terms, n_rivals, n_rows), weights = terms.shape, point[: len(terms)]
    offsets = np.maximum(offsets + point[n_terms:], _NEVER)
    size = _TERMS_AT_A_TIME // ((n_terms + 8) * n_rivals)
    spans = cut(range(n_rows), max(1, size // ROW_UNIT) * ROW_UNIT)
    gradients = np.zeros((len(spans), len(point)))

    def task(number: int) -> float:
        return kernels.loss.log_loss(
            terms, weights, offsets, labels, row_weights, spans[number], gradients[number], rivals
        )

    return sum(run_all(task, range(len(spans)))), gradients.sum(axis=0)


def _curvatures(problem: Problem, rivals: Array) -> Floats:
    """The diagonal of the log loss's Hessian."""
    terms, offsets, labels, row_weights, *_ = problem
    of_weights = [kernels.loss.derivatives(term, rivals, row_weights)[1] for term in terms]
    own = np.clip(1 - rivals.sum(axis=0), 0, 1)
    of_biases = np.bincount(labels, row_weights * own * (1 - own), k := len(offsets))
    for span in cut(range(len(labels)), max(1, _TERMS_AT_A_TIME // k)):
        variances = rivals[:, span] * (1 - rivals[:, span]) * row_weights[span]
        of_biases += np.bincount(rivals_of(labels[span], k).ravel(), variances.ravel(), k)
    return np.concatenate([of_weights, of_biases])
