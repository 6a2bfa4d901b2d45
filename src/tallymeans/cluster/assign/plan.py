"""Choosing the dense search, and its groups of centres, from the shape of the problem."""

import math

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._engine.rows import ConvertedRows, Rows
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.dense import PANEL_SIZE, SearchPlan

_LEAST_BOUNDS_BYTES = 64 * 10**6
_MOST_BOUNDS_BYTES = 256 * 10**6
_MOST_GROUPS = 256
_GROUP_UPKEEP = 30  # for a row, in products of a cell and a centre
_UNBOUNDED_GROUP_SIZE = 256  # a larger group's tags would blur its scores
_RUN_BYTES = 2**18  # a run's rows stay in the second-level cache, with the next run's
_HAMERLY_COLUMNS, _HAMERLY_RUN_ROWS = 128, 1024
_YINYANG_RUN_ROWS = 512  # each has a bound for every group
_FEW_I16_BYTES = 16 * 10**6
_I16_COLUMNS = range(24, 2**14)  # with fewer, products are the lesser cost; more could overflow


def plan_search(centres: Floats, bounded_rows: Rows | None) -> SearchPlan:
    """Plan for one pass over any rows, or for many over `bounded_rows`."""
    k, d = centres.shape
    in_order = np.arange(k, dtype=np.int32)
    n_rows = 0 if bounded_rows is None else bounded_rows.n_rows
    if _suits_hamerly(k, d, is_bounded=n_rows > 0):
        # Neighbours must be a small share of the centres, and finding them compares every pair.
        is_local = k >= 32 and d <= 8 and n_rows >= 300 * k
        return SearchPlan(
            in_order, _whole_panels(k), 1, _HAMERLY_RUN_ROWS, n_rows, True, uses_neighbours=is_local
        )
    may_quantize = kernels.assign.I16_IS_FASTER and d in _I16_COLUMNS
    if bounded_rows is None:
        group_size = max(_UNBOUNDED_GROUP_SIZE, _whole_panels(k / _MOST_GROUPS))
        order, keeps_i16, n_scans = in_order, False, k / PANEL_SIZE
    else:
        row_budget = bytes_for_bounds(bounded_rows) // n_rows
        # This size balances the upkeep of each group's bound against the products that it spares.
        best_size = min(_UNBOUNDED_GROUP_SIZE / 2, math.sqrt(_GROUP_UPKEEP * k / d))
        group_size = _whole_panels(max(best_size, k / min(_MOST_GROUPS, max(1, row_budget // 4))))
        order = near_together(centres, in_order, group_size)
        i16_bytes = 64 * math.ceil(d / 32) + 8
        # They share the bounds' budget. Unless they are few, they must be smaller than the rows.
        is_small = i16_bytes < max(d * bounded_rows.dtype.itemsize, _FEW_I16_BYTES / n_rows)
        has_room = is_small and i16_bytes + 4 * math.ceil(k / group_size) <= row_budget
        keeps_i16 = may_quantize and has_room and not isinstance(bounded_rows, ConvertedRows)
        n_scans = k / PANEL_SIZE / 2  # bounds spare at least half
    uses_i16 = may_quantize and _repays_i16(n_scans, d)
    run_rows = _run_rows(d * (2 if keeps_i16 and uses_i16 else 4))
    n_groups, uses_i16 = math.ceil(k / group_size), uses_i16 or keeps_i16
    return SearchPlan(order, group_size, n_groups, run_rows, n_rows, False, uses_i16, keeps_i16)


def _run_rows(row_bytes: int) -> int:
    return max(64, min(_YINYANG_RUN_ROWS, 2 ** int(math.log2(max(1, _RUN_BYTES / row_bytes)))))


def most_run_rows(k: int, d: int) -> int:
    """The runs of every backend and dtype divide it."""
    if d <= _HAMERLY_COLUMNS:
        return _HAMERLY_RUN_ROWS
    return _run_rows(d * (2 if _repays_i16(k / PANEL_SIZE, d) else 4))


def _repays_i16(n_scans: float, d: int) -> bool:
    """With this many panels to scan, a row repays being quantized in every pass."""
    return n_scans >= 2.5 + 250 / d


def _suits_hamerly(k: int, d: int, is_bounded: bool) -> bool:
    """Hamerly's search costs least a row, but transposes the rows and has weaker bounds."""
    work = k * (d + 4)  # instructions for a vector of rows
    return d <= _HAMERLY_COLUMNS and work <= (450 if is_bounded and d > 24 else 4000)


def bytes_for_bounds(rows: Rows) -> int:
    input_bytes = rows.n_rows * rows.n_columns * rows.dtype.itemsize
    return min(max(_LEAST_BOUNDS_BYTES, input_bytes), _MOST_BOUNDS_BYTES)


def _whole_panels(n_centres: float) -> int:
    return math.ceil(n_centres / kernels.assign.GROUP_UNIT) * kernels.assign.GROUP_UNIT


@np.errstate(all="ignore")
def near_together(centres: Floats, chosen: Labels, group_size: int) -> Labels:
    """Order the chosen centres by halving them with 2-means, always between whole groups."""
    n_groups = math.ceil(len(chosen) / group_size)
    if n_groups == 1:
        return chosen
    middle = n_groups // 2 * group_size
    points = centres[chosen] - centres[chosen].mean(axis=0)
    # einsum leaves BLAS asleep, whose threads would go on spinning beside ours.
    direction = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(3):
        direction = np.einsum("ij,i->j", points, np.sign(np.einsum("ij,j->i", points, direction)))
    for _ in range(2):
        order = np.einsum("ij,j->i", points, direction).argsort()
        direction = -points[order[:middle]].sum(axis=0)
    halves = chosen[order[:middle]], chosen[order[middle:]]
    return np.concatenate([near_together(centres, half, group_size) for half in halves])
