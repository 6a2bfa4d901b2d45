"""Many centres behind a filter in 8 bits, which leaves each row a few of them to measure."""

import math
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import even_spans, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.search import FRAME_ROWS, SCAN_LANES, frame_of

#: Fewer rows do not repay making a sieve for them alone, nor trying it first.
MANY_ROWS = 512

_TRIAL_ROWS = 64
_HELD_ROWS = 32  # the kernel scans this many together
#: Beyond them the deciding distance could underflow or overflow, which the sieve does not follow.
_SCALES = 2.0**-200, 2.0**200


def is_worth_sifting(k: int, d: int) -> bool:
    """For labels: what a row saves on each centre must repay rounding it, and measuring a few."""
    return k * (d - 32) >= 300 * (d + 100)


class Sieve:
    @np.errstate(all="ignore")
    def __init__(self, centres: Floats) -> None:
        (k, d), self._n_centres = centres.shape, len(centres)
        origin, scale = frame_of(centres[:: math.ceil(k / FRAME_ROWS)])
        self._kernel, self._cost = kernels.sieve.Sieve(centres, origin, scale), k * (d + 50) / 200
        self._is_usable = _SCALES[0] < scale < _SCALES[1] and all(
            run_all(self._kernel.pack, even_spans(k, 50 + d, SCAN_LANES))
        )

    def rank(
        self, rows: Rows, indices: Labels, sq_distances: Floats | None, most_measured: float
    ) -> bool:
        """Write each row's nearest centres, unless a trial must measure over this share of them."""
        if not self._is_usable:
            return False
        if rows.n_rows >= MANY_ROWS:
            tried = rows.take(np.linspace(0, rows.n_rows - 1, _TRIAL_ROWS, dtype=np.intp))
            n_measured = self._rank(tried, indices[:_TRIAL_ROWS], None)
            if n_measured > most_measured * self._n_centres * _TRIAL_ROWS:
                return False
        self._rank(rows, indices, sq_distances)
        return True

    def _rank(self, rows: Rows, indices: Labels, sq_distances: Floats | None) -> int:
        def task(block: Any, span: slice) -> int:
            found = None if sq_distances is None else sq_distances[span]
            require((n_measured := self._kernel.nearest(block, indices[span], found)) is not None)
            return n_measured or 0

        cost = self._cost + (rows.n_columns + 50) * (2 + indices.shape[1])
        return sum(map_blocks(rows, task, cost, unit=_HELD_ROWS))
