"""Work on a model's own tables. Large ones go in steps, for threads and for Ctrl-C."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array

_STEP_BYTES = 2**21


def cut(span: range, size: int) -> list[slice]:
    return [slice(start, min(start + size, span.stop)) for start in span[::size]]


def as_contiguous(array: Array) -> Array:
    """The array in C order and aligned, which one that came over a network may not be."""
    return array if (flags := array.flags).c_contiguous and flags.aligned else array.copy()


def in_steps[Result](table: Array, task: Callable[[slice], Result], axis: int = 0) -> list[Result]:
    """Work through a model's table along an axis, on threads. Ctrl-C is seen between the steps."""
    length = table.shape[axis]
    if table.nbytes <= _STEP_BYTES:
        return [task(slice(0, length))]
    return run_all(task, cut(range(length), max(1, _STEP_BYTES * length // table.nbytes)))


def by_columns(function: Callable[..., tuple[Array, ...]], *tables: Array) -> tuple[Array, ...]:
    """Call a function that treats each column alone, in steps. Columns are every table's last axis.

    A table of a single column stands for all of them.
    """
    largest = max(tables, key=np.size)
    # A step should read whole cache lines.
    step_bytes = min(_STEP_BYTES, max(_STEP_BYTES // 32, 64 * largest.nbytes // largest.shape[-1]))
    return _along(-1, step_bytes, function, tables)


def by_cells(function: Callable[..., tuple[Array, ...]], *tables: Array) -> tuple[Array, ...]:
    """As `by_columns`, for a function that treats each cell of two-dimensional tables alone."""
    if max(tables, key=np.size)[0].nbytes > _STEP_BYTES // 32:
        return by_columns(function, *tables)
    return _along(0, _STEP_BYTES // 32, function, tables)


def _along(
    axis: int, step_bytes: int, function: Callable[..., tuple[Array, ...]], tables: Sequence[Array]
) -> tuple[Array, ...]:
    """Steps are short, so that NumPy's temporaries stay in cache."""
    largest = max(tables, key=np.size)
    if largest.nbytes <= min(_STEP_BYTES, 4 * step_bytes):
        return function(*tables)
    length = largest.shape[axis]

    def part_of(table: Array, span: slice) -> Array:
        return table[span] if axis == 0 else table[..., span]

    def of(span: slice) -> tuple[Array, ...]:
        return function(*(t if t.shape[axis] == 1 else part_of(t, span) for t in tables))

    results = tuple(
        np.empty((length, *r.shape[1:]) if axis == 0 else (*r.shape[:-1], length), r.dtype)
        for r in of(slice(1))
    )

    def fill(span: slice) -> None:
        for result, part in zip(results, of(span), strict=True):
            part_of(result, span)[:] = part

    run_all(fill, cut(range(length), max(1, step_bytes * length // largest.nbytes)))
    return results


def copy_into(target: Array, source: Array) -> None:
    """For two tables of one shape, in any orders."""
    if target.shape[0] < target.shape[1]:
        target, source = target.T, source.T
    in_steps(target, lambda span: np.copyto(target[span], source[span], "same_kind"))


def copied(table: Array, dtype: Any = None, order: Literal["C", "K"] = "K") -> Array:
    copy_into(target := np.empty_like(table, dtype, order), table)
    return target
