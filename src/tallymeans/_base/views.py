"""A public list of tables that are views of one, so that a call need not join them again.

A change in place reaches the one table. If an entry is replaced, the tables are joined after all.
"""

import operator
from collections.abc import Sequence
from weakref import finalize

import numpy as np

from tallymeans._kernels.arrays import Floats, Positions

#: By the id of each list's first view: the later views, the one table, and where each starts.
_JOINED: dict[int, tuple[list[Floats], Floats, Positions]] = {}


def views_of(joined: Floats, starts: Positions) -> list[Floats]:
    """Runs of the table's columns."""
    views = [
        joined[:, span]
        for span in map(slice, starts[:-1].tolist(), starts[1:].tolist(), strict=True)
    ]
    _JOINED[id(views[0])] = views[1:], joined, starts
    finalize(views[0], _JOINED.pop, id(views[0]))
    return views


def side_by_side(tables: Sequence[Floats]) -> tuple[Floats, Positions]:
    """The one table, and where each starts in it."""
    if len(tables) and (known := _JOINED.get(id(tables[0]))):
        later, joined, starts = known
        if len(tables) == 1 + len(later) and all(map(operator.is_, later, tables[1:], strict=True)):
            return joined, starts
    starts = np.cumsum([0, *(len(table[0]) for table in tables)], dtype=np.int64)
    return np.concatenate(tables, axis=1, dtype=np.float64), starts
