"""Inputs are paired by position, as in scikit-learn. A pandas index can show that to be wrong."""

from typing import Any

import narwhals.stable.v2 as nw

from tallymeans._data.errors import warn


def has_index(value: Any) -> bool:
    return hasattr(value, "axes") and (
        nw.dependencies.is_pandas_dataframe(value) or nw.dependencies.is_pandas_series(value)
    )


def warn_of_other_order(**inputs: Any) -> None:
    """Warn if two inputs have the same rows, by their indexes, in different orders."""
    indexes = [(name, value.index) for name, value in inputs.items() if has_index(value)]
    for name, index in indexes[1:]:
        if _is_reordering(index, indexes[0][1]):
            warn(
                f"{indexes[0][0]} and {name} have the same index in different orders, and their "
                f"rows are paired by position. To pair them by index, pass "
                f"{name}.loc[{indexes[0][0]}.index]."
            )


def warn_of_other_keys(name: str, value: Any, keys: Any, what: str) -> None:
    """The same for a series that is read against the classes, or a frame against the columns."""
    if keys is not None and has_index(value) and _is_reordering(value.axes[-1], keys):
        warn(f"{name} is read by position, but lists the {what} in another order than {keys!r}.")


def _is_reordering(index: Any, keys: Any) -> bool:
    if len(index) != len(keys) or index.equals(keys) or not index.is_unique:
        return False
    positions = index.get_indexer(keys)
    return bool(positions.min() >= 0 and (positions[1:] < positions[:-1]).any())
