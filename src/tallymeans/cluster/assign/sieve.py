"""One pass against many wide centres, in which a filter in 8 bits settles most rows."""

import math
from typing import Any

import numpy as np

from tallymeans._engine.blocks import even_spans, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.search import FRAME_ROWS, SCAN_LANES, frame_of

_TRIAL_ROWS = 64
_HELD_ROWS = 32  # the kernel scans this many together
_BLOCK_BYTES = 2**18  # of rows in bytes, with their candidates
#: Beyond them the deciding distance could underflow or overflow, which the sieve does not follow.
_SCALES = 2.0**-200, 2.0**200


def is_worth_sifting(n_rows: int, k: int, d: int) -> bool:
    """What a row saves on each centre must repay rounding it, and measuring a few in full."""
    return n_rows >= 8 * _TRIAL_ROWS and k * (d - 32) >= 300 * (d + 100)


@np.errstate(all="ignore")
def sift(rows: Rows, centres: Floats) -> Labels | None:
    """Each row's nearest centre, or -1. None if that would leave many in doubt."""
    k, d = centres.shape
    origin, scale = frame_of(centres[:: math.ceil(k / FRAME_ROWS)])
    if not _SCALES[0] < scale < _SCALES[1]:
        return None
    sieve: Any = kernels.sieve.Sieve(centres, origin, scale)
    cost = 2 * d + k * (d + 50) / 200
    if not all(run_all(sieve.pack, even_spans(k, 50 + d, SCAN_LANES))):
        return None

    def labels_of(some: Rows) -> Labels:
        labels = np.empty(some.n_rows, np.int32)
        map_blocks(
            some,
            lambda block, span: sieve.assign(block, labels[span]),
            cost,
            most_rows=_BLOCK_BYTES // (d + 512),
            unit=_HELD_ROWS,
        )
        return labels

    tried = rows.take(np.linspace(0, rows.n_rows - 1, _TRIAL_ROWS, dtype=np.intp))
    return labels_of(rows) if np.mean(labels_of(tried) < 0) < 0.2 else None
