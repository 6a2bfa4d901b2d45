"""Left-out scores of the Gaussian model. The smoothing is that of the full model."""

from collections.abc import Callable

import numpy as np

from tallymeans._base.moments import MomentTally
from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Floats, Labels
from tallymeans.bayes.left_out.cells import less, map_dense, units_of


def gaussian(
    score_all: Callable[[Floats], Floats],
    tally: MomentTally,
    smooth: Callable[[Floats, Floats], Floats],
) -> Callable[[LabelledRows], Floats]:
    """`score_all` is the full model's; `smooth` gives variances from scatters and weights."""
    column_mean, column_variance = tally.column_moments()
    column_weight = tally.weight.sum(axis=0)
    column_scatter = column_variance * column_weight

    def score_block(values: Floats, labels: Labels, unit: Floats) -> Floats:
        # Where the other rows are all equal, a column gives no evidence.
        rest = _without(values - column_mean, column_scatter, column_weight, unit)
        values[~(rest[1] > 0)] = np.nan
        gaps = (values - tally.anchor[labels]) - tally.offset[labels]
        gaps, scatter, weight = _without(gaps, tally.scatter[labels], tally.weight[labels], unit)
        gaps, variance = np.where(weight > 0, gaps, values - column_mean), smooth(scatter, weight)
        own = -0.5 * np.nansum(gaps**2 / variance + np.log(2 * np.pi * variance), axis=1)
        scores = score_all(values)
        scores[np.arange(len(labels)), labels] = own
        return scores

    def score(labelled: LabelledRows) -> Floats:
        scores, units = np.empty((labelled.rows.n_rows, len(tally.weight))), units_of(labelled)

        def fill(values: Floats, span: slice) -> None:
            scores[span] = score_block(values, labelled.labels[span], units[span, None])

        map_dense(labelled, fill)
        return scores

    return score


def _without(gaps: Floats, scatter: Floats, weight: Floats, unit: Floats) -> tuple[Floats, ...]:
    """A value's gap from the mean, the scatter and the weight, once it is taken off."""
    left = less(weight, unit)
    stretch = weight / left
    return gaps * stretch, less(scatter, unit * stretch * gaps**2), left
