"""Weights on left-out terms, and class biases, by least log loss.

    score[row, c] = offsets[c] + biases[c] + sum over t of weights[t] * terms[t, row, c]

No weight is negative. The loss is the weighted sum of the rows' log losses, plus half the squared
norm of the weights and biases. Calibration is the case of one term.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from tallymeans._engine.config import kernels
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels

#: Added to a row's probability, so that one hopeless row cannot flatten every other's.
_LEAST_PROBABILITY = 1e-9
_TERMS_AT_A_TIME = 2**16
_MOST_STEPS = 200
_STANDARD_ERRORS = 0.01  # how near the least loss is near enough


class Problem(NamedTuple):
    terms: Floats  # (terms, rows, classes), finite
    offsets: Floats  # (classes,); minus infinity rules a class out
    labels: Labels
    row_weights: Floats
    has_bias: Array  # (classes,): the other classes' biases stay at 0


class Weighting(NamedTuple):
    weights: Floats
    biases: Floats
    loss: float = np.inf


def fit_weights(problem: Problem, start: Weighting, least_weight: float = 0.0) -> Weighting:
    """Terms should be scaled so that a weight of about 1 is plausible.

    The starting weights should be small, since a row that is scored as hopeless no longer pulls.
    """
    n_terms = len(problem.terms)
    point = np.r_[np.maximum(start.weights, least_weight), start.biases]
    # With about unit curvature in every direction, a few steps are enough.
    scales = _sums(problem, point, with_curvature=True)[2] ** -0.5
    reach = np.where(problem.has_bias, np.inf, 0)
    lowest = np.r_[np.full(n_terms, least_weight), -reach]
    highest = np.r_[np.full(n_terms, np.inf), reach]

    def loss(scaled: Floats) -> tuple[float, Floats]:
        value, gradient, _ = _sums(problem, scaled * scales)
        return value, gradient * scales

    found = minimize(
        loss,
        point / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest / scales, highest / scales),
        options={"maxiter": _MOST_STEPS, "ftol": 1e-13, "gtol": _STANDARD_ERRORS},
    )
    point = found.x * scales
    return Weighting(point[:n_terms], point[n_terms:], float(found.fun))


def _sums(
    problem: Problem, point: Floats, with_curvature: bool = False
) -> tuple[float, Floats, Floats]:
    """The loss at these weights and biases, its gradient, and if asked its Hessian's diagonal."""
    n_terms, n_rows, k = problem.terms.shape
    weights, offsets = point[:n_terms], problem.offsets + point[n_terms:]

    def add_up(span: slice) -> tuple[float, Floats, Floats | float]:
        terms, row_weights = problem.terms[:, span], problem.row_weights[span]
        own = np.arange(len(row_weights)), problem.labels[span]
        # einsum leaves BLAS asleep, whose threads would go on spinning beside ours.
        fractions = np.einsum("t,tic->ic", weights, terms)
        fractions += offsets
        kernels.decide.normalize(fractions, offsets, False)
        likelihoods = fractions[own] + _LEAST_PROBABILITY
        pulls = row_weights * fractions[own] / likelihoods
        curvature = _curvature(terms, fractions, pulls) if with_curvature else 0.0
        fractions[own] -= 1
        fractions *= pulls[:, None]
        gradient = np.r_[np.einsum("tic,ic->t", terms, fractions), np.einsum("ic->c", fractions)]
        return -(row_weights * np.log(likelihoods)).sum(), gradient, curvature

    parts = run_all(add_up, cut(range(n_rows), max(1, _TERMS_AT_A_TIME // (n_terms * k))))
    loss, gradient, curvature = map(sum, zip(*parts, strict=True))
    return loss + (point**2).sum() / 2, gradient + point, curvature + np.ones_like(point)


def _curvature(terms: Floats, probabilities: Floats, row_weights: Floats) -> Floats:
    deviations = terms - np.einsum("tic,ic->ti", terms, probabilities)[:, :, None]
    weighted = probabilities * row_weights[:, None]
    of_weights = np.einsum("tic,tic,ic->t", deviations, deviations, weighted)
    return np.r_[of_weights, np.einsum("ic,ic->c", weighted, 1 - probabilities)]
