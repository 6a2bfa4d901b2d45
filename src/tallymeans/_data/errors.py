"""Errors and warnings that name their cause, and point at the user's own line."""

import inspect
import warnings
from typing import Any, NoReturn

import numpy as np

from tallymeans._kernels.arrays import Floats

_LIBRARIES = ("tallymeans.", "sklearn.")
#: The most cells in one table of a model: 2 GiB of float64.
TABLE_LIMIT = 2**28


def check_table_size(n_cells: int, cause: str, advice: str) -> None:
    if n_cells > TABLE_LIMIT:
        raise ValueError(
            f"{cause} would need a table of {n_cells:,} cells, "
            f"and the limit is {TABLE_LIMIT:,}. {advice}"
        )


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. As in scikit-learn, either may be caught."""


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    raise ParameterError(f"The {name!r} parameter must be {expected}, not {value!r}.")


def as_floats(name: str, value: Any) -> Floats:
    """The value as a float64 array, if it holds only real numbers."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO" and value is not None:
            return array.astype(np.float64, copy=False)
        cause = f"its dtype is {array.dtype}"
    except (OverflowError, TypeError, ValueError) as error:
        cause = str(error)
    raise ParameterError(f"{name} must hold real numbers, but {cause}.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
