"""Floats by rank, so that a cell of a histogram can be a run of floats that share their first bits.

With a shift of s, cell c holds the floats whose rank, over 2^s and rounded up, is c.
"""

import numpy as np

from tallymeans._kernels.arrays import Floats, Positions

#: Cuts whose entropies differ by less than this share are tied, and the first is taken.
TIE = 1e-9
_MAGNITUDE = 2**63 - 1
_LARGEST = np.finfo(np.float64).max


def cells_of(values: Floats, shift: int) -> Positions:
    bits = values.view(np.int64)
    return -(np.where(bits < 0, bits & _MAGNITUDE, -bits) >> shift)


def floats_at(ranks: Positions) -> Floats:
    return np.copysign(np.fmin(np.abs(ranks).view(np.float64), _LARGEST), ranks)
