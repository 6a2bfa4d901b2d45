"""What kind each column of a table is, and the signs that one only names its rows."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tallymeans._data.table.bins import Interval, parse_bins
from tallymeans._data.table.columns import Column
from tallymeans._kernels.arrays import Array

_LEAST_ROWS = 20  # with fewer, distinct values are no sign of an id
_NEAR_UNIQUE = 0.8  # the share of the rows whose value no other row has
_COUNTER_GAPS = 20  # a row counter's range, over its rows: it may have been sampled


class ColumnKind(NamedTuple):
    """How a column is modelled, and why. Dates are read as seconds from 1970."""

    kind: str
    why: str
    bins: tuple[Interval, ...] = ()
    is_dates: bool = False

    def __repr__(self) -> str:
        return f"<{self.describe()}: {self.why}>"

    def describe(self) -> str:
        return " ".join([self.kind + " dates" * self.is_dates, *map(str, self.bins)])

    def plain(self) -> dict[str, list[Any]]:
        """As it is stored."""
        return {"column": [self.kind, self.why, list(map(str, self.bins)), self.is_dates]}

    @staticmethod
    def from_plain(plain: dict[str, list[Any]]) -> "ColumnKind":
        kind, why, intervals, is_dates = plain["column"]
        bins = parse_bins(intervals, kind) if intervals else ()
        return ColumnKind(kind, str(why), bins, bool(is_dates))


Schema: TypeAlias = dict[Hashable, ColumnKind]


def is_near_unique(column: Column) -> bool:
    categories, codes = column.categories()
    is_present = np.array([category is not None for category in categories])
    counts = np.bincount(codes[is_present[codes]])
    return bool(counts.sum() >= _LEAST_ROWS and np.sum(counts == 1) > _NEAR_UNIQUE * counts.sum())


def is_row_counter(sampled: Column, whole: Callable[[], Column], n_rows: int) -> bool:
    """Whole numbers, none repeated, too close together for that to be chance."""
    values = sampled.numbers(False)
    if not (_are_distinct_wholes(values) and len(values) >= _LEAST_ROWS):
        return False
    values = whole().numbers(False)
    n, span = len(values), float(values.max()) - float(values.min()) + 1
    # Among n draws from this span, about n * n / (2 * span) pairs would be equal.
    is_telling = n * n / (2 * span) > 7 or (n < n_rows <= span)
    return span <= _COUNTER_GAPS * n_rows and is_telling and _are_distinct_wholes(values)


def _are_distinct_wholes(values: Array) -> bool:
    return bool((values == np.trunc(values)).all() and np.diff(np.sort(values)).all())
