"""Left-out scores of the categorical model."""

from collections.abc import Callable

import numpy as np

from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Floats, Positions
from tallymeans.bayes.left_out.cells import less, map_dense, units_of


def categorical(
    labelled: LabelledRows,
    score: Callable[[Floats], Floats],
    counts: Floats,
    starts: Positions,
    alpha: float,
) -> Floats:
    """`score` is the full model's, for a dense array of codes."""
    scores, units = np.empty((labelled.rows.n_rows, len(counts))), units_of(labelled)
    totals = counts.sum(axis=0)
    sizes, smoothing = np.add.reduceat(counts, starts[:-1], axis=1), alpha * np.diff(starts)

    def score_block(codes: Floats, span: slice) -> None:
        labels, unit = labelled.labels[span], units[span, None]
        levels = starts[:-1] + np.fmax(codes, 0).astype(np.int64)
        is_skipped = np.isnan(codes) | (less(totals[levels], unit) == 0)
        shares = less(counts[labels[:, None], levels], unit) + alpha
        shares /= less(sizes[labels], unit) + smoothing
        shares[is_skipped], codes[is_skipped] = 1, np.nan
        scores[span] = score(codes)
        scores[np.arange(span.start, span.stop), labels] = np.log(shares).sum(axis=1)

    map_dense(labelled, score_block)
    return scores
