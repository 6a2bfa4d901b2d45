"""Choosing the smoothing from left-out scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.bayes import less
from tallymeans.bayes.families.family import LeaveOneOut
from tallymeans.bayes.families.leave_one_out import units_of

#: Tried by ``alpha="auto"``, from 1 outward: of equally good values, the first wins.
ALPHA_GRID = (1.0, 0.3, 3.0, 0.1, 10.0, 0.03, 30.0, 0.01, 0.003, 0.001)

_SCORES_AT_A_TIME = 2**19
_CELLS_AT_A_TIME = 2**21
_BYTES_AT_A_TIME = 110 * 10**6


def with_priors(score: LeaveOneOut, class_weights: Floats, fixed: Floats | None) -> LeaveOneOut:
    """Add each row's log priors, up to a constant. A class with no other row is impossible."""

    def log_prior(weights: Floats, classes: Any) -> Floats:
        return np.log(weights if fixed is None else fixed[classes] * (weights > 0))

    of_others = log_prior(class_weights, slice(None))

    def joint(piece: LabelledRows[Any]) -> Iterator[Floats]:
        labels = piece.labels
        own = np.arange(len(labels)), labels
        of_own = log_prior(less(class_weights[labels], units_of(piece)), labels)
        for likelihoods in score(piece):
            scores = likelihoods + of_others
            scores[own] = likelihoods[own] + of_own
            yield scores

    return joint


def piece_size(labelled: LabelledRows[Any], n_alphas: int) -> int:
    most_rows = max(1, _SCORES_AT_A_TIME // (labelled.n_labels + n_alphas))
    return min(most_rows, labelled.rows.rows_per(_CELLS_AT_A_TIME))


def counted_rows(labelled: LabelledRows[Any], size: int) -> Iterator[Array]:
    """The positions of the rows that have weight, at most `size` at a time."""
    for span in cut(range(len(labelled.labels)), size):
        rows = np.arange(span.start, span.stop)
        if len(rows := rows if labelled.weights is None else rows[labelled.weights[span] > 0]):
            yield rows


def choose_alpha(
    labelled: LabelledRows[Any],
    class_weights: Floats,
    bytes_per_alpha: int,
    leave_one_out: Callable[[Sequence[float]], LeaveOneOut],
) -> tuple[float, float]:
    """The alpha whose left-out labels have the best mean F1 score over the classes; its accuracy.

    Accuracy itself would be best served by never naming a rare class.
    """
    # By alpha and class: the weight of the rows given that label, and of those rightly given it.
    named, right = np.zeros((2, len(ALPHA_GRID), labelled.n_labels))
    for some in cut(range(len(ALPHA_GRID)), max(1, _BYTES_AT_A_TIME // max(1, bytes_per_alpha))):
        alphas: Sequence[float] = ALPHA_GRID[some.start : some.stop]
        _count_labels(labelled, leave_one_out(alphas), named[some], right[some])
    seen = class_weights > 0
    f1 = (2 * right[:, seen] / (named + class_weights)[:, seen]).mean(axis=1)
    winner = int(np.argmax(f1 >= f1.max() * (1 - 1e-9)))
    return ALPHA_GRID[winner], float(right[winner].sum() / class_weights.sum())


def _count_labels(
    labelled: LabelledRows[Any], score: LeaveOneOut, named: Floats, right: Floats
) -> None:
    k = labelled.n_labels
    for rows in counted_rows(labelled, piece_size(labelled, len(named))):
        piece = labelled if len(rows) == len(labelled.labels) else labelled.take(rows)
        for number, scores in enumerate(score(piece)):
            best = scores.max(axis=1)
            # Ties go to the first class, as in `predict`, whatever the rounding.
            found = (scores >= (best - 1e-11 * np.abs(best))[:, None]).argmax(axis=1)
            weights = (best > -np.inf) * (1.0 if piece.weights is None else piece.weights)
            named[number] += np.bincount(found, weights, k)
            right[number] += np.bincount(found, weights * (found == piece.labels), k)
