"""A spreadsheet's rows that are not records: units under the header, and totals at the foot."""

import numpy as np

from tallymeans._data.errors import warn
from tallymeans._data.table.columns import Column, ParsedColumn
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import Schema

_LEAST_COLUMNS = 2
_LEAST_ADDENDS = 5
_GLANCE = 64  # rows


def warn_of_margins(table: Table, kinds: Schema) -> None:
    """The table must have been parsed."""
    names = [name for name, kind in kinds.items() if kind.is_numeric and not kind.is_dates]
    columns = [table.columns[name] for name in names]
    if len(columns) < _LEAST_COLUMNS or table.n_rows <= _LEAST_ADDENDS:
        return
    if all(map(_is_only_led_by_text, columns)):
        warn("The first row has text in every column of numbers. If it gives units, remove it.")
    if len(totals := [c.name for c in columns if _ends_in_its_total(c)]) >= _LEAST_COLUMNS:
        warn(f"The last row is the sum of the others in {totals[:5]}. If it is a total, remove it.")


def _is_only_led_by_text(column: Column) -> bool:
    if not (isinstance(column, ParsedColumn) and isinstance(column.cell(0), str)):
        return False
    first, *rest = np.isnan(column.take(slice(_GLANCE)).numbers(False))
    return bool(first and not all(rest))


@np.errstate(all="ignore")
def _ends_in_its_total(column: Column) -> bool:
    tail = column.take(slice(max(0, len(column) - _GLANCE), None)).numbers(False)
    if not tail[-1] > np.fmax.reduce(tail[:-1]):
        return False
    values = np.nan_to_num(column.numbers(False)[:-1])
    is_sum = np.isclose(values.sum(dtype=np.float64), tail[-1], rtol=1e-5, atol=0)
    return bool(is_sum and np.count_nonzero(values) >= _LEAST_ADDENDS)
