"""Choosing the smoothing and the temperature from left-out scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import minimize

from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.rows import cut
from tallymeans._kernels.arguments import Array, Floats
from tallymeans.bayes.left_out.cells import less, units_of

#: Tried by ``alpha="auto"``, from 1 outward: of equally good values, the first wins.
ALPHA_GRID = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 30.0, 0.01, 0.003, 0.001)

#: Gives some rows' left-out joint log-likelihoods, for each alpha.
LeftOut: TypeAlias = Callable[[LabelledRows, Sequence[Any]], Iterator[Floats]]

_SCORES_AT_A_TIME = 2**19
_CELLS_AT_A_TIME = 2**21
_CALIBRATION_SCORES = 2**20
_LEAST_CALIBRATION_ROWS = 2000
_HOPELESS = 1e4  # a gap in scaled log-likelihood past which no row pulls any harder


def left_out_prior(labelled: LabelledRows, class_weights: Floats, fixed: Floats | None) -> Floats:
    """Each row's log priors, up to a constant. A class with no other row is impossible."""
    taken = units_of(labelled)[:, None] * (labelled.labels[:, None] == np.arange(labelled.n_labels))
    left = less(class_weights, taken)
    return np.log(left if fixed is None else fixed * (left > 0))


def _counted_rows(labelled: LabelledRows) -> Array:
    weights = labelled.weights
    return np.arange(len(labelled.labels)) if weights is None else np.flatnonzero(weights)


def _pieces(labelled: LabelledRows, chosen: Array) -> Iterator[LabelledRows]:
    """Copies of the chosen rows, each large enough to repay making the model's tables."""
    rows, k = labelled.rows, labelled.n_labels
    size = rows.holding(max(_CELLS_AT_A_TIME, k * rows.n_columns))
    size = min(size, max(1, _SCORES_AT_A_TIME // (k + len(ALPHA_GRID))))
    for span in cut(range(len(chosen)), size):
        yield labelled.take(chosen[span])


def choose_alpha(labelled: LabelledRows, left_out: LeftOut) -> tuple[float, float]:
    """The alpha with the best left-out accuracy, and that accuracy."""
    chosen, right = _counted_rows(labelled), np.zeros(len(ALPHA_GRID))
    for piece in _pieces(labelled, chosen):
        for number, scores in enumerate(left_out(piece, ALPHA_GRID)):
            best = scores.max(axis=1, keepdims=True)
            # Ties go to the first class, as in `predict`, whatever the rounding.
            is_right = (scores >= best - 1e-11 * np.abs(best)).argmax(axis=1) == piece.labels
            is_right &= best[:, 0] > -np.inf
            right[number] += (
                is_right.sum() if piece.weights is None else piece.weights[is_right].sum()
            )
    winner = int(np.argmax(right >= right.max() * (1 - 1e-9)))
    total = len(chosen) if labelled.weights is None else labelled.weights.sum()
    return ALPHA_GRID[winner], float(right[winner] / total)


def fit_temperature(
    labelled: LabelledRows, measure: Callable[[LabelledRows], tuple[Floats, Floats]]
) -> tuple[float, float]:
    """The T and p for which scores over T * (1 + length) ** p have the least left-out log loss.

    `measure` gives some rows' left-out joint log-likelihoods, and their lengths.
    """
    chosen = _counted_rows(labelled)
    most = max(_LEAST_CALIBRATION_ROWS, _CALIBRATION_SCORES // labelled.n_labels)
    if len(chosen) > most:
        chosen = np.sort(np.random.default_rng(0).choice(chosen, most, replace=False))
    parts = map(measure, _pieces(labelled, chosen))
    scores, lengths = map(np.concatenate, zip(*parts, strict=True))
    weights = np.ones(len(chosen)) if labelled.weights is None else labelled.weights[chosen]
    own = scores[np.arange(len(chosen)), labelled.labels[chosen]]
    # No temperature helps a row whose own class is impossible without it.
    usable = np.isfinite(own)
    if not usable.any():
        return 1.0, 0.0
    gaps = np.maximum(scores[usable] - own[usable, None], -1e300)
    return _least_loss(gaps, np.log1p(lengths[usable]), weights[usable])


def _least_loss(gaps: Floats, log_lengths: Floats, weights: Floats) -> tuple[float, float]:
    shares, top = weights / weights.sum(), gaps.max(axis=1)
    below_top = np.asfortranarray(gaps - top[:, None])
    # A weak pull toward no change, for rows that are all classified right.
    pull = 1 / max(weights.sum(), len(weights))

    def loss(point: Floats) -> tuple[float, Floats]:
        sharpness = np.exp(-point[0] - point[1] * log_lengths)
        scaled = np.maximum(below_top * sharpness[:, None], -700)
        odds = np.exp(scaled)
        totals, miss = odds.sum(axis=1), top * sharpness
        slopes = -shares * (
            np.einsum("ij,ij->i", odds, scaled) / totals + miss / (1 + miss / _HOPELESS)
        )
        losses = np.log(totals) + _HOPELESS * np.log1p(miss / _HOPELESS)
        value = (shares * losses).sum() + pull * (point**2).sum() / 2
        return value, np.array([slopes.sum(), (slopes * log_lengths).sum()]) + pull * point

    found = minimize(loss, np.zeros(2), jac=True, bounds=[(-40, 40), (0, 1)], tol=1e-12).x
    return float(np.exp(found[0])), float(found[1])
