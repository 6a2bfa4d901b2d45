"""Copying chosen rows out of separate columns, or out of CSR."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.blocks import Dense


def take_rows(source: Dense, positions: Positions, out: Floats) -> None:
    """The rows' values, without their factors."""
    out[:] = source.values[positions]


def take_runs(cells: Array, firsts: Positions, starts: Positions, out: Array) -> None:
    """Fill ``out[starts[i]:starts[i + 1]]`` with the cells from ``firsts[i]`` on."""
    out[:] = cells[np.repeat(firsts - starts[:-1], np.diff(starts)) + np.arange(starts[-1])]
