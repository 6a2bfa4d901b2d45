"""Rules for the values in X, and the error that names a cell which breaks one."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import cells


class Rule(NamedTuple):
    is_broken: Callable[[Floats], Array]
    complaint: str


TOO_LARGE = "The values are too large: their sums or squares overflow float64. Rescale the data."
TOO_SMALL = "The values are too small: their squares underflow float64. Rescale the data."
#: The square of a smaller number has lost its digits, or is about to.
LEAST_SQUARABLE = 1e-152
NO_NAN = Rule(np.isnan, "X contains NaN, which this estimator cannot treat as a missing cell")
NO_INFINITY = Rule(np.isinf, "X contains infinity")
NO_NEGATIVES = Rule(lambda values: values < 0, "Negative values in data passed to this model")


class InvalidValuesError(Exception):
    """A kernel met a value that it cannot take. `blame` turns this into the user's error."""


def require(valid: bool) -> None:
    if not valid:
        raise InvalidValuesError


def check_values(rows: Rows, rules: tuple[Rule, ...]) -> tuple[float, int, int]:
    """Raise ValueError for a cell that breaks a rule. Returns the largest size, and where it is."""
    largest = (0.0, 0, 0)
    for span in cut(range(rows.n_rows), rows.rows_per(2**17)):
        in_row, column, values = cells(rows.scaled(None).block(span))
        for rule in rules:
            for cell in np.flatnonzero(rule.is_broken(values))[:1]:
                raise ValueError(
                    f"{rule.complaint}: row {span.start + in_row[cell]}, column {column[cell]} "
                    f"is {float(values[cell])}."
                ) from None
        if len(values):
            cell = np.fmax(np.abs(values), 0).argmax()
            largest = max(largest, (abs(values[cell]), span.start + in_row[cell], column[cell]))
    return largest


def blame(rows: Rows, rules: tuple[Rule, ...]) -> NoReturn:
    """Raise ValueError for a cell that breaks a rule, or else for the largest."""
    largest = check_values(rows, rules)
    raise ValueError(
        f"{TOO_LARGE} The largest in X, at row {largest[1]}, column {largest[2]}, "
        f"has size {largest[0]:g}."
    ) from None


class locate_bad_value:
    """Inside this ``with`` block, a kernel's refusal becomes an error that names the cell."""

    def __init__(self, rows: Rows, rules: tuple[Rule, ...]) -> None:
        self.rows, self.rules = rows, rules

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is InvalidValuesError:
            blame(self.rows, self.rules)


def are_moderate(*arrays: Array) -> bool:
    """Whether no sum or product of a few such values can overflow or underflow. NaN is none."""
    for array in arrays:
        sizes = np.abs(array)
        if (sizes > 1e50).any() or np.count_nonzero(sizes < 1e-50) > np.count_nonzero(sizes == 0):
            return False
    return True
