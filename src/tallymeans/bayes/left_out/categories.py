"""Left-out scores of the categorical model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Floats, Positions
from tallymeans.bayes.left_out.cells import less, map_dense, units_of
from tallymeans.bayes.likelihood import LeftOutScorer


def categorical(
    scorers: Sequence[Callable[[Floats], Floats]],
    counts: Floats,
    starts: Positions,
    alphas: Sequence[float],
) -> LeftOutScorer:
    """`scorers` are the full model's at each alpha, for a dense array of codes."""
    totals, n_levels = counts.sum(axis=0), np.diff(starts)
    sizes = np.add.reduceat(counts, starts[:-1], axis=1)

    def score(labelled: LabelledRows) -> Iterator[Floats]:
        scores = np.empty((len(alphas), labelled.rows.n_rows, len(counts)))
        units = units_of(labelled)

        def score_block(codes: Floats, span: slice) -> None:
            labels, unit = labelled.labels[span], units[span, None]
            levels = starts[:-1] + np.fmax(codes, 0).astype(np.int64)
            is_skipped = np.isnan(codes) | (less(totals[levels], unit) == 0)
            own, size = less(counts[labels[:, None], levels], unit), less(sizes[labels], unit)
            codes[is_skipped] = np.nan
            for table, score_all, alpha in zip(scores[:, span], scorers, alphas, strict=True):
                fractions = np.where(is_skipped, 1, (own + alpha) / (size + alpha * n_levels))
                table[:] = score_all(codes)
                table[np.arange(len(labels)), labels] = np.log(fractions).sum(axis=1)

        map_dense(labelled, score_block)
        return iter(scores)

    return score
